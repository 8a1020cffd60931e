//===- FrameHelpers.h - Tames AArch64's shared prologues --------*- C++ -*-===//

#ifndef MLINLINE_FRAMEHELPERS_H
#define MLINLINE_FRAMEHELPERS_H

namespace llvm {
class Function;
} // namespace llvm

namespace mlinline {

/// Must be called before any thread generates code.
void prepareForFrameHelpers();

/// Keeps -homogeneous-prolog-epilog from changing \p F.
void keepOwnFrame(llvm::Function &F);

} // namespace mlinline

#endif
