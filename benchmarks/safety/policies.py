"""The policies that the rules must hold against."""

import numpy as np

from mlinline import Policy
from mlinline.model.features import ALL_FEATURES
from mlinline.model.policy import Layer


def _linear(feature: str, weight: int, bias: int) -> Policy:
    layer = Layer(np.array([[weight]], np.int16), np.array([bias], np.int32), 0)
    number = np.array([ALL_FEATURES.index(feature)], np.int32)
    return Policy(number, np.zeros(1, np.int64), (layer,))


ALWAYS = _linear(ALL_FEATURES[0], 0, 1)
NEVER = _linear(ALL_FEATURES[0], 0, 0)
HEURISTIC = _linear("heuristic_inlines", 1, 0)


def on_trial(lto: str = "") -> dict[str, Policy]:
    return {
        "shipped": Policy.shipped(lto=lto),
        "shipped-plugin": Policy.shipped(plugin_features=True, lto=lto),
        "always": ALWAYS,
        "never": NEVER,
    }
