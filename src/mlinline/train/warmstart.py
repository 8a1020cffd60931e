"""Clones the default heuristic, as the policy that training starts from."""

from dataclasses import replace

import numpy as np

from mlinline.model import Policy
from mlinline.train.fitting import Examples, FloatNetwork
from mlinline.train.trace import Trace

_STEPS = 1500
_RATE = 3e-3


def clone(trace: Trace, seed: int) -> Policy:
    rng = np.random.default_rng(seed)
    examples = Examples(trace.features, trace.actions, np.ones(len(trace.actions)))
    model = FloatNetwork.random(trace.input_feature, trace.input_threshold, rng)
    policy = Policy.of(model.fit(examples, _STEPS, _RATE, rng).rounded())
    return replace(policy, provenance={"stage": "warmstart", "seed": seed})
