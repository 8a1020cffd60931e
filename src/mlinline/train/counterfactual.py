"""Counterfactual training: label flips around the policy, fit to the labels, and repeat."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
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
from mlinline.train.method import Method, for_start
from mlinline.train.rounds import SHARDED_EFFORT, Job, Search
from mlinline.train.summary import Summary

_PART_MODULES = 24
_MAX_PARTS = 8
_USUAL_BYTES = 150_000
_WHOLE_EVERY = 4  # Visits to a module. Only whole functions show what their size costs.
_DECAY = 0.9  # Of a label's weight, as the policy that it was measured on recedes.
_MAX_ANCHORS = 100_000
_MAX_LABELS = 400_000  # The oldest go first. They have little weight left.
_LABELS_PER_STEP = 16
_MAX_STEPS = 3000
_RATE = 3e-3
_WEIGHT_DECAY = 1.0
_BARE_ANCHOR_SHARE = 0.5


def _stakes(anchors: NDArray[np.void]) -> NDArray[np.float64]:
    """How much hangs on each anchor.

    Large callees with many users are slow to flip and so get few labels, and a network that
    drifts into inlining them loses more than all else gains.
    """
    cost, users = (
        anchors["features"][:, FEATURES.index(name)] for name in ("cost_estimate", "callee_users")
    )
    return 1 + 0.5 * (cost - 30).clip(0, 400) * (users - 1).clip(0, 4) * ~anchors["action"]


class Labeller(rounds.Learner):
    """The network, and all that flips have shown so far."""

    holds_out = True

    def __init__(self, start: Network, method: Method, is_whole_program: bool) -> None:
        self._start, self._method, self._is_whole_program = start, method, is_whole_program
        self.network = FloatNetwork.of(start)
        self.anchors = self._found = np.empty(0, labels.LABEL)
        self.pool: list[int] = []  # The modules that give labels.
        self.tried: dict[int, Counter[int]] = defaultdict(Counter)
        self.count = 0
        self.rate = _RATE

    def state(self) -> State:
        return {
            "weights": self.network.weights,
            "anchors": self.anchors,
            "labels": self._found,
            "pool": self.pool,
            "tried": np.array(
                [(i, key, n) for i, keys in self.tried.items() for key, n in keys.items()],
                np.int32,
            ),
            "count": self.count,
            "rate": self.rate,
        }

    def restore(self, state: State) -> None:
        self.network = self.network.holding(state["weights"])
        self.anchors, self._found = state["anchors"], state["labels"]
        self.pool, self.count, self.rate = state["pool"], state["count"], state["rate"]
        for module, callee, times in state["tried"].tolist():
            self.tried[module][callee] = times

    def add(self, results: Iterable[tuple[int, labels.Findings, float]], decay: float) -> None:
        """Each result has its module's number, and the bytes of its program that were tried."""
        self._found["bytes"] *= decay
        parts = [self._found]
        for number, findings, program_bytes in results:
            self.tried[number].update(findings.tried)
            self.count += len(findings.labels)
            found = findings.labels[findings.labels["bytes"] > 0]
            # A program counts by the share of its size that is saved, however large it is.
            found["bytes"] = labels.weights(found, self._is_whole_program) / max(1, program_bytes)
            parts.append(found)
        self._found = np.concatenate(parts)[-_MAX_LABELS:]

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

    def bare(self, start: Network, best: Network, job: Job) -> Network:
        examples, network = self._examples(_BARE_ANCHOR_SHARE, best), FloatNetwork.of(start)
        rng = np.random.default_rng(job.seed)
        fitted = network.fit(examples, _MAX_STEPS, _RATE, rng, _WEIGHT_DECAY, network.weights)
        return fitted.rounded() if fitted.is_finite else start

    def fit(self, number: int, job: Job) -> None:
        method, teacher, home = self._method, None, None
        if method.keeps_start:
            teacher, home = self._start, FloatNetwork.of(self._start).weights
        examples = self._examples(method.anchor_share_in(number), teacher)
        steps = int(np.clip(self.count // _LABELS_PER_STEP, method.least_steps, _MAX_STEPS))
        rng = np.random.default_rng((job.seed, number))
        if method.by_trees:
            from mlinline.train import forest  # Late: it takes a second to load.

            fitted = forest.taught(self.network, examples, rng)
        else:
            fitted = self.network.fit(examples, steps, self.rate, rng, _WEIGHT_DECAY, home)
        if fitted.is_finite:
            self.network = self.network.toward(fitted, method.blend_in(number))
        else:
            self.rate /= 4
            job.progress.note(f"Round {number}'s loss was not finite. Going on without its fit.")

    def begin(self, search: Search) -> None:
        job, start, modules = search.job, self._start, len(search.board.modules)
        policy = replace(start, sites={})
        order = labels.Order(policy, anchors=_MAX_ANCHORS // modules + 1)
        first = search.each(labels.explore, [order] * modules)
        if not any(len(found.anchors) for found in first.values()):
            raise trace.no_call_sites(job.corpus)
        search.record(policy, 0)
        pool = set(range(modules)) - search.board.held_out
        if not any(len(first[i].anchors) for i in pool & first.keys()):
            pool = set(range(modules))  # Those held out have the only calls.
        self.anchors = np.concatenate([found.anchors for i, found in first.items() if i in pool])
        self.pool = np.random.default_rng(job.seed).permutation(sorted(pool)).tolist()
        if start.sites:
            tuned = [start if i in pool else None for i in range(modules)]
            found, sizes = search.each(labels.from_sites, tuned), search.board.program_bytes
            self.add(((i, each, sizes[i]) for i, each in found.items()), 1)

    def _parts(self, search: Search) -> int:
        """A large corpus is labelled a part at a time, so that the policy moves often."""
        if self._method.by_trees:  # Their fit takes too long for that.
            return 1
        if search.is_sampled:
            return _MAX_PARTS
        return int(np.clip(len(self.pool) // _PART_MODULES, 1, _MAX_PARTS))

    def _times(self, search: Search, number: int) -> float:
        """A module's effort against the usual. No program of many may take the others' time."""
        if search.job.corpus.is_general and search.board.is_merged:
            return min(1, (_USUAL_BYTES / search.board.program_bytes[number]) ** 0.5)
        return SHARDED_EFFORT if search.shards(number)[1:] else 1

    def passes(self, search: Search, number: int) -> float:
        return (self._method.effort_in(number) + 3) / self._parts(search)

    def step(self, search: Search, number: int) -> bool:
        policy, board, parts = self.network.rounded(), search.board, self._parts(search)
        order = labels.Order(policy, effort=self._method.effort_in(number))
        # Once all parts have had their turn, the round's base run also measures the policy.
        due = not search.is_measured and search.round % parts == 0
        orders = {i: [labels.Order(policy)] for i in range(len(board.modules)) if due}
        part = (
            [] if search.is_sampled else np.array_split(self.pool, parts)[number % parts].tolist()
        )
        shares = board.shares() if part else []
        for i in part:
            shards, seed = search.shards(i), (search.job.seed, number, i)
            own = replace(order, shares=shares[i], seed=seed, tried=self.tried[i])
            own = replace(own, effort=own.effort * self._times(search, i))
            own = replace(own, in_pieces=(number + i) % _WHOLE_EVERY != 0)
            orders[i] = [replace(own, shard=shard) for shard in shards]
        done, sizes = search.in_parts(labels.explore, orders), board.program_bytes
        if due:
            search.record(policy, search.round)
        found = [
            (i, labels.joined(each), sizes[i] * min(1, self._times(search, i)))
            for i, each in done.items()
        ]
        self.add(
            _drawn(search, order, number, parts) if search.is_sampled else found,
            _DECAY ** (1 / parts**0.5),
        )
        self.fit(number, search.job)
        return True

    def measure(self, search: Search, number: int) -> None:
        policy = self.network.rounded()
        search.each(labels.explore, [labels.Order(policy)] * len(search.board.modules))
        search.record(policy, number)

    def facts(self, job: Job) -> dict[str, Any]:
        return {"labels": self.count}


def _drawn(
    search: Search, order: labels.Order, number: int, parts: int
) -> Iterator[tuple[int, labels.Findings, int]]:
    """Label modules from all of a large corpus, an equal number from each code base."""
    job, board = search.job, search.board
    rng, held = (
        np.random.default_rng((job.seed, number)),
        {board.modules[i] for i in board.held_out},
    )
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
    work = [
        (
            module,
            replace(
                order,
                shares=shares[name],
                seed=(job.seed, number, i),
                in_pieces=i % _WHOLE_EVERY != 0,
            ),
        )
        for i, (name, module) in enumerate(chosen)
    ]
    for (name, _), found in zip(chosen, search.beyond(labels.explore, work), strict=True):
        if isinstance(found, CompileError):
            job.progress.note(f"No labels: {found}")
        else:  # It is seldom drawn twice, so its flips are not remembered.
            yield 0, replace(found, tried=[]), sizes[name]


def train(job: Job, method: Method | None = None) -> Summary:
    """If the job's start is tuned, its sites are the first labels."""
    chosen = method or for_start(job.start, len(job.corpus.code_bases))
    is_whole_program = job.corpus.objective.is_whole_program
    return rounds.run(job, lambda start: Labeller(start, chosen, is_whole_program), "train")
