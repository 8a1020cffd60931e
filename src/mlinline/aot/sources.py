"""The three things that can be compiled: a policy, an MLIR file and a PyTorch module."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mlinline.aot import foreign, network, reference
from mlinline.aot.advisor import Followed
from mlinline.aot.reference import Reference
from mlinline.errors import MlinlineError
from mlinline.model import Network, Place, Policy, objectives, shipped
from mlinline.support import files
from mlinline.train.trace import Trace


@dataclass(frozen=True)
class Function:
    """A model that needs nothing but LLVM's features, as code to compile."""

    title: str  # For messages.
    mlir: bytes
    reference: Reference


@dataclass(frozen=True)
class Model:
    followed: Followed
    function: Function | None
    provenance: Mapping[str, object]


@dataclass(frozen=True)
class Request:
    """What the user named. Each field is an option of `mlinline generate`."""

    policy: Path | None = None
    mlir: Path | None = None
    torch: str | None = None
    reference: Path | None = None
    trace: Path | None = None
    rows: int | None = None
    python: str | None = None


_ALSO_TAKES = {
    "policy": {"trace", "rows"},
    "mlir": {"reference"},
    "torch": {"trace", "rows", "python"},
}


def load(request: Request, seed: int) -> Model:
    """Raises MlinlineError if the request is incomplete, conflicting or names a bad file."""
    given = {name for name, value in vars(request).items() if value is not None}
    kinds = [kind for kind in _ALSO_TAKES if kind in given] or ["policy"]
    if len(kinds) > 1:
        raise MlinlineError(
            f"--{' and --'.join(kinds)} each name a model. "
            "Give one of --policy, --mlir and --torch."
        )
    if unused := sorted(given - _ALSO_TAKES[kinds[0]] - {kinds[0]}):
        owners = " or --".join(kind for kind, takes in _ALSO_TAKES.items() if unused[0] in takes)
        raise MlinlineError(
            f"--{unused[0]} goes with --{owners}, not with --{kinds[0]}. Leave it out."
        )
    if request.mlir:
        return _from_mlir(request.mlir, request.reference)
    if request.torch is not None:
        return _from_torch(request, seed)
    return from_policy(Policy.load(request.policy) if request.policy else shipped(), request, seed)


def _inputs(request: Request, seed: int, bare: Network | None = None) -> NDArray[np.int64]:
    traced = Trace.load(request.trace).features if request.trace else None
    return reference.inputs(request.rows or reference.DEFAULT_ROWS, seed, traced, bare)


def from_policy(policy: Policy, request: Request, seed: int) -> Model:
    function = None
    if bare := policy.networks.get(Place.SLOT):
        features = _inputs(request, seed, bare)
        expected = Reference(features, network.outputs(bare, features))
        function = Function("the policy", network.to_mlir(bare).encode(), expected)
    provenance = {"kind": "policy", "digest": policy.digest, "training": dict(policy.provenance)}
    return Model(Followed.of(policy), function, provenance)


def _own(kind: str, function: Function) -> Model:
    digest = hashlib.sha256(function.mlir).hexdigest()
    return Model(
        Followed.compiled(objectives.COMPILE, digest), function, {"kind": kind, "digest": digest}
    )


def _from_mlir(path: Path, expected: Path | None) -> Model:
    if not path.is_file():
        raise MlinlineError(f"there is no MLIR file at {path}. Check the path.")
    if not expected:
        raise MlinlineError(
            "--mlir needs --reference FILE, or nothing could show that the packages are right. "
            "Save the arrays `features` and `outputs` from the original model with numpy.savez."
        )
    source = files.as_utf8(path.read_bytes())
    return _own("mlir", Function(str(path), source, Reference.load(expected)))


def _from_torch(request: Request, seed: int) -> Model:
    file, _, function = (request.torch or "").rpartition(":")
    if not file or not function.isidentifier():
        raise MlinlineError(
            f"--torch {request.torch} names no loader. Give FILE.py:FUNCTION, where the function "
            "takes no argument and returns a torch.nn.Module."
        )
    if not Path(file).is_file():
        raise MlinlineError(f"there is no Python file at {file}. Check the path.")
    features = _inputs(request, seed)
    with files.scratch() as scratch:
        np.save(scratch / "features.npy", features)
        foreign.TORCH.run(
            request.python,
            [file, function, scratch, str(seed)],
            f"cannot compile the module of {request.torch}.",
        )
        source, outputs = (scratch / "model.mlir").read_bytes(), np.load(scratch / "outputs.npy")
    title = f"the module of {request.torch}"
    return _own("torch", Function(title, source, Reference(features, outputs)))
