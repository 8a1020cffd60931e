//===- Atoms.cpp - An object file as a linker sees it ---------------------===//

#include "objects/Atoms.h"

#include "llvm/Object/COFF.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Object/MachO.h"
#include "llvm/Object/Wasm.h"
#include "llvm/Support/xxhash.h"

#include <set>

using namespace llvm;
using namespace llvm::object;
using namespace mlinline;

unsigned AtomTable::newAtom() {
  Atoms.emplace_back();
  return Atoms.size() - 1;
}

void AtomTable::move(int64_t Bytes, unsigned From, unsigned To) {
  Atoms[From].Bytes -= Bytes;
  Atoms[To].Bytes += Bytes;
}

unsigned AtomTable::addFunction(Place At, StringRef Code) {
  if (auto Alias = Functions.find(At); Alias != Functions.end())
    return Alias->second.first;
  unsigned Index = newAtom(), Section = Rest[At.first];
  Functions[At] = {Index, Code.size()};
  move(Code.size(), Section, Index);
  Atoms[Index].Hash = xxh3_64bits(Code);
  Atoms[Index].Flags |= IsFunction;
  Atoms[Index].Uses.insert(Section);
  return Index;
}

unsigned AtomTable::atomAt(Place At) {
  auto After = Functions.upper_bound(At);
  if (After != Functions.begin()) {
    const auto &[Start, Function] = *std::prev(After);
    if (Start.first == At.first && At.second < Start.second + Function.second)
      return Function.first;
  }
  return Rest[At.first];
}

json::Value AtomTable::describe() {
  json::Array Rows;
  for (const Atom &A : Atoms)
    Rows.push_back(json::Array{json::Array(map_range(A.Names, jsonText)),
                               A.Bytes, A.Flags, A.Hash, json::Array(A.Uses)});
  return json::Object{{"text_bytes", TextBytes}, {"atoms", std::move(Rows)}};
}

namespace {

/// Mach-O and COFF record no sizes: a function reaches to the next one.
class UnsizedSplitter : AtomTable {
public:
  explicit UnsizedSplitter(const ObjectFile &Obj)
      : Obj(Obj), Coff(dyn_cast<COFFObjectFile>(&Obj)) {}

  json::Value run() {
    for (SectionRef Section : Obj.sections())
      addSection(Section);
    for (SymbolRef Symbol : Obj.symbols())
      if (isFunction(Symbol))
        Starts.insert(*placeOf(Symbol));
    for (SymbolRef Symbol : Obj.symbols())
      addSymbol(Symbol);
    for (SectionRef Section : Obj.sections())
      addUses(Section);
    return describe();
  }

private:
  bool isReadOnly(SectionRef Section) {
    if (Coff)
      return !(Coff->getCOFFSection(Section)->Characteristics &
               (COFF::IMAGE_SCN_MEM_WRITE | COFF::IMAGE_SCN_MEM_DISCARDABLE |
                COFF::IMAGE_SCN_LNK_REMOVE));
    return cast<MachOObjectFile>(Obj).getSectionFinalSegmentName(
               Section.getRawDataRefImpl()) == "__TEXT";
  }

  void addSection(SectionRef Section) {
    Atom &A = Atoms[Rest[Section.getIndex()] = newAtom()];
    TextBytes += A.Bytes = isReadOnly(Section) ? Section.getSize() : 0;
    StringRef Name = cantFail(Section.getName());
    if (Name == "__mod_init_func" || Name.starts_with(".CRT$") ||
        Name.starts_with(".ctors"))
      A.Flags |= IsRoot;
  }

  std::optional<Place> placeOf(SymbolRef Symbol) {
    section_iterator Section = cantFail(Symbol.getSection());
    if (Section == Obj.section_end())
      return std::nullopt;
    return Place{Section->getIndex(),
                 cantFail(Symbol.getAddress()) - Section->getAddress()};
  }

  bool isFunction(SymbolRef Symbol) {
    return placeOf(Symbol) && cantFail(Symbol.getSection())->isText() &&
           cantFail(Symbol.getType()) == SymbolRef::ST_Function &&
           !cantFail(Symbol.getName()).starts_with("ltmp");
  }

  void addSymbol(SymbolRef Symbol) {
    StringRef Name = cantFail(Symbol.getName());
    uint32_t Flags = cantFail(Symbol.getFlags());
    if (!(Flags & SymbolRef::SF_Global) && !isFunction(Symbol))
      return;
    unsigned Index;
    bool Weak = Flags & SymbolRef::SF_Weak;
    if (std::optional<Place> At = placeOf(Symbol)) {
      SectionRef Section = *cantFail(Symbol.getSection());
      Weak |= Coff && Coff->getCOFFSection(Section)->Characteristics &
                          COFF::IMAGE_SCN_LNK_COMDAT;
      Index = Rest[At->first];
      if (isFunction(Symbol)) {
        auto Next = Starts.upper_bound(*At);
        bool Last = Next == Starts.end() || Next->first != At->first;
        Index = addFunction(
            *At, cantFail(Section.getContents())
                     .slice(At->second, Last ? StringRef::npos : Next->second));
      }
    } else {
      Index = Imports[Name] = newAtom();
      Atoms[Index].Flags |= IsImport;
    }
    Atoms[Index].Names.push_back(Name);
    if (Flags & SymbolRef::SF_Global)
      Atoms[Index].Flags |= Weak ? IsWeak : IsGlobal;
  }

  void addUses(SectionRef Section) {
    bool UnwindIndex = cantFail(Section.getName()).starts_with(".pdata");
    for (RelocationRef Relocation : Section.relocations()) {
      symbol_iterator Symbol = Relocation.getSymbol();
      if (Symbol == Obj.symbol_end())
        continue;
      unsigned User = atomAt({Section.getIndex(), Relocation.getOffset()});
      if (std::optional<Place> At = placeOf(*Symbol)) {
        Atoms[User].Uses.insert(atomAt(*At));
        if (UnwindIndex && Atoms[atomAt(*At)].Flags & IsFunction)
          Atoms[atomAt(*At)].Uses.insert(User);
      } else if (auto It = Imports.find(cantFail(Symbol->getName()));
                 It != Imports.end()) {
        Atoms[User].Uses.insert(It->second);
      }
    }
  }

  const ObjectFile &Obj;
  const COFFObjectFile *Coff;
  std::set<Place> Starts;
};

} // namespace

Expected<json::Value> mlinline::describeAtoms(StringRef Path,
                                              const OutlinedSequences &Shared) {
  Expected<OwningBinary<ObjectFile>> File = ObjectFile::createObjectFile(Path);
  if (!File)
    return File.takeError();
  const ObjectFile &Obj = *File->getBinary();
  if (auto *Elf = dyn_cast<ELFObjectFileBase>(&Obj))
    return splitElf(*Elf, Shared);
  if (auto *Wasm = dyn_cast<WasmObjectFile>(&Obj))
    return splitWasm(*Wasm);
  if (Obj.isMachO() || Obj.isCOFF())
    return UnsizedSplitter(Obj).run();
  return createStringError("training needs ELF, WebAssembly, Mach-O or COFF");
}
