"""One module's part of a training round, as a worker does it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from mlinline.compile.pool import WHOLE, Shard
from mlinline.compile.rollout import Rollout, Session
from mlinline.inlining import flips
from mlinline.linkmodel.atoms import Atom
from mlinline.linkmodel.link import Shares
from mlinline.model.features import ALL_FEATURES, padded
from mlinline.model.policy import SCORE_UNIT, Policy

LABEL = np.dtype(
    [("features", np.int64, len(ALL_FEATURES)), ("action", np.bool_), ("bytes", float)]
)
"""A call's features, the better action, and the linked bytes that hang on it."""

_SITE_BYTES = 8  # A policy file does not keep what each site saved. This is about the mean.

FlipKey = tuple[int, int]
"""A flip's caller, or -1 for all callers, and its callee."""


@dataclass(frozen=True)
class Order:
    policy: Policy
    shares: Shares = field(default_factory=Shares)
    effort: float = 0  # Time for flips, in compiles of the whole module.
    seed: tuple[int, ...] = (0,)
    tried: Mapping[FlipKey, int] = field(default_factory=dict)  # How often, in earlier rounds.
    anchors: int = 0  # How many of the base run's decisions to return.
    shard: Shard = WHOLE


@dataclass(frozen=True)
class Findings:
    atoms: list[Atom]
    anchors: NDArray[np.void]
    labels: NDArray[np.void]
    tried: list[FlipKey]


def _key(flip: flips.Flip) -> FlipKey:
    return (flip.callers[0] if len(flip.callers) == 1 else -1, flip.callee)


def _as_labels(decisions: NDArray[np.void], total_bytes: float) -> NDArray[np.void]:
    labels = np.empty(len(decisions), LABEL)
    labels["features"], labels["action"] = decisions["features"], decisions["action"]
    labels["bytes"] = total_bytes / max(1, len(decisions))
    return labels


def restored(stored: NDArray[np.void]) -> NDArray[np.void]:
    """A checkpoint's labels. They lack any features that are newer, and its network reads none."""
    labels = np.empty(len(stored), LABEL)
    labels["features"] = padded(stored["features"])
    labels["action"], labels["bytes"] = stored["action"], stored["bytes"]
    return labels


def explore(session: Session, order: Order) -> Findings:
    rollout = session.base(order.policy)
    rng = np.random.default_rng(order.seed if order.shard == WHOLE else (*order.seed, *order.shard))
    anchors = rollout.decisions[rng.permutation(len(rollout.decisions))[: order.anchors]]
    labels = _label(session, rollout, order, rng) if order.effort and len(rollout.decisions) else {}
    found = np.concatenate([np.empty(0, LABEL), *labels.values()])
    atoms = [] if order.shard.number else rollout.atoms
    return Findings(atoms, _as_labels(anchors, 0), found, list(labels))


def joined(parts: Sequence[Findings]) -> Findings:
    """What the shards of one module found."""
    labels = np.concatenate([each.labels for each in parts])
    return replace(parts[0], labels=labels, tried=[key for each in parts for key in each.tried])


def from_sites(session: Session, tuned: Policy) -> Findings:
    """The decisions in which a tuned policy overrules its network, as labels."""
    rollout = session.compile(tuned)
    decisions = rollout.decisions
    overruled = decisions[tuned.decide(decisions["features"]) != decisions["action"]]
    found = _as_labels(overruled, _SITE_BYTES * len(overruled))
    return Findings(rollout.atoms, found[:0], found, [])


def _label(
    session: Session, rollout: Rollout, order: Order, rng: np.random.Generator
) -> dict[FlipKey, NDArray[np.void]]:
    rows = flips.rows_by_pair(rollout.decisions)
    actions = rollout.decisions["action"].tolist()
    sureness = (np.abs(order.policy.scores(rollout.decisions["features"])) / SCORE_UNIT).tolist()

    def changed_rows(flip: flips.Flip) -> list[int]:
        return [
            row
            for caller, answer in flip.answers
            for row in rows[caller, flip.callee]
            if actions[row] != int(answer)
        ]

    labels = {}
    with flips.Bench.of(session, rollout, order.shares) as bench:

        def promise(flip: flips.Flip) -> float:
            """High where the policy is unsure, little is known, and many labels come cheaply."""
            changed = changed_rows(flip)
            unsure = (1 + min(sureness[row] for row in changed)) ** -3
            unknown = (1 + order.tried.get(_key(flip), 0)) ** -2
            return unsure * unknown * len(changed) / bench.work(bench.cone(flip))

        candidates = flips.share_of(bench.candidates(), order.shard)
        draws = rng.exponential(size=len(candidates)) / np.array(list(map(promise, candidates)))
        drawn = [candidates[i] for i in np.argsort(draws)]
        for outcomes in bench.sweep(drawn, order.effort * bench.work() / order.shard.of):
            for outcome in outcomes:
                found = _as_labels(
                    rollout.decisions[changed_rows(outcome.flip)], abs(outcome.added_bytes)
                )
                found["action"] ^= outcome.added_bytes < 0
                labels[_key(outcome.flip)] = found
    return labels
