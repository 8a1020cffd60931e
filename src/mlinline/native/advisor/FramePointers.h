//===- FramePointers.h - Frame pointers, where they save bytes --*- C++ -*-===//

#ifndef MLINLINE_FRAMEPOINTERS_H
#define MLINLINE_FRAMEPOINTERS_H

#include "advisor/Rules.h"

namespace mlinline {

/// Gives a frame pointer to each harmless function that is likely to be smaller
/// with one, counting its unwind table. It takes none away.
void addFramePointers(llvm::Module &M, const Plan::FramePointerRule &Rule,
                      const Precedents &Earlier);

} // namespace mlinline

#endif
