"""Judges whether a build is slower than its baseline, given the noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlinline.gate.candidate import Slowdown

_RESAMPLES = 2000


def _at_median(before: Any, after: Any) -> Any:
    """Runs that follow each other share the machine's load, which cancels in their ratio."""
    return np.median(after / before, axis=-1)


def _at_p95(before: Any, after: Any) -> Any:
    return np.percentile(after, 95, axis=-1) / np.percentile(before, 95, axis=-1)


def compare(
    workload: str, baseline: Sequence[float], ours: Sequence[float], limit_percent: float
) -> list[Slowdown]:
    """The slowdown at the median and at p95, each with a 95% interval from resampling the pairs."""
    pairs = np.array([baseline, ours])
    draws = np.random.default_rng(0).integers(len(ours), size=(_RESAMPLES, len(ours)))
    rows = []
    for name, ratio in (("median", _at_median), ("p95", _at_p95)):
        slowdown = float(100 * (ratio(*pairs) - 1))
        low, high = np.percentile(100 * (ratio(*pairs[:, draws]) - 1), [2.5, 97.5]).tolist()
        if low > limit_percent:
            verdict, words = "slower", "beyond"
        elif high <= limit_percent:
            verdict, words = "within", "within"
        else:
            verdict, words = "undecided", "noise leaves it undecided whether that is within"
        text = (
            f"{workload}: {slowdown:+.1f}% time at the {name} "
            f"({low:+.1f}% to {high:+.1f}%); {words} the limit of {limit_percent:g}%"
        )
        if verdict == "undecided":
            text += ". Raise --repeats, or use a quieter machine"
        interval = round(low, 2), round(high, 2)
        rows.append(Slowdown(workload, name, round(slowdown, 2), interval, verdict, text))
    return rows
