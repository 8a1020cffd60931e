"""Measures the environment's latency on a corpus, and checks its heuristic against -Oz.

tools/run.sh benchmarks/environment.py CORPUS
"""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from mlinline import MlinlineError

SECONDS: dict[str, list[float]] = defaultdict(list)


@contextlib.contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    SECONDS[name].append(time.perf_counter() - began)


def play(env: Any, benchmark: str) -> bool:
    """Whether the heuristic's actions give the size of -Oz."""
    for name in ("First reset of a module", *["Warm reset"] * 10):
        with timed(name):
            info = env.reset(options={"benchmark": benchmark})[1]
    while "heuristic" in info:
        with timed("Step"):
            info = env.step(info["heuristic"])[4]
    SECONDS["Last step, with code generation"].append(SECONDS["Step"].pop())
    return bool(info["cost"] == info["oz_cost"])


def main(corpus: str) -> None:
    def make(**options: Any) -> Any:
        return gymnasium.make("mlinline:Inline-v0", corpus=corpus, reward="object", **options)

    exact = []
    with make() as env:
        for benchmark in env.unwrapped.benchmarks:
            with contextlib.suppress(MlinlineError):  # It has no calls.
                exact.append(play(env, benchmark))
                playable = benchmark
    for observation in ("vector", "named"):
        for _ in range(10):
            with timed("Start-up"):
                env = make(observation=observation)
        env.reset(options={"benchmark": playable})
        for _ in range(10_000):
            with timed(f"Observation, {observation}"):
                env.unwrapped._observation()
        env.close()
    print("| | Samples | Median, ms | p99, ms |\n|---|--:|--:|--:|")
    for name, seconds in SECONDS.items():
        median, p99 = 1000 * np.percentile(seconds, [50, 99])
        print(f"| {name} | {len(seconds):,} | {median:.3g} | {p99:.3g} |")
    print(f"The heuristic's actions give the size of -Oz for {sum(exact)} of {len(exact)} modules")


if __name__ == "__main__":
    main(sys.argv[1])
