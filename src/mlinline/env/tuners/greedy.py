"""Flips one step at a time, keeps what gains, and stops when nothing does.

It goes from the last step to the first, since a flip changes which calls the later steps are.
"""

import numpy as np

from mlinline.env.tuners import Play


def search(play: Play, count: int, rng: np.random.Generator) -> None:
    kept: set[int] = set()
    best, before = play(kept), -np.inf
    while best > before:
        before = best
        for step in reversed(range(count)):
            if (reward := play(kept ^ {step})) > best:
                kept, best = kept ^ {step}, reward
