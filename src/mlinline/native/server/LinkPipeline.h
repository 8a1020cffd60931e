//===- LinkPipeline.h - Runs a linker's pipeline inside Clang ---*- C++ -*-===//
//
// lld cannot be forked half way through a link, so the server stays in Clang
// for a link-time module too. It runs the pipeline that $MLINLINE_PIPELINE
// names, and skips Clang's own. Clang then generates the code as lld does.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_LINKPIPELINE_H
#define MLINLINE_LINKPIPELINE_H

namespace llvm {
class PassBuilder;
} // namespace llvm

namespace mlinline {

bool hasLinkPipeline();
void registerLinkPipeline(llvm::PassBuilder &PB);

} // namespace mlinline

#endif
