//===- Twins.h - The functions that a link is likely to fold ----*- C++ -*-===//

#ifndef MLINLINE_TWINS_H
#define MLINLINE_TWINS_H

#include "llvm/ADT/StringMap.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlinline {

/// What holds for a function and all that do the same, as a template's
/// instances often do.
struct Twins {
  int64_t Others = 0;
  /// The references to any of them, once twins count as one user.
  int64_t Uses = 0;
};

/// For each function of a whole program, by name, as it is before inlining.
struct Folding {
  /// By opcodes and constants alone. Such code may yet become equal.
  llvm::StringMap<Twins> Rough;
  /// Code that a link would fold as it stands.
  llvm::StringMap<Twins> Exact;
};

Folding findTwins(const llvm::Module &M);

} // namespace mlinline

#endif
