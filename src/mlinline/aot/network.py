"""A network as an MLIR function, and what that function must return.

It returns the decision, then a checksum: the total of every unit's sum. One wrong weight seldom
changes a decision, but it changes the checksum whenever its input is not zero.
"""

import numpy as np
from numpy.typing import NDArray

from mlinline.aot import assets
from mlinline.model.features import FEATURES
from mlinline.model.network import MAX_ACTIVATION, Network


def to_mlir(network: Network) -> str:
    return assets.render(
        "policy.mlir.jinja", network=network, features=len(FEATURES), limit=MAX_ACTIVATION
    )


def outputs(network: Network, features: NDArray[np.int64]) -> NDArray[np.int64]:
    """The decision and the checksum for each row."""
    blocks = np.array_split(features, len(features) // 8192 + 1)
    checksums = np.concatenate([_checksums(network, block) for block in blocks])
    return np.stack([network.decide(features), checksums], axis=1)


def _checksums(network: Network, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    values = rows[:, network.input_feature] > network.input_threshold
    total = np.zeros(len(rows), np.int64)
    for layer in network.layers:
        products = values.astype(np.float64) @ layer.weight.astype(np.float64)  # Exact.
        sums = products.astype(np.int64) + layer.bias
        total += sums.sum(axis=1)
        values = (sums >> layer.shift).clip(0, MAX_ACTIVATION)
    return total
