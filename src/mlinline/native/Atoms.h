//===- Atoms.h - An object file as a linker sees it -------------*- C++ -*-===//

#ifndef MLINLINE_ATOMS_H
#define MLINLINE_ATOMS_H

#include "llvm/Support/JSON.h"

namespace mlinline {

/// Splits an ELF object into atoms: one for each function, with its unwind and
/// exception tables, one for what is left of each section, and one for each
/// undefined symbol. rollout.py describes the result.
llvm::Expected<llvm::json::Value> describeAtoms(llvm::StringRef Path);

} // namespace mlinline

#endif
