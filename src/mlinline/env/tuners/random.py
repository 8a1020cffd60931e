"""Contradicts the heuristic at random steps: now at one, now at many."""

import numpy as np

from mlinline.env.tuners import Play


def search(play: Play, count: int, rng: np.random.Generator) -> None:
    while True:
        flips = round(count ** rng.random())
        play(set(rng.choice(count, flips, replace=False).tolist()))
