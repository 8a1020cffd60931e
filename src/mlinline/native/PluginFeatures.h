//===- PluginFeatures.h - What LLVM does not tell a model -------*- C++ -*-===//
//
// features.py describes each of them. Policy files refer to them by position,
// so a feature's meaning never changes, and new ones go at the end.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_PLUGINFEATURES_H
#define MLINLINE_PLUGINFEATURES_H

#include "llvm/ADT/ArrayRef.h"

#define PLUGIN_FEATURE_ITERATOR(M)                                             \
  M(heuristic_inlines)                                                         \
  M(target_is_x86)                                                             \
  M(target_is_64_bit)                                                          \
  M(callee_linkage)                                                            \
  M(callee_address_taken)                                                      \
  M(callee_is_std)                                                             \
  M(callee_inline_hint)                                                        \
  M(callee_instructions)                                                       \
  M(callee_calls)                                                              \
  M(callee_throwing_calls)                                                     \
  M(callee_landing_pads)                                                       \
  M(callee_allocas)                                                            \
  M(callee_loads)                                                              \
  M(callee_stores)                                                             \
  M(callee_float_instructions)                                                 \
  M(callee_reach)                                                              \
  M(callee_times_inlined)                                                      \
  M(callee_times_kept)                                                         \
  M(caller_linkage)                                                            \
  M(caller_is_std)                                                             \
  M(caller_minsize)                                                            \
  M(caller_has_unwind_table)                                                   \
  M(caller_has_personality)                                                    \
  M(caller_instructions)                                                       \
  M(caller_calls)                                                              \
  M(caller_calls_to_callee)                                                    \
  M(call_is_invoke)                                                            \
  M(call_is_cleanup)                                                           \
  M(call_is_last)                                                              \
  M(call_decides_branch)                                                       \
  M(call_stack_arguments)

namespace llvm {
class CallBase;
} // namespace llvm

namespace mlinline {

/// How the earlier calls to a callee were decided, in this module.
struct History {
  int64_t Inlined = 0, Kept = 0;
};

/// Fills \p Out with one value for each feature. None depends on debug
/// information or on the order of uses, which bitcode does not keep.
void pluginFeatures(const llvm::CallBase &Call, bool HeuristicInlines,
                    int64_t CallerInstructions, History Past,
                    llvm::MutableArrayRef<int64_t> Out);

} // namespace mlinline

#endif
