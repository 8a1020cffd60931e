"""The policy's network in floating point, where it can be fitted."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from mlinline.model.features import (
    ALL_FEATURES,
    ESTIMATES,
    FOLDING,
    PLUGIN_FEATURES,
    PROGRAM_FEATURES,
)
from mlinline.model.network import MAX_ACTIVATION, SCORE_UNIT, Layer, Network

HIDDEN = (64, 64)
_BATCH = 256
_CUTS = (0, 1, 2, 3, 4, 5, 7, 9, 12, 16, 22, 30, 42, 60, 90, 140, 220, 400, 800)
_NEGATIVE_CUTS = (-60, -42, -30, -22, -16, -12, -9, -6, -3)
_SIGNED_CUTS = (*_NEGATIVE_CUTS, 0, 2, 4, 7, 10, 14, 19, 25, 32, *_CUTS[12:])
_SHIFTS = (2, 12)  # Of the first layer and of the others: weights reach ±16 and ±8.

Weights = list[tuple[Any, Any]]
"""Each layer's matrix and bias."""


@dataclass(frozen=True)
class Examples:
    features: NDArray[np.int64]
    actions: NDArray[Any]  # Whether to inline, or the chance of it.
    weights: NDArray[np.float64]  # How often each is drawn, in proportion.
    margins: NDArray[np.float64] | None = None  # Taken off each logit, so that it must go further.


def with_plugin_features(network: Network, whole_program: bool = False) -> Network:
    """A network that decides alike, and has inputs for the advisor's features to learn from."""
    tops = PLUGIN_FEATURES | ESTIMATES | (PROGRAM_FEATURES | FOLDING if whole_program else {})
    added = [
        (number, cut)
        for name, top in tops.items()
        if (number := ALL_FEATURES.index(name)) not in network.input_feature
        for cut in (_SIGNED_CUTS if name.startswith("growth") else _CUTS)
        if cut < top
    ]
    feature, threshold = np.array(added, np.int64).reshape(-1, 2).T
    first, *rest = network.layers
    return replace(
        network,
        input_feature=np.append(network.input_feature, feature.astype(np.int32)),
        input_threshold=np.append(network.input_threshold, threshold),
        layers=(replace(first, weight=np.pad(first.weight, ((0, len(added)), (0, 0)))), *rest),
    )


def logits(weights: Weights, inputs: Any) -> Any:
    for matrix, bias in weights[:-1]:
        inputs = jnp.clip(inputs @ matrix + bias, 0, MAX_ACTIVATION / SCORE_UNIT)
    return (inputs @ weights[-1][0] + weights[-1][1])[:, 0]


@jax.jit
def _step(
    weights: Weights,
    state: Any,
    inputs: Any,
    actions: Any,
    margins: Any,
    rate: float,
    decay: float,
    home: Weights | None,
) -> tuple[Weights, Any]:
    def loss(weights: Weights) -> Any:
        predicted = logits(weights, inputs.astype(jnp.float32)) - margins
        return optax.sigmoid_binary_cross_entropy(predicted, actions).mean()

    decaying = weights if home is None else jax.tree.map(jnp.subtract, weights, home)
    updates, state = optax.adamw(rate, weight_decay=decay).update(
        jax.grad(loss)(weights), state, decaying
    )
    return optax.apply_updates(weights, updates), state


@dataclass(frozen=True)
class FloatNetwork:
    input_feature: NDArray[np.int32]
    input_threshold: NDArray[np.int64]
    weights: Weights

    @staticmethod
    def random(
        feature: NDArray[np.int32], threshold: NDArray[np.int64], rng: np.random.Generator
    ) -> "FloatNetwork":
        weights = [
            (rng.normal(0, rows**-0.5, (rows, columns)), np.zeros(columns))
            for rows, columns in pairwise((len(feature), *HIDDEN, 1))
        ]
        return FloatNetwork(feature, threshold, jax.tree.map(np.float32, weights))

    @staticmethod
    def of(network: Network) -> "FloatNetwork":
        weights = []
        for index, layer in enumerate(network.layers):
            unit = SCORE_UNIT * 2.0**layer.shift
            weights.append(
                (layer.weight * ((SCORE_UNIT if index else 1) / unit), layer.bias / unit)
            )
        weights = jax.tree.map(np.float32, weights)
        return FloatNetwork(network.input_feature, network.input_threshold, weights)

    def rounded(self) -> Network:
        """The network in fixed point."""

        def integers(values: Any, dtype: Any) -> NDArray[Any]:
            limit = np.iinfo(dtype).max
            return np.asarray(values, np.float64).round().clip(-limit, limit).astype(dtype)

        layers = []
        for index, (matrix, bias) in enumerate(self.weights):
            shift = _SHIFTS[index > 0]
            unit = SCORE_UNIT * 2.0**shift
            weight = integers(matrix * (unit / (SCORE_UNIT if index else 1)), np.int16)
            layers.append(Layer(weight, integers(bias * unit, np.int32), shift))
        return Network(self.input_feature, self.input_threshold, tuple(layers))

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(each).all() for each in jax.tree.leaves(self.weights))

    def holding(self, stored: Any) -> "FloatNetwork":
        """The same network with a checkpoint's weights."""
        return replace(
            self,
            weights=jax.tree.unflatten(jax.tree.structure(self.weights), jax.tree.leaves(stored)),
        )

    def encode(self, features: NDArray[np.int64]) -> NDArray[np.bool_]:
        inputs = np.empty((len(features), len(self.input_feature)), np.bool_)
        for start in range(0, len(features), 8192):
            block = features[start : start + 8192, self.input_feature]
            inputs[start : start + 8192] = block > self.input_threshold
        return inputs

    def fit(
        self,
        examples: Examples,
        steps: int,
        rate: float,
        rng: np.random.Generator,
        decay: float = 0.0,
        home: Weights | None = None,
    ) -> "FloatNetwork":
        """Descend the logistic loss with Adam, at a rate that falls from `rate` to zero.

        The weights decay toward `home`, or else toward zero.
        """
        chances = examples.weights / examples.weights.sum()
        draws = rng.choice(len(chances), steps * _BATCH, p=chances)
        drawn, batches = np.unique(draws, return_inverse=True)
        inputs = self.encode(examples.features[drawn])
        actions = examples.actions[drawn].astype(np.float32)
        margins = np.zeros_like(actions) if examples.margins is None else examples.margins[drawn]
        weights, state = self.weights, optax.adamw(rate).init(self.weights)
        home = jax.device_put(home)
        for step, batch in enumerate(batches.reshape(steps, _BATCH)):
            now = rate * min(1 - step / steps, (step + 1) / 20)
            rows = inputs[batch], actions[batch], margins[batch]
            weights, state = _step(weights, state, *rows, now, decay, home)
        return replace(self, weights=jax.tree.map(np.asarray, weights))

    def toward(self, other: "FloatNetwork", share: float) -> "FloatNetwork":
        blend = jax.tree.map(lambda a, b: a + share * (b - a), self.weights, other.weights)
        return replace(self, weights=blend)
