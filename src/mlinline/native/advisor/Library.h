//===- Library.h - Keeps a link from inventing library calls ----*- C++ -*-===//

#ifndef MLINLINE_LIBRARY_H
#define MLINLINE_LIBRARY_H

#include "llvm/IR/PassManager.h"

namespace mlinline {

/// The optimiser turns a loop into strlen, or printf into puts. In a link that
/// comes after the linker has resolved its symbols: a C library or a wrapper
/// that is bitcode has by then been dropped, or made local. From this call on,
/// the passes know only the library functions that \p M calls already, and
/// that are defined outside it. A compile needs the same if its program may
/// have no C library.
void forbidNewLibraryCalls(llvm::Module &M, llvm::FunctionAnalysisManager &FAM);

} // namespace mlinline

#endif
