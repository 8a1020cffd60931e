"""Counterfactual training: label flips around the policy, fit to the labels, and repeat."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mlinline.inlining import labels
from mlinline.model import FEATURES, SCORE_UNIT, Policy
from mlinline.train import trace
from mlinline.train.checkpoint import State
from mlinline.train.method import Method, for_start
from mlinline.train.network import Examples, Network
from mlinline.train.rounds import SHARDED_EFFORT, Job, Search
from mlinline.train.scoreboard import hold_out
from mlinline.train.summary import Summary

_PART_MODULES = 24
_MAX_PARTS = 8
_DECAY = 0.9  # Of a label's weight, as the policy that it was measured on recedes.
_MAX_ANCHORS = 100_000
_LABELS_PER_STEP = 16
_MAX_STEPS = 3000
_RATE = 3e-3
_WEIGHT_DECAY = 1.0


def _stakes(anchors: NDArray[np.void]) -> NDArray[np.float64]:
    """How much hangs on each anchor.

    Large callees with many users are slow to flip and so get few labels, and a network that
    drifts into inlining them loses more than all else gains.
    """
    cost, users = (
        anchors["features"][:, FEATURES.index(name)] for name in ("cost_estimate", "callee_users")
    )
    return 1 + 0.5 * (cost - 30).clip(0, 400) * (users - 1).clip(0, 4) * ~anchors["action"]


class _Learner:
    """The network, and all that flips have shown so far."""

    def __init__(self, start: Policy, method: Method) -> None:
        self._start, self._method = start, method
        self.network = Network.of(start)
        self.anchors = self._found = np.empty(0, labels.LABEL)
        self.pool: list[int] = []  # The modules that give labels.
        self.tried: dict[int, Counter[labels.FlipKey]] = defaultdict(Counter)
        self.count = 0
        self.rate = _RATE

    def state(self) -> State:
        return {
            "weights": self.network.weights,
            "anchors": self.anchors,
            "labels": self._found,
            "pool": self.pool,
            "tried": np.array(
                [(i, *key, n) for i, keys in self.tried.items() for key, n in keys.items()],
                np.int32,
            ),
            "count": self.count,
            "rate": self.rate,
        }

    def restore(self, state: State) -> None:
        self.network = self.network.holding(state["weights"])
        self.anchors, self._found = map(labels.restored, (state["anchors"], state["labels"]))
        self.pool, self.count, self.rate = state["pool"], state["count"], state["rate"]
        for module, caller, callee, times in state["tried"].tolist():
            self.tried[module][caller, callee] = times

    def add(
        self, results: dict[int, labels.Findings], decay: float, program_bytes: list[int]
    ) -> None:
        self._found["bytes"] *= decay
        parts = [self._found]
        for number, findings in results.items():
            self.tried[number].update(findings.tried)
            self.count += len(findings.labels)
            found = findings.labels[findings.labels["bytes"] > 0]
            # A program counts by the share of its size that is saved, however large it is.
            found["bytes"] /= max(1, program_bytes[number])
            parts.append(found)
        self._found = np.concatenate(parts)

    def fit(self, number: int, job: Job) -> None:
        method, stakes = self._method, _stakes(self.anchors)
        share = method.anchor_share_in(number)
        odds = share / (1 - share) / stakes.sum()
        both = np.concatenate([self.anchors, self._found])
        both["bytes"][: len(stakes)] = stakes * odds * (self._found["bytes"].sum() or 1)
        chances, home = both["action"].astype(np.float64), None
        if method.keeps_start:
            logits = self._start.scores(self.anchors["features"]) / SCORE_UNIT
            chances[: len(stakes)] = (1 + np.tanh(logits / 2)) / 2
            home = Network.of(self._start).weights
        examples = Examples(both["features"], chances, both["bytes"])
        steps = int(np.clip(self.count // _LABELS_PER_STEP, method.least_steps, _MAX_STEPS))
        rng = np.random.default_rng((job.seed, number))
        fitted = self.network.fit(examples, steps, self.rate, rng, _WEIGHT_DECAY, home)
        if fitted.is_finite:
            self.network = self.network.toward(fitted, method.blend_in(number))
        else:
            self.rate /= 4
            job.progress.note(f"Round {number}'s loss was not finite. Going on without its fit.")


def _begin(job: Job, search: Search, learner: _Learner, start: Policy) -> None:
    policy, modules = replace(start, sites={}), len(job.corpus.modules)
    order = labels.Order(policy, anchors=_MAX_ANCHORS // modules + 1)
    first = search.each(labels.explore, [order] * modules)
    if not any(len(found.anchors) for found in first.values()):
        raise trace.no_call_sites(job.corpus)
    search.record(policy, 0)
    pool = set(range(modules)) - search.board.held_out
    if not any(len(first[i].anchors) for i in pool & first.keys()):
        pool = set(range(modules))  # Those held out have the only calls.
    learner.anchors = np.concatenate([found.anchors for i, found in first.items() if i in pool])
    learner.pool = np.random.default_rng(job.seed).permutation(sorted(pool)).tolist()
    if start.sites:
        tuned = [start if i in pool else None for i in range(modules)]
        learner.add(search.each(labels.from_sites, tuned), 1, search.board.program_bytes)


def train(job: Job, start: Policy, method: Method | None = None) -> Summary:
    """Train from `start`. If it is tuned, its sites are the first labels."""
    method = method or for_start(start)
    learner, modules = _Learner(start, method), len(job.corpus.modules)
    search = Search(job, "train", start, learner, hold_out(job.corpus.modules))

    with search.running() as afresh:
        if afresh:
            _begin(job, search, learner, start)
        # A large corpus is labelled a part at a time, so that the policy moves often.
        pool = learner.pool
        parts = np.array_split(pool, np.clip(len(pool) // _PART_MODULES, 1, _MAX_PARTS))
        for number in search.rounds(lambda number: (method.effort_in(number) + 3) / len(parts)):
            policy, shares = learner.network.policy(), search.board.shares()
            # Once all parts have had their turn, the round's base run also measures the policy.
            due = not search.is_measured and search.round % len(parts) == 0
            orders = {i: [labels.Order(policy)] for i in range(modules) if due}
            for i in parts[number % len(parts)].tolist():
                shards, seed = search.shards(i), (job.seed, number, i)
                effort = method.effort_in(number) * (SHARDED_EFFORT if shards[1:] else 1)
                order = labels.Order(policy, shares[i], effort, seed, learner.tried[i])
                orders[i] = [replace(order, shard=shard) for shard in shards]
            done = search.in_parts(labels.explore, orders)
            found = {i: labels.joined(each) for i, each in done.items()}
            if due:
                search.record(policy, search.round)
            learner.add(found, _DECAY ** (1 / len(parts) ** 0.5), search.board.program_bytes)
            learner.fit(number, job)
        if not search.is_measured:
            policy = learner.network.policy()
            search.each(labels.explore, [labels.Order(policy)] * modules)
            search.record(policy, search.round)
            search.save()
    return replace(search.summary(), labels=learner.count)
