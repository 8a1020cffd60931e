//===- Options.h - Reads and sets LLVM's own options ------------*- C++ -*-===//
//
// LLVM promises none of them. To go on without one would give other code than
// was measured, so a command that asks for the model fails if one is missing.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_OPTIONS_H
#define MLINLINE_OPTIONS_H

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace mlinline {

enum class Switch {
  Off,
  On,   // -enable-ml-inliner=release
  Other // A channel, a replay or a model in training is to decide, or may be.
};

/// Fails only if the switch is on.
llvm::Expected<Switch> readSwitch();

llvm::Error raiseGrowthLimit();

/// Whether the command line has the option of this name.
bool isGivenByUser(llvm::StringRef Name);

/// Sets options, as -mllvm takes them, until code is generated for \p M. If the
/// user has set one, that value stays.
///
/// Options hold for the whole process, and ThinLTO works on many modules at
/// once. So with \p IsOneOfMany, this waits until no module that has other
/// options is left, and each of those modules must call it, even with none.
llvm::Error setOptions(std::vector<std::string> Options, llvm::Module &M,
                       bool IsOneOfMany);
/// A link can go on from its merged module to ThinLTO's, which may be built for
/// speed.
void takeBackOptions();

} // namespace mlinline

#endif
