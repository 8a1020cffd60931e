//===- Outlined.cpp - Prices code as the outliner would leave it ----------===//

#include "objects/Outlined.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace llvm::object;
using namespace mlinline;

namespace {

using support::endian::read32le;

constexpr size_t WordBytes = 4;

/// Data that has no name is known by its section's, and a literal by its text.
uint32_t hashOfTarget(ELFRelocationRef Relocation) {
  const ObjectFile &Obj = *Relocation.getObject();
  if (Relocation.getSymbol() == Obj.symbol_end())
    return 0;
  ELFSymbolRef Symbol = *Relocation.getSymbol();
  uint64_t Offset = expectedToOptional(Relocation.getAddend()).value_or(0);
  section_iterator Section = cantFail(Symbol.getSection());
  if (Section != Obj.section_end() &&
      ELFSectionRef(*Section).getFlags() & ELF::SHF_STRINGS) {
    Offset += cantFail(Symbol.getValue());
    return xxh3_64bits(
        cantFail(Section->getContents()).substr(Offset).split('\0').first);
  }
  // A local symbol may be given as its section, which is named after it.
  StringRef Name = cantFail(Symbol.getName());
  if (Symbol.getELFType() == ELF::STT_SECTION)
    for (StringRef Prefix : {".text.", ".bss.", ".data.", ".rodata."})
      Name.consume_front(Prefix);
  return xxh3_64bits(Name) + Offset;
}

bool isCallOrJump(unsigned Machine, uint64_t Type) {
  switch (Machine) {
  case ELF::EM_AARCH64:
    return Type == ELF::R_AARCH64_CALL26 || Type == ELF::R_AARCH64_JUMP26;
  case ELF::EM_ARM:
    return Type == ELF::R_ARM_THM_CALL || Type == ELF::R_ARM_THM_JUMP24 ||
           Type == ELF::R_ARM_CALL || Type == ELF::R_ARM_JUMP24;
  default:
    return false;
  }
}

} // namespace

bool mlinline::isOutlinedName(StringRef Name) {
  return Name.consume_front("OUTLINED_FUNCTION_") && !Name.empty() &&
         isDigit(Name.front());
}

ComparableCode::ComparableCode(const ELFObjectFileBase &Obj) {
  for (SectionRef Section : Obj.sections())
    if (Section.isText())
      Sections[Section.getIndex()] = cantFail(Section.getContents()).str();
  for (SectionRef Relocations : Obj.sections()) {
    section_iterator Section = cantFail(Relocations.getRelocatedSection());
    if (Section == Obj.section_end() || !Section->isText())
      continue;
    std::string &Code = Sections[Section->getIndex()];
    for (RelocationRef Each : Relocations.relocations()) {
      if (Each.getOffset() + WordBytes > Code.size())
        continue;
      char *Word = &Code[Each.getOffset()];
      uint32_t Kept =
          isCallOrJump(Obj.getEMachine(), Each.getType()) ? 0 : read32le(Word);
      support::endian::write32le(Word, Kept ^ hashOfTarget(Each));
    }
  }
}

StringRef ComparableCode::of(uint64_t Section, uint64_t Start,
                             uint64_t Bytes) const {
  auto Found = Sections.find(Section);
  return Found == Sections.end()
             ? ""
             : StringRef(Found->second).substr(Start, Bytes);
}

void OutlinedSequences::add(StringRef Code) {
  auto Keep = [&](StringRef Sequence) {
    if (Sequence.size() > WordBytes)
      ByStart[read32le(Sequence.data())].push_back(Sequence.str());
  };
  Keep(Code);
  // The outliner adds a return, unless the sequence ends in one or in a call.
  for (StringRef Return :
       {"\xc0\x03\x5f\xd6", "\x1e\xff\x2f\xe1", "\x70\x47", "\xc3"})
    if (Code.ends_with(Return))
      Keep(Code.drop_back(Return.size()));
}

int64_t OutlinedSequences::savingIn(StringRef Code, unsigned Machine) const {
  const int64_t Step = Machine == ELF::EM_AARCH64 ? 4
                       : Machine == ELF::EM_ARM   ? 2
                                                  : 1;
  const int64_t CallBytes = Machine == ELF::EM_X86_64 ? 5 : 4;
  // The most that can be saved from each offset on.
  std::vector<int64_t> Saved(Code.size() + 1);
  for (int64_t At = int64_t(Code.size()) - WordBytes; At >= 0; --At) {
    Saved[At] = Saved[At + 1];
    auto Found = ByStart.find(read32le(Code.data() + At));
    if (At % Step || Found == ByStart.end())
      continue;
    for (const std::string &Each : Found->second)
      if (Code.substr(At).starts_with(Each))
        Saved[At] = std::max<int64_t>(Saved[At], Saved[At + Each.size()] +
                                                     Each.size() - CallBytes);
  }
  return Saved.front();
}
