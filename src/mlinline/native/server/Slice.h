//===- Slice.h - Compiles only what a flip can change -----------*- C++ -*-===//

#ifndef MLINLINE_SLICE_H
#define MLINLINE_SLICE_H

#include "advisor/Pipeline.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/OptimizationLevel.h"
#include "llvm/Transforms/Utils/ValueMapper.h"

namespace mlinline {

/// Answers for the calls from a caller to a callee, as '0' and '1' in the order
/// asked. The last one repeats.
class Script {
public:
  void add(llvm::StringRef Caller, llvm::StringRef Callee,
           llvm::StringRef Answers);
  std::optional<bool> next(const llvm::Function &Caller,
                           const llvm::Function &Callee);
  /// The callees that some answer inlines.
  const llvm::StringSet<> &inlined() const { return Inlined; }

private:
  llvm::StringMap<llvm::StringMap<std::string>> Pending;
  llvm::StringSet<> Inlined;
};

/// Keeps each function of a module as it is before inlining and after, and
/// leaves the module with declarations alone. A forked child then fills in a
/// few functions, and lets Clang finish compiling just those.
///
/// A slice must compile alike whatever else is in it, so nothing is local,
/// each function has its own section, and neither the machine outliner nor
/// thunks apply. Sizes from slices are thus compared with each other, never
/// with a real object's.
class Slicer {
public:
  Slicer(const Start &S, llvm::PassBuilder &PB, llvm::OptimizationLevel Level,
         Script Base);

  /// Fills in the functions \p Rebuild as they were before inlining, and what
  /// they need as it was after. Returns the advisor that follows \p Answers.
  AdvisorPtr cut(Script Answers, llvm::StringSet<> Rebuild,
                 llvm::StringSet<> Emit, llvm::StringSet<> Known);

  /// After inlining, keeps later passes from concluding anything from a body,
  /// such as that an argument is unused. In another slice it is only declared.
  void seal();

  /// After inlining, drops all code but \p Emit and what it newly refers to.
  void trim();

  bool isOfFullLink() const {
    return S.IC.LTOPhase == llvm::ThinOrFullLTOPhase::FullLTOPostLink;
  }

private:
  struct Snapshot {
    std::unique_ptr<llvm::Module> Copy;
    llvm::ValueToValueMapTy ToOriginal;
  };

  void takeSnapshot(Snapshot &Into);
  void restore(llvm::Function &F, Snapshot &From);

  const Start S;
  Snapshot Before, After;
  llvm::StringSet<> Emit, Known;
};

} // namespace mlinline

#endif
