"""What a search reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Estimate:
    baseline_bytes: int
    policy_bytes: int


@dataclass(frozen=True)
class Point:
    """One measurement of the learning curve."""

    round: int
    cpu_s: float
    estimate: Estimate
    held_out: Estimate


@dataclass(frozen=True)
class Summary:
    stage: str  # Of the flow: "train", "ppo" or "tune".
    compiler: str
    corpus_digest: str
    seed: int
    warmstart: str
    estimate: Estimate
    held_out: Estimate  # As of the last round, up to the best, that had not learned from them.
    policy: Path
    policy_digest: str
    rounds: int
    best_round: int
    curve: list[Point]
    set_aside: list[str]
    failures: list[str]
    cpu_s: float
    elapsed_s: float
    labels: int | None = None
    sites: int | None = None
    plan: str = "compile"
    notes: Sequence[str] = ()

    @property
    def warnings(self) -> list[str]:
        what, found = "tuning" if self.stage == "tune" else "training", [*self.notes]
        if not self.best_round:
            found.append(
                f"{what} did not beat its start in {self.rounds} rounds, "
                "so the policy is the one that it started from"
            )
        return found
