//===- Boundaries.h - Finds code that needs a call to stay one --*- C++ -*-===//
//
// Each of these is made of ordinary instructions, and is right only because the
// optimiser does not see across a call, or because a callee has its own frame.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_BOUNDARIES_H
#define MLINLINE_BOUNDARIES_H

namespace llvm {
class Function;
class Instruction;
} // namespace llvm

namespace mlinline {

/// Whether it finds a thread's own data. LLVM does that once in a function, but
/// a fiber can go on in another thread.
bool asksForThread(const llvm::Instruction &I);
/// Whether it sets or reads the rounding mode or the exception flags.
bool touchesFloatState(const llvm::Instruction &I);
bool computesWithFloats(const llvm::Instruction &I);
/// Whether it chooses among values by a mask that came from another function,
/// as constant-time code does. If LLVM sees how the mask is made, it may
/// branch.
bool appliesMask(const llvm::Instruction &I);
/// Whether it clears memory in a way that the optimiser may not remove.
bool erasesSecret(const llvm::Instruction &I);
/// Whether it fills a local buffer that nothing reads, which wipes what its
/// caller's earlier callees have left on the stack.
bool wipesStack(const llvm::Function &F);
/// Whether it has a local array, or a frame of some size.
bool hasBuffer(const llvm::Function &F);

} // namespace mlinline

#endif
