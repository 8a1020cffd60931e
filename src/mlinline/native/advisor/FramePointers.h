//===- FramePointers.h - Frame pointers, where they save bytes --*- C++ -*-===//

#ifndef MLINLINE_FRAMEPOINTERS_H
#define MLINLINE_FRAMEPOINTERS_H

namespace llvm {
class Module;
} // namespace llvm

namespace mlinline {

/// Gives a frame pointer to each function that is likely to be smaller with
/// one, counting its unwind table. It takes none away.
void addFramePointers(llvm::Module &M);

} // namespace mlinline

#endif
