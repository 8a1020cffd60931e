//===- Options.h - Reads and sets LLVM's own options ------------*- C++ -*-===//
//
// LLVM promises none of them. To go on without one would give other code than
// was measured, so each function fails if it cannot find its option.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_OPTIONS_H
#define MLINLINE_OPTIONS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace mlinline {

enum class Switch {
  Off,
  On,   // -enable-ml-inliner=release
  Other // A channel, a replay or a model in training is to decide.
};

llvm::Expected<Switch> readSwitch();

llvm::Error raiseGrowthLimit();

/// Sets a plan's options, apart from those that the user has set.
llvm::Error setOptions(llvm::ArrayRef<std::string> Options, bool ForX86);
/// Options hold for the whole process. A link can go on from its merged module
/// to ThinLTO's, which may be built for speed.
void takeBackOptions();

} // namespace mlinline

#endif
