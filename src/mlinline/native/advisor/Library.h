//===- Library.h - Keeps a link from inventing library calls ----*- C++ -*-===//

#ifndef MLINLINE_LIBRARY_H
#define MLINLINE_LIBRARY_H

#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/PassManager.h"

#include <memory>

namespace mlinline {

/// The optimiser turns a loop into strlen, or printf into puts. In a link that
/// comes after the linker has resolved its symbols: a C library or a wrapper
/// that is bitcode has by then been dropped, or made local. A compile has the
/// same trouble if its program may have no C library.
///
/// The attribute "no-builtin-strlen" would say so too, but it stays in the
/// bitcode, and it changes which calls LLVM may inline.
class Library {
public:
  /// From now on, the passes are to know only the library functions that \p M
  /// calls already, and that are defined outside it.
  void forbidNewCalls(llvm::Module &M, llvm::FunctionAnalysisManager &FAM);
  bool isRestricted() const { return Known != nullptr; }

  /// LLVM works out a function's library anew whenever it has dropped its
  /// analyses. So this must be called before each pass over \p F.
  void impose(const llvm::Function &F, llvm::FunctionAnalysisManager &FAM);

private:
  std::unique_ptr<llvm::TargetLibraryInfoImpl> Known;
};

} // namespace mlinline

#endif
