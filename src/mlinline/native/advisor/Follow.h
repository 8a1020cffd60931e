//===- Follow.h - Makes a compile or a link follow a policy -----*- C++ -*-===//

#ifndef MLINLINE_FOLLOW_H
#define MLINLINE_FOLLOW_H

#include "advisor/Model.h"
#include "advisor/Versions.h"

#include MLINLINE_PLUGIN_HEADER

namespace mlinline {

/// The one way in, whether a tool loads the advisor or is linked with it.
/// Describes a pass plugin that carries out the whole plan of \p Model. A
/// process keeps the first model that it gives.
llvm::PassPluginLibraryInfo follow(const MLInlineModel &Model);

} // namespace mlinline

#endif
