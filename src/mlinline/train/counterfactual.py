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

_EFFORT = 4  # Time for a module's flips in each round, in compiles of the whole module.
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


class _Evidence:
    """All that flips have shown so far."""

    def __init__(self, anchors: NDArray[np.void], program_bytes: list[int]) -> None:
        self._anchors, self._program_bytes = anchors, program_bytes
        self._found = np.empty(0, labels.LABEL)
        self.tried: dict[int, Counter[labels.FlipKey]] = defaultdict(Counter)
        self.count = 0

    def add(self, results: dict[int, labels.Findings], decay: float) -> None:
        self._found["bytes"] *= decay
        parts = [self._found]
        for number, findings in results.items():
            self.tried[number].update(findings.tried)
            self.count += len(findings.labels)
            found = findings.labels[findings.labels["bytes"] > 0]
            # A program counts by the share of its size that is saved, however large it is.
            found["bytes"] /= max(1, self._program_bytes[number])
            parts.append(found)
        self._found = np.concatenate(parts)

    def examples(self) -> Examples:
        stakes = _stakes(self._anchors)
        share = _ANCHOR_SHARE / (1 - _ANCHOR_SHARE) / stakes.sum()
        self._anchors["bytes"] = stakes * share * (self._found["bytes"].sum() or 1)
        both = np.concatenate([self._found, self._anchors])
        return Examples(both["features"], both["action"], both["bytes"])


def train(job: Job, start: Policy) -> dict[str, Any]:
    """Train from `start`. If it is tuned, its sites are the first labels."""
    rng = np.random.default_rng(job.seed)
    network, policy = Network.of(start), replace(start, sites={})
    held_out = hold_out(job.corpus.modules)
    search = Search(job, "train", start)
    evidence = None
    with search.running(held_out):
        board = search.board
        modules = len(board.modules)
        anchors = _MAX_ANCHORS // modules + 1
        first = search.each(labels.explore, [labels.Order(policy, anchors=anchors)] * modules)
        if not any(len(found.anchors) for found in first.values()):
            raise trace.no_call_sites(job.corpus)
        search.record(policy, 0)
        if not any(len(first[i].anchors) for i in first.keys() - held_out):
            held_out = set()  # They have the only calls.
        taught = [found.anchors for i, found in first.items() if i not in held_out]
        evidence = _Evidence(np.concatenate(taught), board.program_bytes)
        if start.sites:
            tuned = [None if i in held_out else start for i in range(modules)]
            evidence.add(search.each(labels.from_sites, tuned), 1)

        # A large corpus is labelled a part at a time, so that the policy moves often.
        pool = rng.permutation(sorted(set(range(modules)) - held_out))
        parts = np.array_split(pool, np.clip(len(pool) // _PART_MODULES, 1, _MAX_PARTS))

        def measure(number: int) -> None:
            search.each(labels.explore, [labels.Order(policy)] * modules)
            search.record(policy, number)

        number, shares = 0, board.shares()
        for number in search.rounds(passes=(_EFFORT + 3) / len(parts)):
            orders: list[labels.Order | None] = [None] * modules
            for i in parts[number % len(parts)].tolist():
                seed = (job.seed, number, i)
                orders[i] = labels.Order(policy, shares[i], _EFFORT, seed, evidence.tried[i])
            evidence.add(search.each(labels.explore, orders), _DECAY ** (1 / len(parts) ** 0.5))
            steps = int(np.clip(evidence.count // _LABELS_PER_STEP, *_STEPS))
            fitted = network.fit(evidence.examples(), steps, _RATE, rng, _WEIGHT_DECAY)
            network = network.toward(fitted, max(_BLEND, (number + 1) ** -0.5))
            policy = network.policy()
            if number % len(parts) == 0:
                measure(number)
                shares = board.shares()
        if number % len(parts):
            measure(number)
    return search.summary() | {"labels": evidence.count if evidence else 0}
