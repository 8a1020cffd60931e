//===- FeatureNames.h - The plugin's own features ---------------*- C++ -*-===//
//
// features.py describes each of them. Policy files refer to them by position,
// so a feature's meaning never changes, and new ones go at the end.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_FEATURENAMES_H
#define MLINLINE_FEATURENAMES_H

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
  M(call_stack_arguments)                                                      \
  M(callee_twins)                                                              \
  M(callee_uses_after_folding)                                                 \
  M(caller_twins)

#endif
