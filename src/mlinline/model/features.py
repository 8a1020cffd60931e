"""What a policy knows about a call. `native/policy/FeatureNames.h` lists the plugin's share."""

import re
from pathlib import Path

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

_TABLE = (Path(__file__).parent.parent / "native/policy/FeatureNames.h").read_text()


def _group(group: str) -> dict[str, int]:
    rows = re.findall(rf"(?m)^FEATURE\({group}, (\w+), (\d+)\)", _TABLE)
    return {name: int(top) for name, top in rows}


PLUGIN_FEATURES = _group("Fact")
"""What only the plugin can tell, each with the value up to which a network tells values apart."""

PROGRAM_FEATURES = _group("Program")
"""The same, for what it can tell only of a whole program. Outside full LTO's link they are 0."""

ESTIMATES = _group("Estimate")
"""The plugin's guesses at what inlining would do, in any step. Growth may be less than 0."""

FOLDING = _group("Folding")
"""PROGRAM_FEATURES again, where twins also agree in widths, offsets and comparisons."""

ALL_FEATURES = (*FEATURES, *PLUGIN_FEATURES, *PROGRAM_FEATURES, *ESTIMATES, *FOLDING)

GROWTH_LIMIT = "-ml-advisor-size-increase-threshold=20"
"""The -mllvm option that policies are trained under. The plugin sets it by itself."""


def padded(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """Rows that hold the first of ALL_FEATURES, with zeros for the rest."""
    return np.pad(np.asarray(rows, np.int64), ((0, 0), (0, len(ALL_FEATURES) - rows.shape[1])))
