"""A column of the verdict's table: one way to build the programs, and what was measured of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mlinline.inlining.risks import Risk

BASELINE = "baseline"  # The user's build as it is.
NO_MODEL = "no model"  # All that comes with a policy, but with LLVM's heuristic deciding.
START = "start"  # The policy that training began from.
IN_USE = "in use"  # What a new candidate would replace.
SHIPPED = "shipped"  # What needs no training.
NEW = "new"


@dataclass(frozen=True)
class Cell:
    """One program of one candidate."""

    bytes: int
    flash_bytes: int = 0  # Code, constants and the first values of variables. 0 if unknown.
    ram_bytes: int = 0  # Variables.
    parts: Mapping[str, int] | None = None  # If the row is a sum, such as an architecture's.


@dataclass(frozen=True)
class Size:
    name: str
    baseline_bytes: int
    policy_bytes: int
    binary: str | None = None  # Of a section or a function: what it is a part of.
    is_code: bool | None = None  # Of a section.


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
class Facts:
    """What a report tells of a candidate, under these names. No rule reads it."""

    flags: str = ""
    compile_flags: str | None = None  # The same apart, as in `printed.Printed`.
    link_flags: str | None = None
    stage: str | None = None  # The name of the policy's plan.
    policy_digest: str | None = None
    sites: Sites | None = None
    calls_at_risk: list[Risk] | None = None  # Where the policy runs without the safety rules.
    compiler: str | None = None  # The build's own, which made both sides.
    training_compiler: str | None = None  # If that is another.
    launcher: str | None = None  # What goes before the compiler, where it can have no plugin.
    lld_flags: str | None = None  # If a link does not find lld through Clang: for lld itself,
    other_driver_flags: str | None = None  # and for a driver such as g++.
    sections: list[Size] | None = None
    functions: list[Size] | None = None
    variants: list[Variant] | None = None
    supplemented: list[str] | None = None


@dataclass(frozen=True)
class Candidate:
    name: str
    programs: Mapping[str, Cell] = field(default_factory=dict)
    error: str = ""  # Why it does not build. It then has no programs.
    competes: bool = True  # If not, it is there only for others to be compared with.
    unaided: str = ""  # If it has a model: the candidate that is the same without one.
    decisions: int | None = None  # That its policy took, if they were counted.
    needs_lto: str = ""  # The value of -flto= without which that policy takes none.
    check: Literal["passed", "failed", "none"] = "none"
    check_said: str = ""
    grown_frames: Sequence[Size] | None = None  # The most first.
    speed: Sequence[Slowdown] | None = None
    as_package: Mapping[str, "Candidate"] = field(default_factory=dict)  # By where it then runs.
    faults: Sequence[str] = ()  # What was found wrong with it, where no figure shows that.
    facts: Facts = Facts()

    @property
    def bytes(self) -> int:
        return sum(cell.bytes for cell in self.programs.values())

    @property
    def total(self) -> Cell:
        return Cell(self.bytes, sum(cell.flash_bytes for cell in self.programs.values()))
