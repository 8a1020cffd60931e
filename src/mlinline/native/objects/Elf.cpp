//===- Elf.cpp - Splits an ELF object into atoms --------------------------===//

#include "objects/Atoms.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/LEB128.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace llvm::object;
using namespace mlinline;

namespace {

/// The linker adds a row to .eh_frame_hdr for each frame description.
constexpr int64_t FrameIndexBytes = 8;

class Splitter : AtomTable {
public:
  explicit Splitter(const ELFObjectFileBase &Obj) : Obj(Obj) {}

  json::Value run(const OutlinedSequences &Shared) {
    addSections();
    addSymbols();
    for (SectionRef Relocations : Obj.sections()) {
      section_iterator Section = cantFail(Relocations.getRelocatedSection());
      if (Section == Obj.section_end() || !Rest.count(Section->getIndex()))
        continue;
      if (cantFail(Section->getName()) == ".eh_frame")
        addFrames(*Section, Relocations);
      else
        addUses(*Section, Relocations);
    }
    addExceptionTables();
    markUsedAddresses();
    json::Array Outlined = allowForOutlining(Shared);
    json::Value Described = describe();
    (*Described.getAsObject())["outlined"] = std::move(Outlined);
    return Described;
  }

private:
  /// Returns the sequences that are outlined in this object itself.
  json::Array allowForOutlining(const OutlinedSequences &Shared) {
    json::Array Found;
    auto IsOutlined = [&](const auto &Row) {
      return isOutlinedName(Atoms[Row.second.first].Names.front());
    };
    if (Shared.empty() && none_of(Functions, IsOutlined))
      return Found;
    const ComparableCode Code(Obj);
    for (const auto &Row : Functions) {
      auto [Section, Start] = Row.first;
      auto [Index, Bytes] = Row.second;
      if (IsOutlined(Row))
        Found.push_back(toHex(Code.of(Section, Start, Bytes)));
      else if (!Shared.empty())
        Atoms[Index].Bytes -=
            Shared.savingIn(Code.of(Section, Start, Bytes), Obj.getEMachine());
    }
    return Found;
  }

  /// The table lists symbols by number. Without one, a linker must assume that
  /// every address is used.
  void markUsedAddresses() {
    auto Table = find_if(Obj.sections(), [](ELFSectionRef Section) {
      return Section.getType() == ELF::SHT_LLVM_ADDRSIG;
    });
    if (Table == Obj.section_end()) {
      for (Atom &Each : Atoms)
        Each.Flags |= IsAddressUsed;
      return;
    }
    DenseSet<uint64_t> Listed;
    StringRef Numbers = cantFail(Table->getContents());
    for (const uint8_t *At = Numbers.bytes_begin(); At < Numbers.bytes_end();)
      Listed.insert(decodeULEB128AndInc(At, Numbers.bytes_end()));
    uint64_t Number = 0;
    for (ELFSymbolRef Symbol : Obj.symbols()) {
      if (!Listed.contains(++Number))
        continue;
      if (std::optional<Place> At = placeOf(Symbol))
        Atoms[atomAt(*At)].Flags |= IsAddressUsed;
      else if (auto It = Imports.find(cantFail(Symbol.getName()));
               It != Imports.end())
        Atoms[It->second].Flags |= IsAddressUsed;
    }
  }

  void addSections() {
    for (ELFSectionRef Section : Obj.sections()) {
      if (!(Section.getFlags() & ELF::SHF_ALLOC))
        continue;
      Atom &A = Atoms[Rest[Section.getIndex()] = newAtom()];
      A.Bytes = Section.isBerkeleyText() ? Section.getSize() : 0;
      TextBytes += A.Bytes;
      unsigned Type = Section.getType();
      if (Type == ELF::SHT_INIT_ARRAY || Type == ELF::SHT_FINI_ARRAY ||
          Type == ELF::SHT_PREINIT_ARRAY ||
          Section.getFlags() & ELF::SHF_GNU_RETAIN)
        A.Flags |= IsRoot;
    }
  }

  void addSymbols() {
    for (ELFSymbolRef Symbol : Obj.symbols()) {
      StringRef Name = cantFail(Symbol.getName());
      bool Local = Symbol.getBinding() == ELF::STB_LOCAL;
      bool Function = Symbol.getELFType() == ELF::STT_FUNC;
      if (Local && !Function)
        continue;
      std::optional<Place> At = placeOf(Symbol);
      unsigned Index;
      if (!At) {
        Index = Imports[Name] = newAtom();
        Atoms[Index].Flags |= IsImport;
      } else {
        Index = Function ? addFunction(Symbol, *At) : Rest[At->first];
      }
      Atoms[Index].Names.push_back(Name);
      if (!Local)
        Atoms[Index].Flags |=
            Symbol.getBinding() == ELF::STB_GLOBAL ? IsGlobal : IsWeak;
    }
  }

  unsigned addFunction(ELFSymbolRef Symbol, Place At) {
    StringRef Code = cantFail(cantFail(Symbol.getSection())->getContents());
    unsigned Index =
        AtomTable::addFunction(At, Code.substr(At.second, Symbol.getSize()));
    // A linker keeps or drops a section whole.
    Atoms[Rest[At.first]].Uses.insert(Index);
    return Index;
  }

  std::optional<Place> placeOf(SymbolRef Symbol) {
    section_iterator Section = cantFail(Symbol.getSection());
    if (Section == Obj.section_end() || !Rest.count(Section->getIndex()))
      return std::nullopt;
    return Place{Section->getIndex(), cantFail(Symbol.getValue())};
  }

  /// Where a relocation in a table of 32-bit words points.
  std::optional<Place> targetOf(ELFRelocationRef Relocation, StringRef Table) {
    if (Relocation.getSymbol() == Obj.symbol_end())
      return std::nullopt;
    std::optional<Place> At = placeOf(*Relocation.getSymbol());
    if (!At)
      return At;
    if (std::optional<int64_t> Addend =
            expectedToOptional(Relocation.getAddend()))
      At->second += *Addend;
    else
      At->second += word(Table, Relocation.getOffset());
    return At;
  }

  uint32_t word(StringRef Table, uint64_t Offset) {
    return support::endian::read32(Table.data() + Offset,
                                   Obj.isLittleEndian() ? endianness::little
                                                        : endianness::big);
  }

  /// Functions fold only if they refer to the same data. Where that has no name
  /// to compare, it goes into the function's hash.
  void tellApart(Atom &Function, ELFRelocationRef Relocation) {
    ELFSymbolRef Symbol = *Relocation.getSymbol();
    ELFSectionRef Section = *cantFail(Symbol.getSection());
    StringRef Data = cantFail(Section.getName());
    uint64_t Offset = cantFail(Symbol.getValue());
    if (Symbol.getELFType() == ELF::STT_SECTION)
      Offset += expectedToOptional(Relocation.getAddend()).value_or(0);
    if (Section.getFlags() & ELF::SHF_MERGE) {
      Data = cantFail(Section.getContents()).substr(std::exchange(Offset, 0));
      Data = Section.getFlags() & ELF::SHF_STRINGS
                 ? Data.split('\0').first
                 : Data.take_front(Section.getAlignment().value());
    } else if (Data.ends_with(Function.Names.front())) {
      return; // Its jump table folds with it.
    } else if (!Data.drop_front().contains('.')) {
      Offset = 0; // In a shared section, that depends on the other functions.
    }
    Function.Hash = 31 * Function.Hash + xxh3_64bits(Data) + Offset;
  }

  void addUses(ELFSectionRef Section, SectionRef Relocations) {
    bool ArmIndex = Obj.getEMachine() == ELF::EM_ARM &&
                    Section.getType() == ELF::SHT_ARM_EXIDX;
    std::optional<unsigned> Indexed;
    for (RelocationRef Relocation : Relocations.relocations()) {
      symbol_iterator Symbol = Relocation.getSymbol();
      if (Symbol == Obj.symbol_end())
        continue;
      unsigned User = atomAt({Section.getIndex(), Relocation.getOffset()});
      std::optional<Place> At = placeOf(*Symbol);
      // An index entry is two words: a function, and how to unwind it.
      if (ArmIndex && At && Relocation.getOffset() % 8 == 0) {
        Indexed =
            atomAt(*targetOf(Relocation, cantFail(Section.getContents())));
        move(8, User, *Indexed);
        continue;
      }
      auto &Uses = Atoms[Indexed.value_or(User)].Uses;
      if (At && Atoms[User].Flags & IsFunction &&
          Atoms[atomAt(*At)].Names.empty() && At->first != Section.getIndex())
        tellApart(Atoms[User], Relocation);
      if (At)
        Uses.insert(atomAt(*At));
      else if (auto It = Imports.find(cantFail(Symbol->getName()));
               It != Imports.end())
        Uses.insert(It->second);
    }
  }

  /// A record of .eh_frame is its length, an ID that is zero for the shared
  /// ones, and then pointers to its function and its exception table.
  void addFrames(SectionRef Section, SectionRef Relocations) {
    StringRef Table = cantFail(Section.getContents());
    std::map<uint64_t, Place> Pointers;
    for (RelocationRef Relocation : Relocations.relocations())
      if (std::optional<Place> At = targetOf(Relocation, Table))
        Pointers.emplace(Relocation.getOffset(), *At);
    for (uint64_t Start = 0, End; Start + 8 <= Table.size(); Start = End) {
      End = Start + 4 + word(Table, Start);
      auto Pointer = Pointers.find(Start + 8);
      if (!word(Table, Start + 4) || Pointer == Pointers.end())
        continue;
      unsigned Function = atomAt(Pointer->second);
      Atoms[Function].Bytes += End - Start + FrameIndexBytes;
      // RISC-V has further pointers, into the function itself.
      for (; Pointer != Pointers.end() && Pointer->first < End; ++Pointer)
        if (Pointer->second.first != Pointers[Start + 8].first)
          ExceptionTables[Pointer->second] = Function;
    }
    Atoms[Rest[Section.getIndex()]].Bytes = 0;
  }

  /// Each table reaches to the next one, or to its section's end.
  void addExceptionTables() {
    for (const auto &[At, Function] : reverse(ExceptionTables)) {
      unsigned Section = Rest[At.first];
      move(Atoms[Section].Bytes - At.second, Section, Function);
      Atoms[Function].Uses.insert(Section);
      // lld folds no function that has one.
      if (!Atoms[Function].Names.empty())
        Atoms[Function].Hash ^= xxh3_64bits(Atoms[Function].Names.front());
    }
  }

  const ELFObjectFileBase &Obj;
  std::map<Place, unsigned> ExceptionTables;
};

} // namespace

json::Value mlinline::splitElf(const ELFObjectFileBase &Obj,
                               const OutlinedSequences &Shared) {
  return Splitter(Obj).run(Shared);
}
