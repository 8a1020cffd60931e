//===- Entry.h - What the libraries export ----------------------*- C++ -*-===//

#ifndef MLINLINE_ENTRY_H
#define MLINLINE_ENTRY_H

#include "advisor/Versions.h"

#pragma GCC visibility push(default)
#include MLINLINE_PLUGIN_HEADER
#pragma GCC visibility pop

#define MLINLINE_EXPORT extern "C" __attribute__((visibility("default")))

/// Describes a plugin that makes the inliner follow the policy at \p Path.
MLINLINE_EXPORT llvm::PassPluginLibraryInfo mlinlineFollow(const char *Path,
                                                           bool AwaitsSwitch);

#endif
