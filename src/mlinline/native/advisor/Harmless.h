//===- Harmless.h - What is known not to depend on inlining -----*- C++ -*-===//
//
// A list of forbidden things is never complete, so this is a list of allowed
// ones. A policy and a plan may change a function only if it is made of those.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_HARMLESS_H
#define MLINLINE_HARMLESS_H

#include "llvm/ADT/StringSet.h"

namespace llvm {
class Function;
class Instruction;
class Module;
} // namespace llvm

namespace mlinline {

/// Whether it is known to mean the same in any function.
bool isKnownInstruction(const llvm::Instruction &I);

/// Whether its instructions are known, and all its attributes by their names.
bool isKnownThroughout(const llvm::Function &F);

/// Judges the attributes and calling conventions of a module's functions.
class KnownAttributes {
public:
  explicit KnownAttributes(const llvm::Module &M);
  bool cover(const llvm::Function &F) const;

private:
  /// An attribute that every function has comes from a flag of the build, and
  /// so holds on both sides of each call.
  llvm::StringSet<> OnAll;
};

} // namespace mlinline

#endif
