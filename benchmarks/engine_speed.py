#!/usr/bin/env python3
"""Times `./recipes.py test run` under recipe_lite and under LUCI's engine, both warm.

Needs cipd and vpython3 on PATH. Exits with 1 unless recipe_lite is at least 3 times as fast.
"""

import argparse
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

RECIPES_PY = Path(__file__).resolve().parents[1] / "recipes.py"
TARGET = 3.0


def measure(flags: list[str]) -> tuple[float, float, int]:
    """Returns the seconds on the clock, the seconds of CPU, and the number of tests."""

    def cpu_s() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    argv = [sys.executable, str(RECIPES_PY), *flags, "test", "run"]
    env = os.environ | {"MLINLINE_ENGINE": "lite"}  # -O overrides this.
    started, cpu_before = time.monotonic(), cpu_s()
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    wall_s = time.monotonic() - started
    count = re.search(r"Ran (\d+) tests|(\d+) passed", done.stdout)
    if done.returncode or not count:
        sys.exit(f"{' '.join(argv)} failed:\n{done.stdout}{done.stderr}")
    return wall_s, cpu_s() - cpu_before, int(count[1] or count[2])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path, help="a checkout of luci/recipes-py")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    engines = {"recipe_lite": [], "LUCI": ["-O", f"recipe_engine={args.engine}"]}
    # The engines take turns, so that a busy spell slows both. The first round only warms up.
    rounds = [[measure(flags) for flags in engines.values()] for _ in range(args.runs + 1)][1:]
    if len({tests for both in rounds for _, _, tests in both}) != 1:
        sys.exit("the engines did not run the same number of tests")
    medians = []
    for name, runs in zip(engines, zip(*rounds, strict=True), strict=True):
        wall_s, cpu_s, tests = zip(*runs, strict=True)
        medians.append(statistics.median(wall_s))
        print(
            f"{name:12} {tests[0]} tests  {medians[-1]:.2f} s ({min(wall_s):.2f} to "
            f"{max(wall_s):.2f})  {statistics.median(cpu_s):.2f} s of CPU"
        )
    ratio = medians[1] / medians[0]
    print(f"recipe_lite is {ratio:.1f} times as fast on {os.cpu_count()} cores; target {TARGET}")
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
