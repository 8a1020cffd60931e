//===- FrameHelpers.h - Tames AArch64's shared prologues --------*- C++ -*-===//

#ifndef MLINLINE_FRAMEHELPERS_H
#define MLINLINE_FRAMEHELPERS_H

namespace llvm {
class Function;
class Module;
} // namespace llvm

namespace mlinline {

/// Must be called before any thread generates code.
void prepareForFrameHelpers();

/// Has the helpers of \p M mended. Those that a user asks for stay as they are.
void claimFrameHelpers(llvm::Module &M);

/// Keeps -homogeneous-prolog-epilog from changing \p F.
void keepOwnFrame(llvm::Function &F);

} // namespace mlinline

#endif
