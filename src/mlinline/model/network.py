"""The integer network that answers "inline this call?". `native/policy/` has the same in C++."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mlinline.model.features import ALL_FEATURES, FEATURES
from mlinline.support import MlinlineError

MAX_LAYERS = 16
MAX_WIDTH = 1 << 14
MAX_SHIFT = 62
MAX_ACTIVATION = 32767
SCORE_UNIT = 512  # In a trained network, the activation or score that stands for 1.0.

Tensors = dict[str, NDArray[Any]]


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
class Network:
    """Decides from a call's features whether to inline it.

    Input `i` is 1 if feature number `input_feature[i]` exceeds `input_threshold[i]`, else 0. A
    feature's number is its position in ALL_FEATURES. Hidden layers clamp their results to
    [0, MAX_ACTIVATION]. The call is inlined if the last layer's one result is positive.

    `sites` holds the decisions that tuning has fixed: for a key that stands for a caller and a
    callee, one bit for each call.
    """

    input_feature: NDArray[np.int32]
    input_threshold: NDArray[np.int64]
    layers: tuple[Layer, ...]
    sites: Mapping[int, int] = field(default_factory=dict)

    @functools.cached_property
    def features(self) -> tuple[str, ...]:
        """What it reads of a call: FEATURES, and after them any that only the advisor gives."""
        return ALL_FEATURES[: max(len(FEATURES), 1 + self.input_feature.max(initial=0))]

    @property
    def is_bare(self) -> bool:
        """Whether it needs only what LLVM tells a model, which does not include the call's name."""
        return self.features == FEATURES and not self.sites

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(self.tensors())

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

    def tensors(self, prefix: str = "") -> Tensors:
        found: Tensors = {
            "input.feature": self.input_feature,
            "input.threshold": self.input_threshold,
        }
        for index, layer in enumerate(self.layers):
            found[f"layer{index}.weight"] = layer.weight
            found[f"layer{index}.bias"] = layer.bias
            found[f"layer{index}.shift"] = np.array([layer.shift], np.int32)
        if self.sites:
            keys = sorted(self.sites)
            found["site.key"] = np.array(keys, np.int64)
            found["site.action"] = np.array([self.sites[key] for key in keys], np.int64)
        return {prefix + name: np.ascontiguousarray(tensor) for name, tensor in found.items()}

    @staticmethod
    def take(tensors: Tensors, prefix: str = "") -> "Network":
        """Remove from `tensors` those of the network with this prefix. Raises ValueError."""

        def take(part: str, dtype: type, *shape: int | None) -> NDArray[Any]:
            name = prefix + part
            require(name in tensors, f"tensor {name} is missing")
            tensor = tensors.pop(name)
            fits = tensor.ndim == len(shape) and all(
                want in (None, have) for want, have in zip(shape, tensor.shape, strict=True)
            )
            require(fits and tensor.dtype == dtype, f"tensor {name} has the wrong type or shape")
            return tensor

        feature = take("input.feature", np.int32, None)
        threshold = take("input.threshold", np.int64, len(feature))
        require(((feature >= 0) & (feature < len(ALL_FEATURES))).all(), "an input names no feature")
        layers: list[Layer] = []
        width = len(feature)
        while f"{prefix}layer{len(layers)}.weight" in tensors and len(layers) < MAX_LAYERS:
            name = f"layer{len(layers)}"
            require(0 < width <= MAX_WIDTH, f"{name} is empty or too wide")
            weight = take(f"{name}.weight", np.int16, width, None)
            width = weight.shape[1]
            shift = int(take(f"{name}.shift", np.int32, 1)[0])
            require(0 <= shift <= MAX_SHIFT, f"{name} has a shift out of range")
            layers.append(Layer(weight, take(f"{name}.bias", np.int32, width), shift))
        require(layers and width == 1, "its last layer does not give one result")
        sites = {}
        if f"{prefix}site.key" in tensors:
            keys = take("site.key", np.int64, None)
            actions = take("site.action", np.int64, len(keys))
            require((keys[1:] > keys[:-1]).all(), "its call sites are not sorted")
            sites = dict(zip(keys.tolist(), actions.tolist(), strict=True))
        return Network(feature, threshold, tuple(layers), sites)


def _of_one_feature(name: str, weight: int) -> Network:
    layer = Layer(np.full((1, 1), weight, np.int16), np.zeros(1, np.int32), 0)
    return Network(np.array([ALL_FEATURES.index(name)], np.int32), np.zeros(1, np.int64), (layer,))


HEURISTIC = _of_one_feature("heuristic_inlines", weight=1)
"""Gives Clang's own answer to every call."""

NEVER = _of_one_feature(FEATURES[0], weight=0)
"""Inlines nothing."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def digest_of(tensors: Tensors) -> str:
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()
