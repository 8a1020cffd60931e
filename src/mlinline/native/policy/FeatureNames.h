//===- FeatureNames.h - The plugin's own features ---------------*- C++ -*-===//
//
// Policy files refer to them by position, so a feature's meaning never changes,
// and new ones go at the end. A row has the feature's group, its name, and the
// value up to which a network tells values apart. features.py reads this table
// too, and describes the groups. Define FEATURE before including it.
//
//===----------------------------------------------------------------------===//

FEATURE(Fact, heuristic_inlines, 1)
FEATURE(Fact, target_is_x86, 1)
FEATURE(Fact, target_is_64_bit, 1)
// 0 is local, 1 an inline function or template, 2 always emitted.
FEATURE(Fact, callee_linkage, 2)
FEATURE(Fact, callee_address_taken, 1)
// So other modules are likely to have it too.
FEATURE(Fact, callee_is_std, 1)
FEATURE(Fact, callee_inline_hint, 1)
FEATURE(Fact, callee_instructions, 512)
FEATURE(Fact, callee_calls, 32)
// In a try block or a scope with destructors, each needs tables.
FEATURE(Fact, callee_throwing_calls, 16)
FEATURE(Fact, callee_landing_pads, 8)
FEATURE(Fact, callee_allocas, 8)
FEATURE(Fact, callee_loads, 32)
FEATURE(Fact, callee_stores, 32)
FEATURE(Fact, callee_float_instructions, 32)
// Its calls, where one in a small wrapper counts as that wrapper's uses.
FEATURE(Fact, callee_reach, 64)
// So far, in this module.
FEATURE(Fact, callee_times_inlined, 16)
FEATURE(Fact, callee_times_kept, 8)
FEATURE(Fact, caller_linkage, 2)
FEATURE(Fact, caller_is_std, 1)
FEATURE(Fact, caller_minsize, 1)
FEATURE(Fact, caller_has_unwind_table, 1)
FEATURE(Fact, caller_has_personality, 1)
FEATURE(Fact, caller_instructions, 1024)
FEATURE(Fact, caller_calls, 8)
// This and callee_address_taken are 0 from 64 uses on.
FEATURE(Fact, caller_calls_to_callee, 16)
FEATURE(Fact, call_is_invoke, 1)
// Its block handles an exception, or does not return.
FEATURE(Fact, call_is_cleanup, 1)
FEATURE(Fact, call_is_last, 1)
FEATURE(Fact, call_decides_branch, 1)
FEATURE(Fact, call_stack_arguments, 3)

// Other functions with its opcodes and constants, which the link may fold.
FEATURE(Program, callee_twins, 8)
// Of it and its twins, where twins count as one user.
FEATURE(Program, callee_uses_after_folding, 32)
FEATURE(Program, caller_twins, 8)

FEATURE(Estimate, callee_bytes, 2048)
// With those that put its arguments in place.
FEATURE(Estimate, call_bytes, 48)
// The difference of those two.
FEATURE(Estimate, growth_here, 256)
// The same over all its calls, less the callee if it then vanishes.
FEATURE(Estimate, growth_everywhere, 1024)
// Where a call in a small wrapper counts as that wrapper's uses.
FEATURE(Estimate, growth_in_reach, 1024)
FEATURE(Estimate, callee_arguments, 8)
FEATURE(Estimate, callee_frame_bytes, 512)
// Those that it needs after a call, and so saves registers for.
FEATURE(Estimate, callee_held_values, 8)
FEATURE(Estimate, callee_ends_in_call, 1)
FEATURE(Estimate, callee_constant_results, 3)
FEATURE(Estimate, callee_returns_comparison, 1)
FEATURE(Estimate, callee_is_weak, 1)
// Its calls that have a handler or a destructor behind them,
FEATURE(Estimate, callee_invoked_uses, 5)
// those with a constant argument,
FEATURE(Estimate, callee_constant_uses, 8)
// and those with an argument on the stack.
FEATURE(Estimate, callee_stack_uses, 8)
FEATURE(Estimate, caller_frame_bytes, 512)
FEATURE(Estimate, caller_address_taken, 1)
// Those that the caller hands on.
FEATURE(Estimate, call_own_arguments, 4)
FEATURE(Estimate, call_result_unused, 1)
// Instructions nearby that work on its first argument.
FEATURE(Estimate, call_neighbours, 5)
// The calls that see the least seen of its arguments on the stack.
FEATURE(Estimate, call_stack_sharers, 6)
// The callee's, to variables on the stack that only it sees,
FEATURE(Estimate, call_private_accesses, 12)
// and to the others.
FEATURE(Estimate, call_shared_accesses, 12)
// How often the callee hands on the address of one.
FEATURE(Estimate, call_stack_escapes, 4)
FEATURE(Estimate, callee_callers, 12)
// Its calls for which call_is_cleanup holds,
FEATURE(Estimate, callee_cleanup_uses, 8)
// and call_is_last.
FEATURE(Estimate, callee_last_uses, 5)

FEATURE(Folding, callee_exact_twins, 8)
FEATURE(Folding, callee_exact_uses, 32)
FEATURE(Folding, caller_exact_twins, 8)
// Like growth_everywhere, over those uses.
FEATURE(Folding, growth_after_folding, 1024)

#undef FEATURE
