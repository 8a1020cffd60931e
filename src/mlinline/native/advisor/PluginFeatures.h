//===- PluginFeatures.h - What LLVM does not tell a model -------*- C++ -*-===//

#ifndef MLINLINE_PLUGINFEATURES_H
#define MLINLINE_PLUGINFEATURES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"

namespace llvm {
class CallBase;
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
