//===- Atoms.h - An object file as a linker sees it -------------*- C++ -*-===//

#ifndef MLINLINE_ATOMS_H
#define MLINLINE_ATOMS_H

#include "objects/Outlined.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

#include <map>

namespace llvm::object {
class ELFObjectFileBase;
class ObjectFile;
class WasmObjectFile;
} // namespace llvm::object

namespace mlinline {

enum Flag {
  IsFunction = 1,
  IsGlobal = 2,
  IsWeak = 4,
  IsRoot = 8,
  IsImport = 16,
  IsAddressUsed = 32
};

/// A function with its tables, the rest of a section, or an undefined symbol.
struct Atom {
  std::vector<llvm::StringRef> Names;
  int64_t Bytes = 0;
  unsigned Flags = 0;
  uint64_t Hash = 0;
  llvm::SmallSetVector<unsigned, 8> Uses;
};

/// A section's index and an offset in it.
using Place = std::pair<uint64_t, uint64_t>;

/// What the readers of all object formats fill in.
class AtomTable {
protected:
  unsigned newAtom();
  void move(int64_t Bytes, unsigned From, unsigned To);
  /// Returns the atom of the function with \p Code, which starts \p At.
  unsigned addFunction(Place At, llvm::StringRef Code);
  unsigned atomAt(Place At);
  llvm::json::Value describe();

  int64_t TextBytes = 0;
  std::vector<Atom> Atoms;
  /// For each loaded section, the atom with the bytes that no function owns.
  std::map<uint64_t, unsigned> Rest;
  /// The atom and the code size of the function that starts at each place.
  std::map<Place, std::pair<unsigned, uint64_t>> Functions;
  llvm::StringMap<unsigned> Imports;
};

llvm::json::Value splitElf(const llvm::object::ELFObjectFileBase &Obj,
                           const OutlinedSequences &Shared);
llvm::json::Value splitWasm(const llvm::object::WasmObjectFile &Obj);

/// Splits the object at \p Path into atoms, in the form that rollout.py reads.
/// Each function has the size that it would, were \p Shared outlined from it.
llvm::Expected<llvm::json::Value>
describeAtoms(llvm::StringRef Path, const OutlinedSequences &Shared);

inline llvm::json::Value jsonText(llvm::StringRef Text) {
  return llvm::json::isUTF8(Text) ? Text.str() : llvm::json::fixUTF8(Text);
}

} // namespace mlinline

#endif
