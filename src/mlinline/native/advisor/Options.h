//===- Options.h - Reads and sets LLVM's own options ------------*- C++ -*-===//
//
// LLVM promises none of them. To go on without one would give other code than
// was measured, so each function fails if it cannot find its option.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_OPTIONS_H
#define MLINLINE_OPTIONS_H

#include "policy/Plan.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace mlinline {

enum class Switch {
  Off,
  On,   // -enable-ml-inliner=release
  Other // A channel, a replay or a model in training is to decide.
};

llvm::Expected<Switch> readSwitch();

llvm::Error raiseGrowthLimit();

/// Sets those of a plan's options that are for the target of \p M. If the user
/// has set one, that value stays.
llvm::Error setOptions(llvm::ArrayRef<Plan::Option> Options,
                       const llvm::Module &M);
/// Options hold for the whole process. A link can go on from its merged module
/// to ThinLTO's, which may be built for speed.
void takeBackOptions();

} // namespace mlinline

#endif
