"""Searches of one benchmark through the environment.

A tuner is a module with `search(play, count, rng)`. It proposes sets of steps at which to
contradict the heuristic, until `play` ends it with an exception.
"""

import contextlib
import importlib
import time
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlinline.support import MlinlineError

if TYPE_CHECKING:
    from mlinline.env import InlineEnv, State

Play = Callable[[Container[int]], float]
"""Plays an episode, and returns its total reward."""


class _OutOfTime(Exception):
    pass


@dataclass
class Best:
    state: "State"
    reward: float
    info: dict[str, Any]
    episodes: int


def run(
    tuner: str,
    env: "InlineEnv",
    benchmark: str,
    budget_s: float,
    seed: int,
    keep: Callable[[Best], None],
) -> Best:
    """Return the best episode, of which the heuristic's own is the first. `keep` hears of each."""
    search = importlib.import_module(f"{__name__}.{tuner}").search
    deadline = time.monotonic() + budget_s
    best: list[Best] = []

    def play(flipped: Container[int]) -> float:
        if best and time.monotonic() > deadline:
            raise _OutOfTime
        info = env.reset(options={"benchmark": benchmark})[1]
        total, step = 0.0, 0
        while "heuristic" in info:
            _, reward, _, _, info = env.step(info["heuristic"] ^ (step in flipped))
            total, step = total + reward, step + 1
        if "reason" in info:
            if not best:
                raise MlinlineError(info["reason"])
            total = -np.inf
        if not best or total > best[0].reward:
            best[:] = [Best(env.state, total, info, best[0].episodes if best else 0)]
            keep(best[0])
        best[0].episodes += 1
        return total

    with contextlib.suppress(_OutOfTime):
        play(())
        search(play, len(best[0].state.actions), np.random.default_rng(seed))
    return best[0]
