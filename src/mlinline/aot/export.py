"""Exports a policy for the routes by which LLVM's build takes a model that is not compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlinline.aot import foreign, header, reference, tosa
from mlinline.model import Network, Policy
from mlinline.model.features import FEATURES
from mlinline.model.network import MAX_ACTIVATION
from mlinline.support import files
from mlinline.support.outputs import publish, require_replaceable
from mlinline.toolchain import Context
from mlinline.train.trace import Trace

FORMAT_VERSION = 1
PROVENANCE = "mlinline_export.json"

_FILES = (
    *(PROVENANCE, tosa.FILE, header.FILE),
    *("model.tflite", "output_spec.json", "*.pb", "variables/*", "with-selector/*"),
)


@dataclass(frozen=True)
class Exported:
    passed: bool
    path: Path | None
    rows: int
    mismatches: dict[str, int]


Writer = Callable[[Network, NDArray[np.int64], Path], dict[str, NDArray[np.bool_]]]
"""Fills the folder "model" in a scratch one. Returns what each form of it decides for the rows."""


def as_tosa(
    context: Context, network: Network, features: NDArray[np.int64], scratch: Path
) -> dict[str, NDArray[np.bool_]]:
    text = tosa.module(network).encode()
    for folder in (scratch, scratch / "model"):
        files.write_bytes(folder / tosa.FILE, text)
    return {"tosa": tosa.decisions(scratch / tosa.FILE, features, context)}


def as_header(
    context: Context, network: Network, features: NDArray[np.int64], scratch: Path
) -> dict[str, NDArray[np.bool_]]:
    files.write_bytes(scratch / "model" / header.FILE, text := header.text(network))
    return {"cpp": header.decisions(text, features, scratch, context.toolchain)}


def as_tensorflow(
    python: str | None, network: Network, features: NDArray[np.int64], scratch: Path
) -> dict[str, NDArray[np.bool_]]:
    """A SavedModel, TFLite beside it, and a SavedModel that takes a selector."""
    arrays: dict[str, Any] = {
        "names": FEATURES,
        "features": features,
        "input_feature": network.input_feature,
        "input_threshold": network.input_threshold,
        "activation_bits": MAX_ACTIVATION.bit_length(),
        "shifts": [layer.shift for layer in network.layers],
    }
    for index, layer in enumerate(network.layers):
        arrays |= {f"weight{index}": layer.weight, f"bias{index}": layer.bias}
    np.savez(scratch / "policy.npz", **arrays)
    foreign.TENSORFLOW.run(python, [scratch], "TensorFlow cannot export the policy.")
    with np.load(scratch / "decisions.npz") as decided:
        return dict(decided)


def export(
    policy: Policy, out: Path, write: Writer, trace: Path | None, rows: int, seed: int
) -> Exported:
    """Write `out`, unless a model read back from its files decides otherwise than the policy."""
    network = policy.bare
    require_replaceable(out, lambda old: (old / PROVENANCE).is_file(), "an earlier export", _FILES)
    traced = Trace.load(trace).features if trace else None
    features = reference.inputs(rows, seed, traced, network)
    with files.scratch() as scratch:
        decided, expected = write(network, features, scratch), network.decide(features)
        mismatches = {kind: int((found != expected).sum()) for kind, found in decided.items()}
        if passed := not any(mismatches.values()):
            origin = {"digest": policy.digest, "training": dict(policy.provenance)}
            files.write_json(
                scratch / "model" / PROVENANCE, {"format_version": FORMAT_VERSION, "model": origin}
            )
            publish(scratch / "model", out)
    return Exported(passed, out.absolute() if passed else None, len(features), mismatches)
