"""What a policy knows about a call."""

import numpy as np
from numpy.typing import NDArray

FEATURES = (
    "sroa_savings",
    "sroa_losses",
    "load_elimination",
    "call_penalty",
    "call_argument_setup",
    "load_relative_intrinsic",
    "lowered_call_arg_setup",
    "indirect_call_penalty",
    "jump_table_penalty",
    "case_cluster_penalty",
    "switch_default_dest_penalty",
    "switch_penalty",
    "unsimplified_common_instructions",
    "num_loops",
    "dead_blocks",
    "simplified_instructions",
    "constant_args",
    "constant_offset_ptr_args",
    "callsite_cost",
    "cold_cc_penalty",
    "last_call_to_static_bonus",
    "is_multiple_blocks",
    "nested_inlines",
    "nested_inline_cost_estimate",
    "threshold",
    "callee_basic_block_count",
    "callsite_height",
    "node_count",
    "nr_ctant_params",
    "cost_estimate",
    "edge_count",
    "caller_users",
    "caller_conditionally_executed_blocks",
    "caller_basic_block_count",
    "callee_conditionally_executed_blocks",
    "callee_users",
    "is_callee_avail_external",
    "is_caller_avail_external",
)
"""What LLVM gives an embedded model, in the order of `InlineModelFeatureMaps.h`."""

PLUGIN_FEATURES = {
    "heuristic_inlines": 1,
    "target_is_x86": 1,
    "target_is_64_bit": 1,
    "callee_linkage": 2,  # 0 is local, 1 an inline function or template, 2 always emitted.
    "callee_address_taken": 1,
    "callee_is_std": 1,  # So other modules are likely to have it too.
    "callee_inline_hint": 1,
    "callee_instructions": 512,
    "callee_calls": 32,
    "callee_throwing_calls": 16,  # In a try block or a scope with destructors, each needs tables.
    "callee_landing_pads": 8,
    "callee_allocas": 8,
    "callee_loads": 32,
    "callee_stores": 32,
    "callee_float_instructions": 32,
    "callee_reach": 64,  # Its calls, where one in a small wrapper counts as that wrapper's uses.
    "callee_times_inlined": 16,  # So far, in this module.
    "callee_times_kept": 8,
    "caller_linkage": 2,
    "caller_is_std": 1,
    "caller_minsize": 1,
    "caller_has_unwind_table": 1,
    "caller_has_personality": 1,
    "caller_instructions": 1024,
    "caller_calls": 8,
    "caller_calls_to_callee": 16,  # This and callee_address_taken are 0 from 64 uses on.
    "call_is_invoke": 1,
    "call_is_cleanup": 1,  # Its block handles an exception, or does not return.
    "call_is_last": 1,
    "call_decides_branch": 1,
    "call_stack_arguments": 3,
}
"""What only the plugin can tell, each with the value up to which a network tells values apart."""

PROGRAM_FEATURES = {
    "callee_twins": 8,  # Other functions with its opcodes and constants, which the link may fold.
    "callee_uses_after_folding": 32,  # Of it and its twins, where twins count as one user.
    "caller_twins": 8,
}
"""The same, for what it can tell only of a whole program. Outside full LTO's link they are 0."""

ESTIMATES = {
    "callee_bytes": 2048,
    "call_bytes": 48,  # With those that put its arguments in place.
    "growth_here": 256,  # The difference of those two.
    "growth_everywhere": 1024,  # The same over all its calls, less the callee if it then vanishes.
    "growth_in_reach": 1024,  # Where a call in a small wrapper counts as that wrapper's uses.
    "callee_arguments": 8,
    "callee_frame_bytes": 512,
    "callee_held_values": 8,  # Those that it needs after a call, and so saves registers for.
    "callee_ends_in_call": 1,
    "callee_constant_results": 3,
    "callee_returns_comparison": 1,
    "callee_is_weak": 1,
    "callee_invoked_uses": 5,  # Its calls that have a handler or a destructor behind them,
    "callee_constant_uses": 8,  # those with a constant argument,
    "callee_stack_uses": 8,  # and those with an argument on the stack.
    "caller_frame_bytes": 512,
    "caller_address_taken": 1,
    "call_own_arguments": 4,  # Those that the caller hands on.
    "call_result_unused": 1,
    "call_neighbours": 5,  # Instructions nearby that work on its first argument.
    "call_stack_sharers": 6,  # The calls that see the least seen of its arguments on the stack.
    "call_private_accesses": 12,  # The callee's, to variables on the stack that only it sees,
    "call_shared_accesses": 12,  # and to the others.
    "call_stack_escapes": 4,  # How often the callee hands on the address of one.
    "callee_callers": 12,
    "callee_cleanup_uses": 8,  # Its calls for which call_is_cleanup holds,
    "callee_last_uses": 5,  # and call_is_last.
}
"""The plugin's guesses at what inlining would do, in any step. Growth may be less than 0."""

FOLDING = {
    "callee_exact_twins": 8,
    "callee_exact_uses": 32,
    "caller_exact_twins": 8,
    "growth_after_folding": 1024,  # Like growth_everywhere, over those uses.
}
"""PROGRAM_FEATURES again, where twins also agree in widths, offsets and comparisons."""

ALL_FEATURES = (*FEATURES, *PLUGIN_FEATURES, *PROGRAM_FEATURES, *ESTIMATES, *FOLDING)

GROWTH_LIMIT = "-ml-advisor-size-increase-threshold=20"
"""The -mllvm option that policies are trained under. The plugin sets it by itself."""


def padded(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """Rows that hold the first of ALL_FEATURES, with zeros for the rest."""
    return np.pad(np.asarray(rows, np.int64), ((0, 0), (0, len(ALL_FEATURES) - rows.shape[1])))
