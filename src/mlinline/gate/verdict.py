"""The gate's result. The report, the exit code and the recipe's summary are views of it."""

from dataclasses import dataclass, field
from typing import Literal

from mlinline.support import plain


def gain_percent(baseline_bytes: float, policy_bytes: float) -> float:
    return round(100 * (1 - policy_bytes / baseline_bytes), 2) if baseline_bytes else 0.0


@dataclass(frozen=True)
class Size:
    name: str
    baseline_bytes: int
    policy_bytes: int
    binary: str | None = None  # Of a section or a function: what it is a part of.


@dataclass(frozen=True)
class Slowdown:
    workload: str
    statistic: str
    slowdown_percent: float
    interval: tuple[float, float]
    verdict: str  # "slower", "within" or "undecided"
    text: str


@dataclass(frozen=True)
class Variant:
    name: str
    bytes: int
    median_s: float
    p95_s: float


@dataclass(frozen=True)
class Verdict:
    measure: Literal["linked", "estimate"]
    binaries: list[Size]
    min_gain_percent: float
    flags: str
    check: Literal["passed", "failed", "none"] = "none"
    faults: list[str] = field(default_factory=list)  # Failures that no figure here shows.
    warnings: list[str] | None = None
    decisions: int | None = None
    policy_digest: str | None = None
    compiler: str | None = None
    sections: list[Size] | None = None
    functions: list[Size] | None = None
    variants: list[Variant] | None = None
    speed: list[Slowdown] | None = None
    supplemented: list[str] | None = None

    @property
    def totals(self) -> tuple[int, int]:
        rows = self.binaries
        return sum(row.baseline_bytes for row in rows), sum(row.policy_bytes for row in rows)

    @property
    def failures(self) -> list[str]:
        found = [
            f"{row.name} grew from {row.baseline_bytes:,} to {row.policy_bytes:,} bytes"
            for row in self.binaries
            if row.policy_bytes > row.baseline_bytes
        ]
        if not found and (gain := gain_percent(*self.totals)) < self.min_gain_percent:
            found.append(f"the gain of {gain}% is below the pass mark, {self.min_gain_percent:g}%")
        slower = [row.text for row in self.speed or () if row.verdict == "slower"]
        return found + self.faults + slower

    @property
    def passed(self) -> bool:
        return not self.failures

    def as_json(self) -> dict[str, object]:
        before, after = self.totals
        return {
            "passed": self.passed,
            "failures": self.failures,
            "baseline_bytes": before,
            "policy_bytes": after,
            "gain_percent": gain_percent(before, after),
            **{key: value for key, value in plain(self).items() if key != "faults"},
        }
