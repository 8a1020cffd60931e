//===- Runtime.h - Finds code that needs a run-time library -----*- C++ -*-===//
//
// Where a processor has no instruction for an operation, the compiler calls a
// helper, such as __aeabi_uidiv. Firmware that is linked with -nostdlib lacks
// the helpers, and links only because inlining folds those operations away.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_RUNTIME_H
#define MLINLINE_RUNTIME_H

#include "llvm/IR/PassManager.h"

#include <vector>

namespace mlinline {

/// Whether the module shows that its program is linked with the C library, and
/// so with the compiler's helpers too.
bool hasCLibrary(const llvm::Module &M, bool IsWholeProgram);

/// The instructions that may need a helper which the program may lack.
std::vector<const llvm::Instruction *>
needingHelpers(llvm::Module &M, llvm::FunctionAnalysisManager &FAM,
               bool IsWholeProgram);

} // namespace mlinline

#endif
