"""Judges whether a build is slower than its baseline, given the noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_RESAMPLES = 2000


def compare(
    workload: str, baseline: Sequence[float], ours: Sequence[float], limit_percent: float
) -> list[dict[str, Any]]:
    """The slowdown at the median and at p95, each with a 95% interval from resampling the pairs."""
    seconds = np.array([baseline, ours])
    draws = np.random.default_rng(0).integers(len(ours), size=(_RESAMPLES, len(ours)))
    rows = []
    for name, level in (("median", 50), ("p95", 95)):
        before, after = np.percentile(seconds, level, axis=1)
        old, new = np.percentile(seconds[:, draws], level, axis=2)
        low, high = np.percentile(100 * (new / old - 1), [2.5, 97.5])
        slowdown = 100 * (after / before - 1)
        verdict = (
            "slower" if low > limit_percent else "within" if high <= limit_percent else "undecided"
        )
        words = {
            "slower": "beyond",
            "within": "within",
            "undecided": "noise leaves it undecided whether that is within",
        }[verdict]
        rows.append(
            {
                "workload": workload,
                "statistic": name,
                "slowdown_percent": round(slowdown, 2),
                "interval": [round(low, 2), round(high, 2)],
                "verdict": verdict,
                "text": f"{workload}: {slowdown:+.1f}% time at the {name} "
                f"({low:+.1f}% to {high:+.1f}%); {words} the limit of {limit_percent:g}%",
            }
        )
    return rows
