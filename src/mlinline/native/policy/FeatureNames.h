//===- FeatureNames.h - The plugin's own features ---------------*- C++ -*-===//
//
// features.py describes each of them. Policy files refer to them by position,
// so a feature's meaning never changes, and new ones go at the end.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_FEATURENAMES_H
#define MLINLINE_FEATURENAMES_H

#define FACT_ITERATOR(M)                                                       \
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

#define ESTIMATE_ITERATOR(M)                                                   \
  M(callee_bytes)                                                              \
  M(call_bytes)                                                                \
  M(growth_here)                                                               \
  M(growth_everywhere)                                                         \
  M(growth_in_reach)                                                           \
  M(callee_arguments)                                                          \
  M(callee_frame_bytes)                                                        \
  M(callee_held_values)                                                        \
  M(callee_ends_in_call)                                                       \
  M(callee_constant_results)                                                   \
  M(callee_returns_comparison)                                                 \
  M(callee_is_weak)                                                            \
  M(callee_invoked_uses)                                                       \
  M(callee_constant_uses)                                                      \
  M(callee_stack_uses)                                                         \
  M(caller_frame_bytes)                                                        \
  M(caller_address_taken)                                                      \
  M(call_own_arguments)                                                        \
  M(call_result_unused)                                                        \
  M(call_neighbours)                                                           \
  M(call_stack_sharers)                                                        \
  M(call_private_accesses)                                                     \
  M(call_shared_accesses)                                                      \
  M(call_stack_escapes)                                                        \
  M(callee_callers)                                                            \
  M(callee_cleanup_uses)                                                       \
  M(callee_last_uses)

#define FOLDING_ITERATOR(M)                                                    \
  M(callee_exact_twins)                                                        \
  M(callee_exact_uses)                                                         \
  M(caller_exact_twins)                                                        \
  M(growth_after_folding)

#define PLUGIN_FEATURE_ITERATOR(M)                                             \
  FACT_ITERATOR(M) ESTIMATE_ITERATOR(M) FOLDING_ITERATOR(M)

#endif
