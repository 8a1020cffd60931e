"""The gate's result. The report, the exit code and the recipe's summary are views of it."""

from dataclasses import dataclass, field
from typing import Literal

from mlinline.inlining.risks import Risk
from mlinline.support import plain


def gain_percent(baseline_bytes: float, policy_bytes: float) -> float:
    return round(100 * (1 - policy_bytes / baseline_bytes), 2) if baseline_bytes else 0.0


@dataclass(frozen=True)
class Size:
    name: str
    baseline_bytes: int
    policy_bytes: int
    binary: str | None = None  # Of a section or a function: what it is a part of.
    is_code: bool | None = None  # Of a section.


@dataclass(frozen=True)
class Split:
    """The bytes saved, divided in two ways."""

    by_other_flags: int  # What the printed flags give when the heuristic still decides.
    by_policy: int
    in_code: int
    in_tables: int  # Unwind and exception tables, symbols, relocations and constants.


@dataclass(frozen=True)
class Memory:
    """What a program takes on a device, without and with the policy."""

    binary: str
    baseline_flash_bytes: int  # Code, constants and the first values of variables.
    policy_flash_bytes: int
    baseline_ram_bytes: int  # Variables.
    policy_ram_bytes: int


@dataclass(frozen=True)
class Sites:
    """How many of a tuned policy's fixed call sites the code still has."""

    total: int
    matched: int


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
    warnings: list[str] = field(default_factory=list)
    memory: list[Memory] | None = None
    stack_frames: list[Size] | None = None  # Those that grew, the most first.
    max_stack_growth_bytes: int | None = None
    sites: Sites | None = None
    calls_at_risk: list[Risk] | None = None  # Where the policy runs without the safety rules.
    stage: str | None = None  # The name of the policy's plan.
    other_flags_bytes: int | None = None  # The total in that plan, where the heuristic decides.
    package_bytes: int | None = None  # The total in an unmodified LLVM that embeds the policy.
    decisions: int | None = None
    policy_digest: str | None = None
    compiler: str | None = None  # The build's own, which made both sides.
    training_compiler: str | None = None  # If that is another.
    launcher: str | None = None  # What goes before the compiler, where it can have no plugin.
    lld_flags: str | None = None  # If a link does not find lld through Clang: for lld itself,
    other_driver_flags: str | None = None  # and for a driver such as g++.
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
    def split(self) -> Split | None:
        if self.sections is None:
            return None
        before, after = self.totals
        between = before if self.other_flags_bytes is None else self.other_flags_bytes
        code = sum(row.baseline_bytes - row.policy_bytes for row in self.sections if row.is_code)
        return Split(before - between, between - after, code, before - after - code)

    @property
    def failures(self) -> list[str]:
        found = [
            f"{row.name} grew from {row.baseline_bytes:,} to {row.policy_bytes:,} bytes"
            for row in self.binaries
            if row.policy_bytes > row.baseline_bytes
        ]
        if not found and (gain := gain_percent(*self.totals)) < self.min_gain_percent:
            found.append(f"the gain of {gain}% is below the pass mark, {self.min_gain_percent:g}%")
        grown = {row.name for row in self.binaries if row.policy_bytes > row.baseline_bytes}
        found += [
            f"{row.binary} needs more flash: {row.policy_flash_bytes:,} bytes, "
            f"not {row.baseline_flash_bytes:,}"
            for row in self.memory or ()
            if row.policy_flash_bytes > row.baseline_flash_bytes and row.binary not in grown
        ]
        found += [
            f"the stack frame of {row.name} in {row.binary} grew from {row.baseline_bytes:,} to "
            f"{row.policy_bytes:,} bytes, by more than {limit:,}"
            for row in self.stack_frames or ()
            if (limit := self.max_stack_growth_bytes) is not None
            and row.policy_bytes - row.baseline_bytes > limit
        ]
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
            **({"split": self.split} if self.split else {}),
            **{
                key: value
                for key, value in plain(self).items()
                if key not in ("faults", "other_flags_bytes")
            },
        }
