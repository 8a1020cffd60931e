//===- Thunks.h - Shortens the calls that pass an address -------*- C++ -*-===//

#ifndef MLINLINE_THUNKS_H
#define MLINLINE_THUNKS_H

#include "llvm/ADT/STLFunctionalExtras.h"

namespace llvm {
class Function;
class Module;
} // namespace llvm

namespace mlinline {

/// Where that saves bytes, has a thunk supply the addresses that many calls
/// pass. \p MayChange must hold for the caller, and for a callee with a body.
void addThunks(llvm::Module &M,
               llvm::function_ref<bool(const llvm::Function &)> MayChange);

} // namespace mlinline

#endif
