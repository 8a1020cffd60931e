"""Counterfactual training: label flips around the policy, fit to the labels, and repeat."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlinline.features import FEATURES
from mlinline.policy import Policy
from mlinline.train import labels, trace
from mlinline.train.network import Examples, Network
from mlinline.train.rounds import Job, Search
from mlinline.train.scoreboard import hold_out

_PART_MODULES = 24
_MAX_PARTS = 8
_DECAY = 0.9  # Of a label's weight, as the policy that it was measured on recedes.
_ANCHOR_SHARE = 0.1  # Of the weight, on the first policy's decisions, for calls with no label.
_MAX_ANCHORS = 100_000
_LABELS_PER_STEP = 16
_STEPS = (600, 3000)
_RATE = 3e-3
_WEIGHT_DECAY = 1.0
_BLEND = 0.3  # The least that the weights move toward a round's fit. All the way, sizes swing.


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

    def __init__(self, start: Policy) -> None:
        self.network = Network.of(start)
        self.anchors = self._found = np.empty(0, labels.LABEL)
        self.pool: list[int] = []  # The modules that give labels.
        self.tried: dict[int, Counter[labels.FlipKey]] = defaultdict(Counter)
        self.count = 0
        self.rate = _RATE

    def state(self) -> dict[str, Any]:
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

    def restore(self, state: dict[str, Any]) -> None:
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
        stakes = _stakes(self.anchors)
        share = _ANCHOR_SHARE / (1 - _ANCHOR_SHARE) / stakes.sum()
        both = np.concatenate([self.anchors, self._found])
        both["bytes"][: len(stakes)] = stakes * share * (self._found["bytes"].sum() or 1)
        examples = Examples(both["features"], both["action"], both["bytes"])
        steps = int(np.clip(self.count // _LABELS_PER_STEP, *_STEPS))
        rng = np.random.default_rng((job.seed, number))
        fitted = self.network.fit(examples, steps, self.rate, rng, _WEIGHT_DECAY)
        if fitted.is_finite:
            self.network = self.network.toward(fitted, max(_BLEND, (number + 1) ** -0.5))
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


def train(job: Job, start: Policy, effort: float = 4) -> dict[str, Any]:
    """Train from `start`. If it is tuned, its sites are the first labels.

    `effort` is the time for a module's flips in each round, in compiles of the whole module.
    """
    learner, modules = _Learner(start), len(job.corpus.modules)
    search = Search(job, "train", start, learner, hold_out(job.corpus.modules))

    with search.running() as afresh:
        if afresh:
            _begin(job, search, learner, start)
        # A large corpus is labelled a part at a time, so that the policy moves often.
        pool = learner.pool
        parts = np.array_split(pool, np.clip(len(pool) // _PART_MODULES, 1, _MAX_PARTS))
        for number in search.rounds(passes=(effort + 3) / len(parts)):
            policy, shares = learner.network.policy(), search.board.shares()
            # Once all parts have had their turn, the round's base run also measures the policy.
            due = not search.is_measured and search.round % len(parts) == 0
            orders = [labels.Order(policy) if due else None] * modules
            for i in parts[number % len(parts)].tolist():
                seed = (job.seed, number, i)
                orders[i] = labels.Order(policy, shares[i], effort, seed, learner.tried[i])
            found = search.each(labels.explore, orders)
            if due:
                search.record(policy, search.round)
            learner.add(found, _DECAY ** (1 / len(parts) ** 0.5), search.board.program_bytes)
            learner.fit(number, job)
        if not search.is_measured:
            policy = learner.network.policy()
            search.each(labels.explore, [labels.Order(policy)] * modules)
            search.record(policy, search.round)
            search.save()
    return search.summary() | {"labels": learner.count}
