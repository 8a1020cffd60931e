"""What every search shares: the clock, the passes, the best policy so far and the checkpoint."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from mlinline.compile import CompileError, Session, pool
from mlinline.compile.pool import OutOfTime, Shard, WorkerPool
from mlinline.corpus import Corpus
from mlinline.linkmodel.atoms import Atom
from mlinline.model.policy import Policy, former_digest, from_tensors, tensors_of
from mlinline.support import MlinlineError, Progress, files
from mlinline.train import checkpoint
from mlinline.train.checkpoint import State
from mlinline.train.scoreboard import Score, Scoreboard
from mlinline.train.summary import Estimate, Point, Summary


class _Compiled(Protocol):
    @property
    def atoms(self) -> list[Atom]: ...


_Order = TypeVar("_Order")
_Result = TypeVar("_Result", bound=_Compiled)

# Every worker repeats a sharded module's base run, so its rounds are longer.
SHARDED_EFFORT = 2


@dataclass(frozen=True)
class Job:
    """A search ends with its budget or its rounds. Time can only cut the last round short."""

    corpus: Corpus
    out: Path  # Holds the best policy so far from the first measurement on.
    workers: WorkerPool
    budget_s: float | None
    rounds: int | None
    seed: int
    progress: Progress
    checkpoint: Path | None = None  # Default: beside `out`.


class Learner(Protocol):
    """The part of a search's state that is its algorithm's own."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Search:
    def __init__(
        self, job: Job, stage: str, start: Policy, learner: Learner, held_out: set[int]
    ) -> None:
        self._job, self._learner = job, learner
        self.board = Scoreboard(job.corpus, job.progress, held_out)
        self.round = 0  # The last one finished.
        self._began, self._cpu_before_s = time.monotonic(), job.workers.cpu_s
        self._provenance: dict[str, Any] = {
            "stage": stage,
            "compiler": job.workers.compiler.banner,
            "corpus_digest": job.corpus.digest,
            "seed": job.seed,
            "warmstart": start.digest,
        }
        path = job.checkpoint or checkpoint.path_for(job.out)
        former: dict[str, object] = {"warmstart": former_digest(start)}
        self._checkpoint = checkpoint.Checkpoint(path, dict(self._provenance), former)
        self._provenance["plan"] = job.corpus.plan.name
        self._best: tuple[Score, int, Policy] | None = None
        self._curve: list[Point] = []
        self._pass_s = self._round_pass_s = 0.0

    @property
    def _deadline(self) -> float | None:
        return None if self._job.budget_s is None else self._began + self._job.budget_s

    @contextlib.contextmanager
    def running(self) -> Iterator[bool]:
        """Resume, or compile the baseline and yield True. The block ends quietly with the time."""
        job = self._job
        with files.claimed(self._checkpoint.path), contextlib.suppress(OutOfTime):
            files.sweep(job.out)
            saved = self._checkpoint.load(job.rounds, job.progress)
            if saved and saved["format"] == 1 and job.corpus.plan.passes:
                # Its sizes are from a link that ran those passes in the place of lld's.
                with checkpoint.FORMAT.reading(self._checkpoint.path):
                    self._learner.restore(saved["learner"])
                job.progress.note(f"Resuming after round {saved['round']}, and measuring anew")
                saved = None
            if saved:
                self._restore(saved)
            else:
                self.board.compile_baseline(job.workers, self._deadline)
                self._pass_s = time.monotonic() - self._began
            yield not saved
        if not self._best:
            raise MlinlineError(
                f"{job.budget_s:g} s is too short to measure a policy on these "
                f"{len(job.corpus.modules)} modules. Raise --budget or --jobs, or give --rounds."
            )

    def save(self) -> None:
        assert self._best
        score, number, policy = self._best
        state = {
            "round": self.round,
            "best": [astuple(score), number, tensors_of(policy)],
            "curve": list(map(asdict, self._curve)),
            "seconds": [
                time.monotonic() - self._began,
                self.cpu_s,
                self._pass_s,
                self._round_pass_s,
            ],
            "board": self.board.state(),
            "learner": self._learner.state(),
        }
        self._checkpoint.save(state)

    def _restore(self, state: State) -> None:
        with checkpoint.FORMAT.reading(self._checkpoint.path):
            self.round, self._curve = int(state["round"]), list(map(_point, state["curve"]))
            elapsed_s, cpu_s, self._pass_s, self._round_pass_s = map(float, state["seconds"])
            score, number, policy = state["best"]
            self.board.restore(state["board"])
            self._learner.restore(state["learner"])
            self._best = Score(*score), int(number), self._job.corpus.planned(from_tensors(policy))
        self._began -= elapsed_s
        self._cpu_before_s -= cpu_s
        self._write_best()
        self._job.progress.note(f"Resuming after round {self.round}: {self._state()}")

    def rounds(self, passes: Callable[[int], float] | None = None) -> Iterator[int]:
        """Count on, while there is time for a round and then a measurement.

        `passes` says about how many baselines a round is worth, and rounds that have been timed
        say how long that takes. Without it, rounds go on to the deadline.
        """
        while True:
            self.save()
            began, number = time.monotonic(), self.round + 1
            worth = passes(number) if passes else 1
            round_s = worth * (self._round_pass_s or self._pass_s)
            spare_s = 1.1 * round_s + 1.5 * self._pass_s if passes else 0
            if self._deadline is not None and began + spare_s > self._deadline:
                return
            if self._job.rounds is not None and number > self._job.rounds:
                return
            yield number
            self.round = number
            # The slowest of the recent ones: early rounds include compiling the fit.
            self._round_pass_s = max((time.monotonic() - began) / worth, 0.9 * self._round_pass_s)

    @property
    def left_s(self) -> float:
        return math.inf if self._deadline is None else self._deadline - time.monotonic()

    @property
    def pass_s(self) -> float:
        """About how long it takes to compile each module once."""
        return self._pass_s

    def has_time_for_shards(self, then_s: float = 0) -> bool:
        """Whether a worker could prepare a merged module, try some flips and apply them."""
        return not self.board.is_merged or self.left_s > 4 * self._pass_s + then_s

    @property
    def rounds_without_gain(self) -> int:
        return self.round - (self._best[1] if self._best else 0)

    @property
    def is_measured(self) -> bool:
        """Whether the last round's policy has been recorded."""
        return bool(self._curve) and self._curve[-1].round == self.round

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
        given = {i: [order] for i in self.board.active if (order := orders[i]) is not None}
        return {i: parts[0] for i, parts in self.in_parts(task, given, partly=partly).items()}

    def in_parts(
        self,
        task: Callable[[Session, _Order], _Result],
        orders: Mapping[int, Sequence[_Order]],
        *,
        partly: bool = False,
    ) -> dict[int, list[_Result]]:
        """The same, with a task for each of a module's orders. The first gives its object."""
        given = [(i, order) for i in self.board.active for order in orders.get(i, ())]

        def tick(done: int) -> None:
            self._job.progress.status(f"Task {done} of {len(given)}: {self._state()}")

        work = [(self.board.modules[i], order) for i, order in given]
        try:
            results = dict(
                enumerate(pool.each(self._job.workers, task, work, tick, self._deadline))
            )
        except OutOfTime as late:
            if not partly:
                raise
            results = late.done
        good: dict[int, list[_Result]] = {}
        for position, (number, _) in enumerate(given):
            if number in self.board.set_aside:
                continue
            if isinstance(result := results.get(position), CompileError):
                self.board.fail(number, result)
            elif result:
                good.setdefault(number, []).append(result)
        good = {
            number: parts for number, parts in good.items() if len(parts) == len(orders[number])
        }
        for number, parts in good.items():
            self.board.atoms[number] = parts[0].atoms
        return good

    def shards(self, number: int) -> list[Shard]:
        count = self.board.shards(number)
        return [Shard(each, count) for each in range(count)]

    def record(self, policy: Policy, number: int) -> None:
        """Score the board's objects, which `policy` made after `number` rounds."""
        score = self.board.score()
        if not self._best or score.ratio < self._best[0].ratio:
            self._best = score, number, self._job.corpus.planned(policy)
        self._curve.append(
            Point(number, self.cpu_s, Estimate(*score.total), Estimate(*score.held_out))
        )
        self._write_best()
        before, after = score.held_out
        self._job.progress.note(
            f"Round {number}: {_percent(score.ratio)}"
            + (f", held-out modules {_percent(after / before)}" if before else "")
            + f"; {self._state()}"
        )

    def _write_best(self) -> None:
        assert self._best
        _, number, policy = self._best
        # Without times, so that equal runs give equal files.
        curve = [
            [each.round, *astuple(each.estimate), *astuple(each.held_out)] for each in self._curve
        ]
        provenance = self._provenance | {"round": number, "curve": curve}
        replace(policy, provenance=provenance).save(self._job.out)

    @property
    def cpu_s(self) -> float:
        return round(self._job.workers.cpu_s - self._cpu_before_s, 1)

    def _state(self) -> str:
        before, after = self._best[0].total if self._best else (0, 0)
        left = f", {max(0, self._deadline - time.monotonic()):.0f} s left" if self._deadline else ""
        return f"about {before - after:,} bytes saved so far{left}"

    def summary(self) -> Summary:
        assert self._best
        score, number, policy = self._best
        return Summary(
            **self._provenance,
            notes=self._job.corpus.notes,
            estimate=Estimate(*score.total),
            held_out=Estimate(*score.held_out),
            policy=self._job.out.absolute(),
            policy_digest=policy.digest,
            rounds=self._curve[-1].round,
            best_round=number,
            curve=self._curve,
            set_aside=[self.board.modules[i].name for i in sorted(self.board.set_aside)],
            failures=[why for _, why in sorted(self.board.set_aside.items())],
            cpu_s=self.cpu_s,
            elapsed_s=round(time.monotonic() - self._began, 1),
        )


def _percent(ratio: float) -> str:
    return f"{abs(1 - ratio):.2%} {'larger' if ratio > 1 else 'smaller'}"


def _point(stored: State) -> Point:
    sizes = (Estimate(**stored[name]) for name in ("estimate", "held_out"))
    return Point(stored["round"], stored["cpu_s"], *sizes)
