"""Accounts for the inputs that give no module."""

from collections import Counter
from dataclasses import dataclass, field


class Skip(Exception):
    """An input that yields no module. `cause` is counted; `detail` is the first evidence."""

    def __init__(self, cause: str, detail: str = "") -> None:
        self.cause, self.detail = cause, detail


@dataclass
class Skipped:
    """How many inputs were skipped for each cause, and the first as an example."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, skip: Skip) -> None:
        self.counts[skip.cause] += 1
        self.examples.setdefault(skip.cause, f"{name}: {skip.detail}".removesuffix(": "))

    def lines(self) -> list[str]:
        return [
            f"Skipped {count}: {cause} ({self.examples[cause]})"
            for cause, count in self.counts.most_common()
        ]


def first_error(output: str) -> str:
    lines = output.strip().splitlines() or [""]
    return next((line for line in lines if "error" in line), lines[-1])
