//===- Follow.h - Makes a compile or a link follow a policy -----*- C++ -*-===//

#ifndef MLINLINE_FOLLOW_H
#define MLINLINE_FOLLOW_H

#include "advisor/Pipeline.h"

namespace mlinline {

/// A package's model, and the digest of the policy that it was made from.
struct CompiledModel {
  bool (*Decide)(const int64_t *Features) = nullptr;
  llvm::StringRef Digest;
};

/// Carries out the whole plan of \p P, which must outlive the pipeline.
/// \p Compiled, if given, answers in the place of the policy's own network.
void follow(llvm::PassBuilder &PB, const Policy &P,
            CompiledModel Compiled = {});

} // namespace mlinline

#endif
