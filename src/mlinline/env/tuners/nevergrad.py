"""Nevergrad's discrete (1+1) evolution, with a bit for each step."""

import nevergrad as ng
import numpy as np

from mlinline.env.tuners import Play


def search(play: Play, count: int, rng: np.random.Generator) -> None:
    bits = ng.p.Array(init=np.zeros(count))
    bits.random_state.seed(int(rng.integers(1 << 32)))
    optimiser = ng.optimizers.DiscreteOnePlusOne(bits)
    while True:
        candidate = optimiser.ask()
        reward = play(set(np.flatnonzero(candidate.value > 0).tolist()))
        optimiser.tell(candidate, -max(reward, -1e12))
