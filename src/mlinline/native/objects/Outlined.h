//===- Outlined.h - Prices code as the outliner would leave it --*- C++ -*-===//
//
// The machine outliner moves each sequence of instructions that a module
// repeats into a function of its own. A slice has too few functions to show
// that. So we keep the sequences that were outlined from the whole module, and
// wherever a slice has one, it costs a call.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_OUTLINED_H
#define MLINLINE_OUTLINED_H

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace llvm::object {
class ELFObjectFileBase;
} // namespace llvm::object

namespace mlinline {

/// Whether the outliner has made a function of this name.
bool isOutlinedName(llvm::StringRef Name);

/// An object's code, with a hash of the target in the place of each relocation.
/// Equal instructions then have equal bytes in any object, and a jump to a
/// function has those of a call to it.
class ComparableCode {
public:
  explicit ComparableCode(const llvm::object::ELFObjectFileBase &Obj);
  llvm::StringRef of(uint64_t Section, uint64_t Start, uint64_t Bytes) const;

private:
  llvm::DenseMap<uint64_t, std::string> Sections;
};

class OutlinedSequences {
public:
  /// \p Code is an outlined function's ComparableCode.
  void add(llvm::StringRef Code);
  bool empty() const { return ByStart.empty(); }
  /// The most bytes that calls to the sequences can save in \p Code.
  int64_t savingIn(llvm::StringRef Code, unsigned Machine) const;

private:
  llvm::DenseMap<uint64_t, std::vector<std::string>> ByStart;
};

} // namespace mlinline

#endif
