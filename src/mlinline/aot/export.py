"""Exports a policy for LLVM's two TensorFlow routes: a SavedModel, and TFLite beside it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlinline.aot import foreign, reference
from mlinline.model.features import FEATURES
from mlinline.model.policy import MAX_ACTIVATION, Policy, require_embeddable
from mlinline.support import files
from mlinline.support.outputs import publish, require_replaceable
from mlinline.train.trace import Trace

FORMAT_VERSION = 1
PROVENANCE = "mlinline_export.json"


@dataclass(frozen=True)
class Exported:
    passed: bool
    path: Path | None
    rows: int
    mismatches: dict[str, int]


def export(
    policy: Policy, out: Path, python: str | None, trace: Path | None, rows: int | None, seed: int
) -> Exported:
    """Write `out`, unless a model read back from its files decides otherwise than the policy."""
    require_embeddable(policy)
    require_replaceable(out, lambda old: (old / PROVENANCE).is_file(), "an earlier export")
    traced = Trace.load(trace).features if trace else None
    features = reference.inputs(rows or reference.DEFAULT_ROWS, seed, traced, policy)
    arrays: dict[str, Any] = {
        "names": FEATURES,
        "features": features,
        "input_feature": policy.input_feature,
        "input_threshold": policy.input_threshold,
        "activation_bits": MAX_ACTIVATION.bit_length(),
        "shifts": [layer.shift for layer in policy.layers],
    }
    for index, layer in enumerate(policy.layers):
        arrays |= {f"weight{index}": layer.weight, f"bias{index}": layer.bias}

    with tempfile.TemporaryDirectory(prefix="mlinline-") as name:
        scratch = Path(name)
        np.savez(scratch / "policy.npz", **arrays)
        foreign.TENSORFLOW.run(python, [scratch], "TensorFlow cannot export the policy.")
        expected = policy.decide(features)
        with np.load(scratch / "decisions.npz") as decided:
            mismatches = {kind: int((decided[kind] != expected).sum()) for kind in decided.files}
        if passed := not any(mismatches.values()):
            origin = {"digest": policy.digest, "training": dict(policy.provenance)}
            files.write_json(
                scratch / "model" / PROVENANCE, {"format_version": FORMAT_VERSION, "model": origin}
            )
            publish(scratch / "model", out)
    return Exported(passed, out.absolute() if passed else None, len(features), mismatches)
