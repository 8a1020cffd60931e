//===- Model.h - What an advisor is given to follow -------------*- C++ -*-===//
//
// It needs no header of LLVM's, so a package's model compiles for any host.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_MODEL_H
#define MLINLINE_MODEL_H

#include <stddef.h>
#include <stdint.h>

struct MLInlineModel {
  /// A policy file, or its path if there are no bytes.
  const void *Policy;
  size_t Bytes;
  /// Whether it acts only where -enable-ml-inliner=release asks for it.
  bool AwaitsSwitch;
  /// A compiled model that answers in the place of the policy's bare network,
  /// and the digest of what it was made from.
  bool (*Decide)(const int64_t *Features);
  const char *Digest;
};

#endif
