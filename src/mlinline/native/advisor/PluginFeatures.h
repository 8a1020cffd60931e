//===- PluginFeatures.h - What LLVM does not tell a model -------*- C++ -*-===//

#ifndef MLINLINE_PLUGINFEATURES_H
#define MLINLINE_PLUGINFEATURES_H

#include "advisor/Twins.h"

#include "llvm/ADT/ArrayRef.h"

namespace llvm {
class CallBase;
} // namespace llvm

namespace mlinline {

/// How the earlier calls to a callee were decided, in this module.
struct History {
  int64_t Inlined = 0, Kept = 0;
};

/// Fills \p Out with one value for each feature. None depends on debug
/// information or on the order of uses, which bitcode does not keep.
void pluginFeatures(const llvm::CallBase &Call, bool HeuristicInlines,
                    int64_t CallerInstructions, History Past,
                    const Folding &Folds, llvm::MutableArrayRef<int64_t> Out);

} // namespace mlinline

#endif
