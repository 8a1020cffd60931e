//===- Embedded.h - What `mlinline embed` puts into a Clang -----*- C++ -*-===//

#ifndef MLINLINE_EMBEDDED_H
#define MLINLINE_EMBEDDED_H

#include "advisor/Follow.h"

namespace mlinline {

/// aot/embed.py writes the one instance's definition.
struct Embedded {
  llvm::StringRef PolicyFile;
  CompiledModel Compiled;
  llvm::StringRef GrowthLimit;
  /// What the driver puts in the place of -mllvm -enable-ml-inliner=release.
  llvm::ArrayRef<const char *> DriverFlags;
};

extern const Embedded Inside;

} // namespace mlinline

#endif
