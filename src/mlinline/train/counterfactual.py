"""Counterfactual training: label flips around the network, fit to the labels, and repeat."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlinline.compile import CompileError
from mlinline.corpus import panel
from mlinline.inlining import labels
from mlinline.model import FEATURES, SCORE_UNIT, Network
from mlinline.train import rounds, trace
from mlinline.train.checkpoint import State
from mlinline.train.fitting import Examples, FloatNetwork
from mlinline.train.rounds import SHARDED_EFFORT, Job, Search
from mlinline.train.settings import Labelling
from mlinline.train.summary import Summary

_PART_MODULES = 24
_MAX_PARTS = 8
_USUAL_BYTES = 150_000


def _stakes(anchors: NDArray[np.void]) -> NDArray[np.float64]:
    """How much hangs on each anchor.

    Large callees with many users are slow to flip and so get few labels, and a network that
    drifts into inlining them loses more than all else gains.
    """
    cost, users = (
        anchors["features"][:, FEATURES.index(name)] for name in ("cost_estimate", "callee_users")
    )
    return 1 + 0.5 * (cost - 30).clip(0, 400) * (users - 1).clip(0, 4) * ~anchors["action"]


def _ratio_under(search: Search, network: Network) -> float:
    """Its estimate. Unlike a round's network, one that Clang fails on sets no module aside."""
    board = search.board
    work = [(board.modules[i], labels.Order(network)) for i in board.active]
    for number, found in zip(board.active, search.beyond(labels.explore, work), strict=True):
        if isinstance(found, CompileError):
            return math.inf
        board.atoms[number] = found.atoms
    return board.score().ratio


class Labeller(rounds.Learner):
    """The network, and all that flips have shown so far."""

    def __init__(self, start: Network, settings: Labelling) -> None:
        self._start, self._settings = start, settings
        self.model = FloatNetwork.of(start)
        self.anchors = self._found = np.empty(0, labels.LABEL)
        self.pool: list[int] = []  # The modules that give labels.
        self.tried: dict[int, Counter[int]] = defaultdict(Counter)
        self.count = 0
        self.rate = settings.rate
        self.parts = 1  # A large corpus is labelled a part at a time, so the network moves often.

    def state(self) -> State:
        return {
            "weights": self.model.weights,
            "anchors": self.anchors,
            "labels": self._found,
            "pool": self.pool,
            "tried": np.array(
                [(i, key, n) for i, keys in self.tried.items() for key, n in keys.items()],
                np.int32,
            ),
            "count": self.count,
            "rate": self.rate,
            "parts": self.parts,
        }

    def restore(self, state: State) -> None:
        self.model = self.model.holding(state["weights"])
        self.anchors, self._found = state["anchors"], state["labels"]
        self.pool, self.parts = state["pool"], state["parts"]
        self.count, self.rate = state["count"], state["rate"]
        for module, callee, times in state["tried"].tolist():
            self.tried[module][callee] = times

    def holds_out(self, number: int) -> bool:
        return True

    def add(
        self, results: Iterable[tuple[int, labels.Findings, float]], decay: float, job: Job
    ) -> None:
        """Each result has its module's number, and the bytes of its program that were tried."""
        self._found["bytes"] *= decay
        parts = [self._found]
        for number, findings, program_bytes in results:
            self.tried[number].update(findings.tried)
            self.count += len(findings.labels)
            found = findings.labels[findings.labels["bytes"] > 0]
            # A program counts by the share of its size that is saved, however large it is.
            weights = labels.weights(found, job.corpus.objective.is_whole_program)
            found["bytes"] = weights / max(1, program_bytes)
            parts.append(found)
        self._found = np.concatenate(parts)[-self._settings.max_labels :]

    def _examples(self, anchor_share: float, teacher: Network | None) -> Examples:
        """The labels and the anchors. With a teacher, an anchor has its answer and its doubt."""
        stakes = _stakes(self.anchors)
        odds = anchor_share / (1 - anchor_share) / max(1, stakes.sum())
        both = np.concatenate([self.anchors, self._found])
        both["bytes"][: len(stakes)] = stakes * odds * (self._found["bytes"].sum() or 1)
        chances = both["action"].astype(np.float64)
        if teacher:
            logits = teacher.scores(self.anchors["features"]) / SCORE_UNIT
            chances[: len(stakes)] = (1 + np.tanh(logits / 2)) / 2
        return Examples(both["features"], chances, both["bytes"])

    def bare(self, search: Search, start: Network, best: Network) -> Network:
        settings, model = self._settings, FloatNetwork.of(start)
        rng = np.random.default_rng(search.job.seed)
        examples, steps = self._examples(settings.bare_anchor_share, best), settings.most_steps
        fitted = model.fit(
            examples, steps, settings.rate, rng, settings.weight_decay, model.weights
        )
        if not fitted.is_finite:
            return start
        if search.job.corpus.is_general:
            return fitted.rounded()
        # For one code base, the fit can end worse than its start.
        return min(fitted.rounded(), start, key=partial(_ratio_under, search))

    def fit(self, number: int, job: Job) -> None:
        settings, teacher, home = self._settings, None, None
        if settings.keeps_start:
            teacher, home = self._start, FloatNetwork.of(self._start).weights
        examples = self._examples(settings.anchor_share_in(number), teacher)
        steps = min(
            max(self.count // settings.labels_per_step, settings.least_steps), settings.most_steps
        )
        rng = np.random.default_rng((job.seed, number))
        if settings.by_trees:
            from mlinline.train import forest  # Late: it takes a second to load.

            fitted = forest.taught(self.model, examples, rng)
        else:
            fitted = self.model.fit(examples, steps, self.rate, rng, settings.weight_decay, home)
        if fitted.is_finite:
            self.model = self.model.toward(fitted, settings.blend_in(number))
        else:
            self.rate /= 4
            job.progress.note(f"Round {number}'s loss was not finite. Going on without its fit.")

    def begin(self, search: Search) -> None:
        job, start, modules = search.job, self._start, len(search.board.modules)
        network = replace(start, sites={})
        order = labels.Order(network, anchors=self._settings.max_anchors // modules + 1)
        first = search.each(labels.explore, [order] * modules)
        if not any(len(found.anchors) for found in first.values()):
            raise trace.no_call_sites(job.corpus)
        search.record(network, 0)
        pool = set(range(modules)) - search.board.held_out
        if not any(len(first[i].anchors) for i in pool & first.keys()):
            pool = set(range(modules))  # Those held out have the only calls.
        self.anchors = np.concatenate([found.anchors for i, found in first.items() if i in pool])
        self.pool = np.random.default_rng(job.seed).permutation(sorted(pool)).tolist()
        if not self._settings.by_trees:  # Their fit takes too long to be done for each part.
            parts = _MAX_PARTS if search.is_sampled else len(pool) // _PART_MODULES
            self.parts = min(max(parts, 1), _MAX_PARTS)
        if start.sites:
            tuned = [start if i in pool else None for i in range(modules)]
            found, sizes = search.each(labels.from_sites, tuned), search.board.program_bytes
            self.add(((i, each, sizes[i]) for i, each in found.items()), 1, job)

    def _times(self, search: Search, number: int) -> float:
        """A module's effort against the usual. No program of many may take the others' time."""
        if search.job.corpus.is_general and search.board.is_merged:
            return min(1, (_USUAL_BYTES / search.board.program_bytes[number]) ** 0.5)
        return SHARDED_EFFORT if len(search.shards(number)) > 1 else 1

    def passes(self, search: Search, number: int) -> float:
        return (self._settings.effort_in(number) + 3) / self.parts

    def step(self, search: Search, number: int) -> bool:
        network, board, parts = self.model.rounded(), search.board, self.parts
        order = labels.Order(network, effort=self._settings.effort_in(number))
        # Once all parts have had their turn, the round's base run also measures the network.
        due = not search.is_measured and search.round % parts == 0
        orders = {i: [labels.Order(network)] for i in range(len(board.modules)) if due}
        part = (
            [] if search.is_sampled else np.array_split(self.pool, parts)[number % parts].tolist()
        )
        shares = board.shares() if part else []
        for i in part:
            shards, seed = search.shards(i), (search.job.seed, number, i)
            own = replace(order, shares=shares[i], seed=seed, tried=self.tried[i])
            own = replace(own, effort=own.effort * self._times(search, i))
            own = replace(own, in_pieces=(number + i) % self._settings.whole_every != 0)
            orders[i] = [replace(own, shard=shard) for shard in shards]
        done, sizes = search.in_parts(labels.explore, orders), board.program_bytes
        if due:
            search.record(network, search.round)
        found = [
            (i, findings, sizes[i] * min(1, self._times(search, i)))
            for i, of_shards in done.items()
            for findings in of_shards
        ]
        self.add(
            _drawn(search, order, parts, self._settings.whole_every)
            if search.is_sampled
            else found,
            self._settings.label_decay ** (1 / parts**0.5),
            search.job,
        )
        self.fit(number, search.job)
        return True

    def measure(self, search: Search, number: int) -> None:
        network = self.model.rounded()
        search.each(labels.explore, [labels.Order(network)] * len(search.board.modules))
        search.record(network, number)

    def facts(self, job: Job) -> dict[str, Any]:
        return {"labels": self.count}


def _drawn(
    search: Search, order: labels.Order, parts: int, whole_every: int
) -> Iterator[tuple[int, labels.Findings, int]]:
    """Label modules from all of a large corpus, an equal number from each code base."""
    job, board, number = search.job, search.board, search.round + 1
    rng = np.random.default_rng((job.seed, number))
    held = {board.modules[i] for i in board.held_out}
    names = [name for name in job.corpus.code_bases if name not in board.held_out_code_bases]
    groups = [
        [
            (name, each)
            for each in panel.shuffled(job.corpus.code_bases[name], rng)[:_PART_MODULES]
            if each not in held
        ]
        for name in panel.shuffled(names, rng)
    ]
    chosen = list(islice(panel.in_turns(groups), len(board.modules) // parts))
    shares, sizes = board.shares_of_a_newcomer(), board.code_base_bytes
    work = []
    for i, (name, module) in enumerate(chosen):
        own = replace(order, shares=shares[name], seed=(job.seed, number, i))
        work.append((module, replace(own, in_pieces=i % whole_every != 0)))
    for (name, _), found in zip(chosen, search.beyond(labels.explore, work), strict=True):
        if isinstance(found, CompileError):
            job.progress.note(f"No labels: {found}")
        else:  # It is seldom drawn twice, so its flips are not remembered.
            yield 0, replace(found, tried=[]), sizes[name]


def train(job: Job, settings: Labelling) -> Summary:
    """If the job's start is tuned, its sites are the first labels."""
    return rounds.run(job, lambda start: Labeller(start, settings), settings)
