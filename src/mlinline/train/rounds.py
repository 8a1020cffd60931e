"""The one loop of every search, with its best policy so far and its checkpoint."""

import abc
import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec

from mlinline.compile import CompileError, Session, pool
from mlinline.compile.pool import OutOfTime, Shard, WorkerPool
from mlinline.corpus import Corpus, Module, command, panel
from mlinline.linkmodel.atoms import Atom
from mlinline.model import Network, Objective, Place, Policy, shipped
from mlinline.support import MlinlineError, Progress, files
from mlinline.train import checkpoint
from mlinline.train.checkpoint import State
from mlinline.train.clock import Clock
from mlinline.train.scoreboard import Score, Scoreboard, hold_out
from mlinline.train.settings import MANY_CODE_BASES, Method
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
    start: Policy  # Its network for the corpus's objective is the one to train.
    out: Path  # Holds the best policy so far from the first measurement on.
    workers: WorkerPool
    budget_s: float | None
    rounds: int | None
    seed: int
    progress: Progress
    checkpoint: Path | None = None  # Default: beside `out`.
    may_overrun: bool = False  # The budget grows if it would hold no round.
    widen: Callable[[Network], Network] = lambda network: network  # Adds inputs to learn from.
    rounds_folder: Path | None = None  # Gets each measured round's network: see `round_file`.


def round_file(folder: Path, number: int) -> Path:
    return folder / f"{number}.safetensors"


def as_of_round(trained: Policy, objective: Objective, folder: Path, number: int) -> Policy:
    """A search's policy, with the network of this round in place of its best one."""
    network = Policy.load(round_file(folder, number)).network_for()
    networks = {**trained.networks, **objective.networks(network)}
    return replace(trained, networks=networks, provenance={**trained.provenance, "round": number})


class Learner(abc.ABC):
    """A method of search, which `run` calls round after round."""

    samples = True  # Whether a large corpus is measured on a panel of its modules.

    @abc.abstractmethod
    def state(self) -> State: ...

    @abc.abstractmethod
    def restore(self, state: State) -> None: ...

    @abc.abstractmethod
    def begin(self, search: "Search") -> None:
        """Record the start, as round 0."""

    @abc.abstractmethod
    def step(self, search: "Search", number: int) -> bool:
        """Do a round, or return False if the search is over."""

    @abc.abstractmethod
    def measure(self, search: "Search", number: int) -> None:
        """Record the policy as it stands after that round."""

    def holds_out(self, number: int) -> bool:
        """Whether some modules have given no labels up to this round."""
        return False

    def passes(self, search: "Search", number: int) -> float | None:
        """About how many baselines a round is worth. With None, rounds go on to the deadline."""
        return None

    def bare(self, search: "Search", start: Network, best: Network) -> Network:
        """A bare network, from the bare `start` and what this search has learned up to `best`."""
        return start

    def facts(self, job: Job) -> dict[str, Any]:
        """Its own fields of the summary."""
        return {}


def run(
    job: Job, learner_from: Callable[[Network], Learner], settings: Method, stage: str = "train"
) -> Summary:
    """Search until the job's time or rounds are spent. Raises MlinlineError if nothing compiles.

    `stage` names the command in the policy's provenance.
    """
    search = Search(job, learner_from, settings, stage)
    learner = search.learner
    with search.running() as afresh:
        if afresh:
            learner.begin(search)
        for number in search.rounds():
            if not learner.step(search, number):
                break
        if not search.is_measured:
            learner.measure(search, search.round)
            search.save()
    search.fit_bare_network()
    return replace(search.summary(), **learner.facts(job))


class Search:
    """One run of a learner: its clock, its workers, its best network so far and its checkpoint.

    `run` leads it through its life:

    1. `running` resumes from the checkpoint, or else compiles the baseline, and the learner begins.
    2. `rounds` saves the checkpoint, and yields the next number while the budget holds a round.
    3. In a round the learner hands tasks to the workers with `each` or `in_parts`, which put the
       objects on the `board`. Then `record` links them, and writes the policy if it is the best.
    4. `fit_bare_network` adds the row for LLVM's own slot, and `summary` reports.
    """

    def __init__(
        self, job: Job, learner_from: Callable[[Network], Learner], settings: Method, stage: str
    ) -> None:
        self.job, objective = job, job.corpus.objective
        self._settings = asdict(settings)
        wanted = job.widen(job.start.network_for(objective))
        self._provenance: dict[str, Any] = {
            "stage": stage,
            "compiler": job.workers.compiler.banner,
            "corpus_digest": job.corpus.digest,
            "seed": job.seed,
            "warmstart": wanted.digest,
        }
        path = job.checkpoint or checkpoint.path_for(job.out)
        self._checkpoint = checkpoint.Checkpoint(
            path, self._provenance | {"method": self._settings}
        )
        self._provenance["plan"] = objective.name
        self._start = job.widen(self._checkpoint.start(wanted, job.progress))
        self.learner = learner = learner_from(self._start)
        measured = panel.of(job.corpus, job.seed) if learner.samples else job.corpus
        self.is_sampled = measured is not job.corpus
        self.board = Scoreboard(
            measured, job.progress, hold_out(measured) if learner.holds_out(0) else set()
        )
        self.round = 0  # The last one finished.
        self.clock = Clock(job.budget_s, is_binding=not job.may_overrun)
        self._cpu_before_s = job.workers.cpu_s
        self._bare = {**shipped().networks, **job.start.networks, **objective.fixed}[Place.SLOT]
        seen = {command.architecture(each.arguments) for each in job.corpus.modules}
        self._architectures = tuple(sorted(seen.union(job.start.architectures) - {""}))
        self._best: tuple[Score, int, Network] | None = None
        self._curve: list[Point] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[bool]:
        """Resume, or compile the baseline and yield True. The block ends quietly with the time."""
        job, clock = self.job, self.clock
        try:
            with files.claimed(self._checkpoint.path):
                files.sweep(job.out)
                if saved := self._checkpoint.load(job.rounds, job.progress):
                    self._restore(saved)
                else:
                    if job.rounds_folder:
                        files.remove_folder(job.rounds_folder)
                    self.board.compile_baseline(job.workers, clock.deadline)
                    clock.pass_s = clock.elapsed_s
                yield not saved
        except OutOfTime as late:
            if self._best:
                return
            share_done = max(1, len(late.done)) / len(self.board.modules)
            clock.pass_s = clock.pass_s or clock.elapsed_s / share_done
            needed_s = clock.least_budget_s(self.learner.passes(self, 1))
            raise MlinlineError(
                f"{job.budget_s:g} s is too short to measure a policy on these "
                f"{len(job.corpus.modules)} modules, and one round needs about "
                f"{needed_s} s. Raise --budget or --jobs, or give --rounds."
            ) from None

    def save(self) -> None:
        assert self._best
        (score, number, network), clock = self._best, self.clock
        state = {
            "start": self._start.tensors(),
            "round": self.round,
            "best": [astuple(score), number, network.tensors()],
            "curve": list(map(asdict, self._curve)),
            "seconds": [clock.elapsed_s, self.cpu_s, clock.pass_s, clock.round_pass_s],
            "board": self.board.state(),
            "learner": self.learner.state(),
        }
        self._checkpoint.save(state)

    def _restore(self, state: State) -> None:
        with checkpoint.FORMAT.reading(self._checkpoint.path, msgspec.ValidationError):
            self.round = int(state["round"])
            self._curve = msgspec.convert(state["curve"], list[Point])
            elapsed_s, cpu_s, pass_s, round_pass_s = map(float, state["seconds"])
            score, number, tensors = state["best"]
            self.board.restore(state["board"])
            self.learner.restore(state["learner"])
            self._best = Score(*score), int(number), Network.take(tensors)
        self.clock.resume(elapsed_s, pass_s, round_pass_s)
        self._cpu_before_s -= cpu_s
        self._write_best()
        self.job.progress.note(f"Resuming after round {self.round}: {self._state()}")

    def rounds(self) -> Iterator[int]:
        """Count on, while there is time for a round and then a measurement."""
        clock = self.clock
        while True:
            self.save()
            number = self.round + 1
            passes = self.learner.passes(self, number)
            if number == 1 and self.job.may_overrun and clock.budget_s:
                clock.budget_s = max(clock.budget_s, clock.least_budget_s(passes))
            elif not clock.holds_round(passes):
                return
            if self.job.rounds is not None and number > self.job.rounds:
                return
            before_s = clock.elapsed_s
            yield number
            self.round = number
            clock.count_round(passes, clock.elapsed_s - before_s)

    def has_time_for_shards(self, then_s: float) -> bool:
        """Whether a worker could prepare a merged module, try some flips and apply them."""
        return not self.board.is_merged or self.clock.left_s > 2 * self.clock.pass_s + then_s

    @property
    def best(self) -> Network:
        assert self._best
        return self._best[2]

    @property
    def rounds_without_gain(self) -> int:
        return self.round - (self._best[1] if self._best else 0)

    @property
    def is_measured(self) -> bool:
        """Whether the last round's policy has been recorded."""
        return bool(self._curve) and self._curve[-1].round == self.round

    def each(
        self, task: Callable[[Session, _Order], _Result], orders: Sequence[_Order | None]
    ) -> dict[int, _Result]:
        """Run `task` on each module that has an order, and put the objects on the board."""
        given = {i: [order] for i in self.board.active if (order := orders[i]) is not None}
        return {i: parts[0] for i, parts in self.in_parts(task, given).items()}

    def in_parts(
        self,
        task: Callable[[Session, _Order], _Result],
        orders: Mapping[int, Sequence[_Order]],
        *,
        partly: bool = False,
    ) -> dict[int, list[_Result]]:
        """The same, with a task for each of a module's orders. The first gives its object.

        When time runs out this ends the search, or with `partly` returns what is done.
        """
        given = [(i, order) for i in self.board.active for order in orders.get(i, ())]
        work = [(self.board.modules[i], order) for i, order in given]
        try:
            results = dict(enumerate(self.beyond(task, work)))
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
            self.board.atoms[number] = parts[0].atoms or self.board.atoms[number]
        return good

    def beyond(
        self, task: Callable[[Session, _Order], _Result], work: Sequence[tuple[Module, _Order]]
    ) -> list[_Result | CompileError]:
        """Run `task` on any modules of the corpus, and leave the board as it is."""

        def tick(done: int) -> None:
            self.job.progress.status(f"Task {done} of {len(work)}: {self._state()}")

        return pool.each(self.job.workers, task, work, tick, self.clock.deadline)

    def shards(self, number: int) -> list[Shard]:
        count = self.board.shards(number)
        return [Shard(each, count) for each in range(count)]

    def record(self, network: Network, number: int) -> None:
        """Score the board's objects, which `network` made after `number` rounds."""
        self.clock.is_binding = True  # From now on there is a policy to end with.
        score = self.board.score()
        if not self.learner.holds_out(number):
            score = replace(score, held_out=(0, 0))
        # A policy for a few code bases must not have lost on those that it has not learned from.
        # Of many it learns no quirks, and their mean tells more than the few that are held out.
        first = self._curve[0].held_out.policy_bytes if self._curve else math.inf
        is_of_few = 1 < len(self.job.corpus.code_bases) < MANY_CODE_BASES
        carries_over = not is_of_few or score.held_out[1] <= first
        if not self._best or (score.ratio < self._best[0].ratio and carries_over):
            self._best = score, number, network
        self._curve.append(
            Point(number, self.cpu_s, Estimate(*score.total), Estimate(*score.held_out))
        )
        self._write_best()
        if self.job.rounds_folder and carries_over:
            Policy.of(network).save(round_file(self.job.rounds_folder, number))
        before, after = score.held_out
        self.job.progress.note(
            f"Round {number}: an estimated {_percent(score.ratio)}"
            + (f", held out {_percent(after / before)}" if before else "")
            + f"; {self._state()}"
        )

    def fit_bare_network(self) -> None:
        """LLVM's own slot and the launcher are asked in compiles, and know fewer features."""
        assert self._best
        _, number, network = self._best
        if number and not network.is_bare and not self.job.corpus.objective.is_in_link:
            self.clock.is_binding = False
            self._bare = self.learner.bare(self, self._bare, network)
            self._write_best()

    def _best_policy(self) -> Policy:
        assert self._best
        _, number, network = self._best
        objective = self.job.corpus.objective
        networks = objective.networks(network)
        if not network.is_bare:
            networks[Place.SLOT] = self._bare
        # Without times, so that equal runs give equal files.
        curve = [
            [each.round, *astuple(each.estimate), *astuple(each.held_out)] for each in self._curve
        ]
        provenance = self._provenance | {
            "round": number,
            "curve": curve,
            "settings": self._settings,
        }
        return Policy(networks, objective.plan, self._architectures, provenance)

    def _write_best(self) -> None:
        self._best_policy().save(self.job.out)

    @property
    def cpu_s(self) -> float:
        return round(self.job.workers.cpu_s - self._cpu_before_s, 1)

    def _state(self) -> str:
        before, after = self._best[0].total if self._best else (0, 0)
        left = f", {max(0, self.clock.left_s):.0f} s left" if self.clock.deadline else ""
        return f"about {before - after:,} bytes saved so far{left}"

    def _notes(self) -> Iterator[str]:
        corpus = self.job.corpus
        yield from corpus.notes
        if self.is_sampled:
            measured = len(self.board.modules)
            yield f"the estimates are of {measured} of the {len(corpus.modules):,} modules"
        if corpus.objective.lto and not corpus.objective.is_in_link:
            yield (
                "the estimates are for a link without LTO. ThinLTO finds a part of that gain by "
                "itself, so go by the linked sizes of `run` or `evaluate`"
            )
        if (budget_s := self.clock.budget_s) and self.job.rounds != 0 and not self._curve[-1].round:
            needed_s = self.clock.better_budget_s(self.learner.passes(self, 1))
            yield f"{budget_s:g} s held no round of training. Give it about {needed_s} s"

    def summary(self) -> Summary:
        assert self._best
        score, number, _ = self._best
        unseen = [p.held_out for p in self._curve if p.round <= number and p.held_out.policy_bytes]
        return Summary(
            **self._provenance,
            notes=list(self._notes()),
            estimate=Estimate(*score.total),
            held_out=unseen[-1] if unseen else Estimate(0, 0),
            policy=self.job.out.absolute(),
            policy_digest=self._best_policy().digest,
            rounds=self._curve[-1].round,
            best_round=number,
            curve=self._curve,
            set_aside=[self.board.modules[i].name for i in sorted(self.board.set_aside)],
            failures=[why for _, why in sorted(self.board.set_aside.items())],
            cpu_s=self.cpu_s,
            elapsed_s=round(self.clock.elapsed_s, 1),
        )


def _percent(ratio: float) -> str:
    return f"{abs(1 - ratio):.2%} {'larger' if ratio > 1 else 'smaller'}"
