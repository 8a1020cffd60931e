"""A search's budget of time, and how much of it the next round would take."""

import math
import time
from dataclasses import dataclass

_PASSES_OF_A_SHORT_ROUND = 4
_PASSES_BESIDE_A_ROUND = 4
_MARGIN, _FIT_S = 1.5, 20


@dataclass
class Clock:
    """It plans in *passes*: one is the time that it takes to compile each module once.

    A round whose `passes` are None has no set length, and goes on to the deadline.
    """

    budget_s: float | None
    is_binding: bool  # While it is not, there is no deadline.
    pass_s: float = 0.0  # As the baseline took.
    round_pass_s: float = 0.0  # As the recent rounds took, with their fits.

    def __post_init__(self) -> None:
        self._began = time.monotonic()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    @property
    def deadline(self) -> float | None:
        if self.budget_s is None or not self.is_binding:
            return None
        return self._began + self.budget_s

    @property
    def left_s(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.monotonic()

    def resume(self, elapsed_s: float, pass_s: float, round_pass_s: float) -> None:
        self._began -= elapsed_s
        self.is_binding, self.pass_s, self.round_pass_s = True, pass_s, round_pass_s

    def holds_round(self, passes: float | None) -> bool:
        """Whether there is time for a round, and then for its measurement."""
        round_s = (passes or 0) * (self.round_pass_s or self.pass_s)
        return self.left_s >= (1.1 * round_s + 1.5 * self.pass_s if passes else 0)

    def count_round(self, passes: float | None, took_s: float) -> None:
        # The slowest of the recent ones: early rounds include compiling the fit.
        self.round_pass_s = max(took_s / (passes or 1), 0.9 * self.round_pass_s)

    def least_budget_s(self, passes: float | None) -> int:
        """That for the baseline, the start's measurement, one round and its measurement."""
        in_all = (passes or _PASSES_OF_A_SHORT_ROUND) + _PASSES_BESIDE_A_ROUND
        return math.ceil(_MARGIN * in_all * self.pass_s + _FIT_S)

    def better_budget_s(self, passes: float | None) -> int:
        """What to advise when this one has held no round."""
        return max(self.least_budget_s(passes), math.ceil(_MARGIN * (self.budget_s or 0)))
