"""What every search shares: the clock, the passes over the corpus, and the best policy so far."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Protocol, TypeVar

from mlinline.corpus.store import Corpus
from mlinline.errors import MlinlineError
from mlinline.policy import Policy
from mlinline.progress import Progress
from mlinline.rollout import Atom, CompileError, Session
from mlinline.train.scoreboard import Score, Scoreboard
from mlinline.workers import OutOfTime, Workers


class _Compiled(Protocol):
    @property
    def atoms(self) -> list[Atom]: ...


_Order = TypeVar("_Order")
_Result = TypeVar("_Result", bound=_Compiled)


@dataclass(frozen=True)
class Job:
    """A search ends with its budget or its rounds. Time never changes what a round does."""

    corpus: Corpus
    out: Path  # Holds the best policy so far from the first measurement on.
    workers: Workers
    budget_s: float | None
    rounds: int | None
    seed: int
    progress: Progress


class Search:
    board: Scoreboard

    def __init__(self, job: Job, stage: str, start: Policy) -> None:
        self._job = job
        self._began, self._cpu_before_s = time.monotonic(), job.workers.cpu_s
        self._deadline = None if job.budget_s is None else self._began + job.budget_s
        self._provenance = {
            "stage": stage,
            "compiler": job.workers.compiler.banner,
            "corpus_digest": job.corpus.digest,
            "seed": job.seed,
            "warmstart": start.digest,
        }
        self._best: tuple[Score, int, Policy] | None = None
        self._curve: list[dict[str, Any]] = []
        self._pass_s = 0.0

    @contextlib.contextmanager
    def running(self, held_out: set[int]) -> Iterator[None]:
        """Compile the baseline, and end the block quietly if time runs out."""
        job = self._job
        with contextlib.suppress(OutOfTime):
            self.board = Scoreboard(job.corpus, job.workers, job.progress, held_out, self._deadline)
            self._pass_s = time.monotonic() - self._began
            yield
        if not self._best:
            raise MlinlineError(
                f"{job.budget_s:g} s is too short to measure a policy on these "
                f"{len(job.corpus.modules)} modules. Raise --budget or --jobs, or give --rounds."
            )

    def rounds(self, passes: float = 0) -> Iterator[int]:
        """Count from 1, while there is time for a round and then a measurement.

        Until one has been timed, a round is expected to take as long as `passes` baselines.
        With none, rounds go on to the deadline.
        """
        round_s = passes * self._pass_s
        for number in count(1):
            began = time.monotonic()
            spare_s = 1.1 * round_s + 1.5 * self._pass_s if passes else 0
            if self._deadline is not None and began + spare_s > self._deadline:
                return
            if self._job.rounds is not None and number > self._job.rounds:
                return
            yield number
            round_s = max(time.monotonic() - began, round_s if number > 1 else 0)

    def each(
        self,
        task: Callable[[Session, _Order], _Result],
        orders: Sequence[_Order | None],
        *,
        partly: bool = False,
    ) -> dict[int, _Result]:
        """Run `task` on each module that has an order, and put the objects on the board.

        When time runs out this ends the search, or with `partly` returns what is done.
        """
        given = {i: order for i in self.board.active if (order := orders[i]) is not None}

        def tick(done: int) -> None:
            where = f"Module {done} of {len(given)}"
            self._job.progress.status(f"{where}: {self._state()}")

        work = [(self.board.modules[i], order) for i, order in given.items()]
        try:
            results = dict(enumerate(self._job.workers.each(task, work, tick, self._deadline)))
        except OutOfTime as late:
            if not partly:
                raise
            results = late.done
        good = {}
        for position, number in enumerate(given):
            if isinstance(result := results.get(position), CompileError):
                self.board.fail(number, result)
            elif result:
                self.board.atoms[number] = result.atoms
                good[number] = result
        return good

    def record(self, policy: Policy, number: int) -> None:
        """Score the board's objects, which `policy` made after `number` rounds."""
        score = self.board.score()
        if not self._best or score.ratio < self._best[0].ratio:
            self._best = score, number, policy
            replace(policy, provenance=self._provenance | {"round": number}).save(self._job.out)
        self._curve.append({"round": number, "cpu_s": self.cpu_s, **_sizes(score)})
        before, after = score.held_out
        self._job.progress.note(
            f"Round {number}: {_percent(score.ratio)}"
            + (f", held-out modules {_percent(after / before)}" if before else "")
            + f"; {self._state()}"
        )

    @property
    def cpu_s(self) -> float:
        return round(self._job.workers.cpu_s - self._cpu_before_s, 1)

    def _state(self) -> str:
        before, after = self._best[0].total if self._best else (0, 0)
        left = f", {max(0, self._deadline - time.monotonic()):.0f} s left" if self._deadline else ""
        return f"about {before - after:,} bytes saved so far{left}"

    def summary(self) -> dict[str, Any]:
        assert self._best
        score, number, policy = self._best
        return {
            **self._provenance,
            **_sizes(score),
            "policy": str(self._job.out.absolute()),
            "policy_digest": policy.digest,
            "rounds": self._curve[-1]["round"],
            "best_round": number,
            "curve": self._curve,
            "set_aside": [self.board.modules[i].name for i in sorted(self.board.set_aside)],
            "cpu_s": self.cpu_s,
            "elapsed_s": round(time.monotonic() - self._began, 1),
        }


def _percent(ratio: float) -> str:
    return f"{abs(1 - ratio):.2%} {'larger' if ratio > 1 else 'smaller'}"


def _sizes(score: Score) -> dict[str, dict[str, int]]:
    return {
        name: {"baseline_bytes": before, "policy_bytes": after}
        for name, (before, after) in (("estimate", score.total), ("held_out", score.held_out))
    }
