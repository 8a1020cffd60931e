//===- Embedded.h - What `mlinline embed` puts into a Clang -----*- C++ -*-===//

#ifndef MLINLINE_EMBEDDED_H
#define MLINLINE_EMBEDDED_H

#include "policy/Policy.h"

namespace mlinline {

/// aot/embed.py writes the one instance's definition.
struct Embedded {
  /// The model is a package's compiled function, or else a policy file.
  bool (*Compiled)(const int64_t *Features);
  llvm::StringRef PolicyFile;
  Link Where;
  bool InCompiles;
  bool ReplacesPipeline;
  /// The policy, if any, for the compiles before a link's model runs.
  llvm::StringRef CompilePolicyFile;
  llvm::StringRef GrowthLimit;
  /// What the driver puts in the place of -mllvm -enable-ml-inliner=release.
  llvm::ArrayRef<const char *> DriverFlags;
};

extern const Embedded Inside;

} // namespace mlinline

#endif
