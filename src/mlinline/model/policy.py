"""The policy file and its reference inference. `native/policy/Policy.cpp` is the same in C++."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from mlinline.model import migration
from mlinline.model import plan as plans
from mlinline.model.features import ALL_FEATURES, FEATURES
from mlinline.model.plan import Plan
from mlinline.support import Format, MlinlineError, files

POLICY_FILE = "policy.safetensors"
FORMAT = Format("policy", "Copy it again, or train a new one.", version=3)
MAX_FILE_BYTES = 64 << 20
MAX_LAYERS = 16
MAX_WIDTH = 1 << 14
MAX_SHIFT = 62
MAX_ACTIVATION = 32767
SCORE_UNIT = 512  # In a trained policy, the activation or score that stands for 1.0.

# safetensors writes its metadata in hash order. One key keeps the file's bytes reproducible.
_METADATA_KEY = "mlinline"
_CARRIED = "carried."  # Starts the name of each tensor of the plan's network.
_NOTE = "note"  # In the provenance, so that it stays with a copy and goes with training.


@dataclass(frozen=True, eq=False)
class Layer:
    """Computes `(inputs @ weight + bias) >> shift`, summing in 64 bits."""

    weight: NDArray[np.int16]  # [inputs, outputs]
    bias: NDArray[np.int32]  # [outputs]
    shift: int

    @functools.cached_property
    def _exact_weight(self) -> NDArray[np.float64]:
        """Every partial sum is an integer below 2**45, so float64 is exact in any order."""
        return self.weight.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Policy:
    """An integer network that decides whether to inline a call.

    Input `i` is 1 if feature number `input_feature[i]` exceeds `input_threshold[i]`, else 0.
    Hidden layers clamp their results to [0, MAX_ACTIVATION]. The call is inlined if the last
    layer's one result is positive.

    A feature's number is its position in ALL_FEATURES.

    `sites` holds a tuned policy's fixed decisions: for a key that stands for a caller and a
    callee, one bit for each call. Only the advisor can apply them, because a model in LLVM's own
    slot does not see which call it decides.
    """

    input_feature: NDArray[np.int32]
    input_threshold: NDArray[np.int64]
    layers: tuple[Layer, ...]
    provenance: Mapping[str, Any] = field(default_factory=dict)
    sites: Mapping[int, int] = field(default_factory=dict)
    plan: Plan = plans.COMPILE

    @property
    def notes(self) -> list[str]:
        """What its user should know, if an earlier release made it."""
        return [str(self.provenance[_NOTE])] if _NOTE in self.provenance else []

    @functools.cached_property
    def features(self) -> tuple[str, ...]:
        """What it reads of a call: FEATURES, and after them any that only the plugin gives."""
        return ALL_FEATURES[: max(len(FEATURES), 1 + self.input_feature.max(initial=0))]

    def scores(self, features: ArrayLike) -> NDArray[np.int64]:
        """The last layer's result for each row, whose columns start with `self.features`."""
        rows = np.atleast_2d(np.asarray(features, np.int64))
        if rows.ndim != 2 or rows.shape[1] < len(self.features):
            raise MlinlineError(
                f"this policy reads {len(self.features)} features of a call, and the rows have "
                f"the shape {rows.shape}. Give a column for each name in its `features`."
            )
        blocks = np.array_split(rows, len(rows) // 8192 + 1)
        return np.concatenate([self._scores(block) for block in blocks])

    def _scores(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        values = result = (rows[:, self.input_feature] > self.input_threshold).astype(np.int64)
        for layer in self.layers:
            sums = values.astype(np.float64) @ layer._exact_weight
            result = (sums.astype(np.int64) + layer.bias) >> layer.shift
            values = result.clip(0, MAX_ACTIVATION)
        return result[:, 0]

    def decide(self, features: ArrayLike) -> NDArray[np.bool_]:
        """Whether to inline, for each row of `features`."""
        return self.scores(features) > 0

    @property
    def digest(self) -> str:
        """SHA-256 of all that affects decisions. Provenance is not a part of it."""
        return _digest(self._tensors())

    @property
    def architectures(self) -> list[str]:
        """The first parts of the target triples that it has seen. It steps aside on others.

        With none listed, it decides on every target.
        """
        listed = self.provenance.get("architectures")
        return list(map(str, listed)) if isinstance(listed, list) else []

    @property
    def cache_key(self) -> str:
        """The same for two policies only if they give the same code on every target."""
        return hashlib.sha256(" ".join([self.digest, *self.architectures]).encode()).hexdigest()

    def _tensors(self) -> dict[str, NDArray[Any]]:
        tensors = self._network_tensors()
        if self.plan != plans.COMPILE:
            tensors["plan"] = np.frombuffer(self.plan.to_json().encode(), np.uint8)
        if carried := self.plan.carried:
            tensors |= {_CARRIED + name: each for name, each in carried._network_tensors().items()}
        return tensors

    def _network_tensors(self) -> dict[str, NDArray[Any]]:
        tensors: dict[str, NDArray[Any]] = {
            "input.feature": self.input_feature,
            "input.threshold": self.input_threshold,
        }
        for index, layer in enumerate(self.layers):
            tensors[f"layer{index}.weight"] = layer.weight
            tensors[f"layer{index}.bias"] = layer.bias
            tensors[f"layer{index}.shift"] = np.array([layer.shift], np.int32)
        if self.sites:
            keys = sorted(self.sites)
            tensors["site.key"] = np.array(keys, np.int64)
            tensors["site.action"] = np.array([self.sites[key] for key in keys], np.int64)
        return {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}

    def to_bytes(self) -> bytes:
        tensors = self._tensors()
        header = {
            **FORMAT.stamp,
            "features": max(self.features, (self.plan.carried or self).features, key=len),
            "sha256": _digest(tensors),
            "provenance": dict(self.provenance),
        }
        return safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(header, sort_keys=True)})

    def save(self, path: str | Path) -> None:
        """Write the policy atomically."""
        files.write_bytes(Path(path), self.to_bytes())

    @staticmethod
    def shipped(*, plugin_features: bool = False, lto: str = "") -> "Policy":
        """A general policy that comes with mlinline: an embeddable one, or the plugin's own.

        With `lto` "full" or "thin" it is one for that kind of link, and otherwise one for the
        compile. The embeddable one for the compile also serves in ThinLTO's link.
        """
        name = "shipped-lto" if lto == "full" else "shipped"
        if plugin_features:
            name += "-thin-plugin" if lto == "thin" else "-plugin"
        return Policy.load(Path(__file__).with_name(f"{name}.safetensors"))

    @staticmethod
    def load(path: str | Path) -> "Policy":
        """Read a policy. Raises MlinlineError if it is missing, damaged or for another LLVM."""
        path = Path(path)
        if not path.is_file():
            raise MlinlineError(
                f"there is no policy file at {path}. "
                "Give the policy.safetensors that `mlinline run` or `mlinline train` wrote."
            )
        with FORMAT.reading(path, safetensors.SafetensorError):
            _require(path.stat().st_size <= MAX_FILE_BYTES, "it is larger than 64 MiB")
            with safetensors.safe_open(path, "np") as stored:
                header = _header(path, stored.metadata() or {})
                tensors = {name: stored.get_tensor(name) for name in list(stored.keys())}
            _require(_digest(tensors) == header.get("sha256"), "its checksum does not match")
            policy = _assemble(tensors, header["provenance"], header[FORMAT.key])
            _require(len(policy.features) <= len(header["features"]), "an input names no feature")
            return policy


def heuristic() -> Policy:
    """The policy that gives Clang's own answer to every call."""
    feature = np.array([ALL_FEATURES.index("heuristic_inlines")], np.int32)
    layer = Layer(np.ones((1, 1), np.int16), np.zeros(1, np.int32), 0)
    return Policy(feature, np.zeros(1, np.int64), (layer,), {"stage": "heuristic"})


def never() -> Policy:
    """The policy that inlines nothing."""
    layer = Layer(np.zeros((1, 1), np.int16), np.zeros(1, np.int32), 0)
    return Policy(np.zeros(1, np.int32), np.zeros(1, np.int64), (layer,))


def shipped_for(lto: str, plugin_features: bool) -> Policy:
    """The shipped policy, with the plan that suits a build with this value of -flto=, or ""."""
    policy = Policy.shipped(plugin_features=plugin_features, lto=lto)
    return planned(policy, plans.THIN_LINK_AFTER_SHIPPED) if lto == "thin" else policy


def formerly_shipped(lto: str) -> Policy:
    """The plugin's policy of the releases that had no estimates. Their checkpoints start there."""
    if lto != "full":
        return Policy.shipped(plugin_features=True)
    return Policy.load(Path(__file__).with_name("former-lto-plugin.safetensors"))


def planned(policy: Policy, plan: Plan) -> Policy:
    """The policy's network in another plan, which is given the second network that it lacks."""
    if plan == plans.THIN_LINK_AFTER_SHIPPED and not plan.carried:
        plan = policy.plan if policy.plan == plan else plan.carrying(Policy.shipped())
    if plan.has_two_networks:
        # A file keeps no provenance for the second network, which follows the first's targets.
        carried = plan.carried or policy.plan.carried or policy
        plan = plan.carrying(replace(carried, plan=plans.COMPILE, provenance={}))
    return replace(policy, plan=plan)


def without_model(plan: Plan) -> Policy:
    """What a plan's passes and options give where the heuristic decides."""
    return replace(heuristic(), plan=plan.carrying(heuristic() if plan.has_two_networks else None))


def is_embeddable(policy: Policy) -> bool:
    """Whether its own network needs nothing but what LLVM tells a model."""
    return policy.features == FEATURES and not policy.sites


def fits_slot(policy: Policy) -> bool:
    """Whether all that was trained in it can be the one model in LLVM's own slot."""
    return is_embeddable(policy) and policy.plan != plans.THIN_LINK_AFTER_TRAINED


def require_embeddable(policy: Policy) -> None:
    if policy.plan == plans.THIN_LINK_AFTER_TRAINED:
        raise MlinlineError(
            "this policy has two networks, for ThinLTO's compiles and for its link. Use it through "
            "`mlinline flags` or `mlinline generate`, or train one without --plugin-features."
        )
    if policy.features != FEATURES:
        raise MlinlineError(
            "this policy reads features that only the plugin computes. Use it through `mlinline "
            "flags` or `mlinline generate`, or give one that was trained without --plugin-features."
        )
    if policy.sites:
        raise MlinlineError(
            f"this policy is tuned: it fixes {len(policy.sites):,} call sites by name, and LLVM "
            "tells no model but the plugin which call it decides. Use it through `mlinline flags` "
            "or `mlinline generate`, or give the policy that it was tuned from."
        )


def from_tensors(stored: Mapping[str, NDArray[Any]]) -> Policy:
    """The network alone: the inverse of `tensors_of`. Raises ValueError."""
    return _network(dict(stored), "")


def tensors_of(policy: Policy) -> dict[str, NDArray[Any]]:
    return policy._network_tensors()


def former_digest(policy: Policy) -> str:
    """The digest that it had in format 2, by which a checkpoint of format 1 names it."""

    def tensors(network: Policy, plan: Plan) -> dict[str, NDArray[Any]]:
        numbers = migration.NUMBERS.get(plan.name, ())
        return tensors_of(network) | {"stage": np.array(numbers, np.int32)}

    found = tensors(policy, policy.plan)
    if policy.plan == plans.THIN_LINK_AFTER_TRAINED and policy.plan.carried:
        carried = tensors(policy.plan.carried, plans.THIN_BOTH)
        found |= {f"compile.{name}": each for name, each in carried.items()}
    return _digest(found)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _digest(tensors: Mapping[str, NDArray[Any]]) -> str:
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()


def _header(path: Path, metadata: Mapping[str, str]) -> Any:
    header = json.loads(metadata.get(_METADATA_KEY, "null"))
    _require(isinstance(header, dict), "it is not an mlinline policy")
    FORMAT.check(header, path)
    _require(isinstance(header.get("provenance"), dict), "it has no provenance")
    _require(isinstance(names := header.get("features"), list), "it names no features")
    if tuple(names) != ALL_FEATURES[: max(len(names), len(FEATURES))]:
        faults = [f"unknown feature {name}" for name in names if name not in ALL_FEATURES]
        faults += [f"missing feature {name}" for name in FEATURES if name not in names]
        raise MlinlineError(
            f"{path} is a policy for another LLVM or mlinline "
            f"({', '.join(faults[:4]) or 'feature order'}). Train a new one with this toolchain."
        )
    return header


def _assemble(
    tensors: dict[str, NDArray[Any]], provenance: Mapping[str, Any], version: int
) -> Policy:
    policy = replace(_network(tensors, ""), provenance=provenance)
    if version < 3:
        policy = _migrated(policy, tensors)
    elif "plan" in tensors:
        plan = Plan.of_json(tensors.pop("plan").tobytes())
        carried = _network(tensors, _CARRIED) if plan.has_two_networks else None
        policy = replace(policy, plan=plan.carrying(carried))
    _require(not tensors, f"tensor {min(tensors, default='')} is unknown")
    return policy


def _migrated(policy: Policy, tensors: dict[str, NDArray[Any]]) -> Policy:
    """Give a network of format 1 or 2 its plan, from the tensors that are left."""
    if "stage" in tensors:
        name = migration.name_of_numbers(tensors.pop("stage").tolist())
    else:
        name = migration.name_of_fields({**policy.provenance, "full_lto": None})
    plan, note = migration.nearest(name), ""
    if plan == plans.THIN_LINK_AFTER_TRAINED:
        _require(tensors.pop("compile.stage", None) is not None, "it lacks its second network")
        plan = plan.carrying(_network(tensors, "compile."))
    if name in migration.DROPPED:
        note = migration.note("policy", name, "train it again")
    elif policy.sites and plan.in_compiles is not plans.Who.OWN and plan != plans.FULL_LINK:
        note = "an earlier mlinline tuned this policy, and fewer of its calls match: tune it again"
    provenance = {**policy.provenance, _NOTE: note} if note else policy.provenance
    return replace(planned(policy, plan), provenance=provenance)


def _network(tensors: dict[str, NDArray[Any]], prefix: str) -> Policy:
    """Take out the network whose tensors' names start with `prefix`."""

    def take(part: str, dtype: type, *shape: int | None) -> NDArray[Any]:
        name = prefix + part
        _require(name in tensors, f"tensor {name} is missing")
        tensor = tensors.pop(name)
        fits = tensor.ndim == len(shape) and all(
            want in (None, have) for want, have in zip(shape, tensor.shape, strict=True)
        )
        _require(fits and tensor.dtype == dtype, f"tensor {name} has the wrong type or shape")
        return tensor

    feature = take("input.feature", np.int32, None)
    threshold = take("input.threshold", np.int64, len(feature))
    _require(((feature >= 0) & (feature < len(ALL_FEATURES))).all(), "an input names no feature")
    layers: list[Layer] = []
    width = len(feature)
    while f"{prefix}layer{len(layers)}.weight" in tensors and len(layers) < MAX_LAYERS:
        name = f"layer{len(layers)}"
        _require(0 < width <= MAX_WIDTH, f"{name} is empty or too wide")
        weight = take(f"{name}.weight", np.int16, width, None)
        width = weight.shape[1]
        shift = int(take(f"{name}.shift", np.int32, 1)[0])
        _require(0 <= shift <= MAX_SHIFT, f"{name} has a shift out of range")
        layers.append(Layer(weight, take(f"{name}.bias", np.int32, width), shift))
    _require(layers and width == 1, "its last layer does not give one result")
    sites = {}
    if f"{prefix}site.key" in tensors:
        keys = take("site.key", np.int64, None)
        actions = take("site.action", np.int64, len(keys))
        _require((keys[1:] > keys[:-1]).all(), "its call sites are not sorted")
        sites = dict(zip(keys.tolist(), actions.tolist(), strict=True))
    return Policy(feature, threshold, tuple(layers), sites=sites)
