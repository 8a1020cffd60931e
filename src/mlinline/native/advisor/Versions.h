//===- Versions.h - All that differs between LLVM's releases ----*- C++ -*-===//
//
// Macros only, so that the loader, which binds no symbol of LLVM's, can use it.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_VERSIONS_H
#define MLINLINE_VERSIONS_H

#include "llvm/Config/llvm-config.h"

// From 20 on, the ext-TSP algorithm can order blocks for size.
#define MLINLINE_HAS_EXT_TSP_FOR_SIZE (LLVM_VERSION_MAJOR >= 20)

// From 21 on, a plugin can add passes to the code generator.
#if LLVM_VERSION_MAJOR >= 21
#define MLINLINE_REACHES_CODEGEN 1
#define MLINLINE_GATE_CONST const
#else
#define MLINLINE_REACHES_CODEGEN 0
#define MLINLINE_GATE_CONST
#endif

// From 22 on, MLInlineAdvisor takes what makes its runner, not the runner.
#if LLVM_VERSION_MAJOR >= 22
#define MLINLINE_PLUGIN_HEADER "llvm/Plugins/PassPlugin.h"
#define MLINLINE_RUNNER_FROM(MAKE) (MAKE)
#else
#define MLINLINE_PLUGIN_HEADER "llvm/Passes/PassPlugin.h"
#define MLINLINE_RUNNER_FROM(MAKE) (MAKE)(llvm::FeatureMap)
#endif

// 23 splits BranchInst and PassInfoMixin in two each, and 24 drops them. It
// also has no Oz pipeline: functions' attributes alone ask for size. And it
// has another name for -enable-pre.
#if LLVM_VERSION_MAJOR >= 23
#define MLINLINE_ENABLE_PRE "enable-scalar-pre"
#define MLINLINE_LEVEL_OZ "<O2>"
#define MLINLINE_CONDITIONAL_BRANCH llvm::CondBrInst
#define MLINLINE_PASS llvm::OptionalPassInfoMixin
#else
#define MLINLINE_ENABLE_PRE "enable-pre"
#define MLINLINE_LEVEL_OZ "<Oz>"
#define MLINLINE_CONDITIONAL_BRANCH llvm::BranchInst
#define MLINLINE_PASS llvm::PassInfoMixin
#endif

#endif
