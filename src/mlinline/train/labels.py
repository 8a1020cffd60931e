"""One module's part of a training round, as a worker does it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from mlinline import flips
from mlinline.features import FEATURES
from mlinline.link import Shares
from mlinline.policy import SCORE_UNIT, Policy
from mlinline.rollout import Atom, Session
import os

LABEL = np.dtype([("features", np.int64, len(FEATURES)), ("action", np.bool_), ("bytes", float)])
"""A call's features, the better action, and the linked bytes that hang on it."""

FlipKey = tuple[int, int]
"""A flip's caller, or -1 for all callers, and its callee."""


@dataclass(frozen=True)
class Order:
    policy: Policy
    shares: Shares = field(default_factory=Shares)
    compiles: int = 0  # With flips, after the base run.
    seed: tuple[int, ...] = (0,)
    tried: Mapping[FlipKey, int] = field(default_factory=dict)  # How often, in earlier rounds.
    anchors: int = 0  # How many of the base run's decisions to return.


@dataclass(frozen=True)
class Findings:
    atoms: list[Atom]
    decisions: int
    anchors: NDArray[np.void]
    labels: dict[FlipKey, NDArray[np.void]]


def baseline(session: Session, _: None) -> tuple[list[Atom], list[str]]:
    """The module's atoms without a policy, and the functions that it has before inlining."""
    return session.baseline().atoms, [function.symbol for function in session.functions]


def _key(flip: flips.Flip) -> FlipKey:
    return (flip.callers[0] if len(flip.callers) == 1 else -1, flip.callee)


def _as_labels(decisions: NDArray[np.void], total_bytes: float) -> NDArray[np.void]:
    labels = np.empty(len(decisions), LABEL)
    labels["features"], labels["action"] = decisions["features"], decisions["action"]
    labels["bytes"] = total_bytes / max(1, len(decisions))
    return labels


def explore(session: Session, order: Order) -> Findings:
    rollout = session.compile(order.policy)
    rng = np.random.default_rng(order.seed)
    anchors = rng.permutation(len(rollout.decisions))[: order.anchors]
    labels = {}
    if order.compiles:
        base = flips.Base(session, order.policy, rollout, order.shares)
        for batch in islice(base.batches(_by_promise(session, base, order, rng)), order.compiles):
            flipped, changes = base.measure(batch)
            flipped_rows = flips.rows_by_pair(flipped)
            for flip, change in zip(batch, changes, strict=True):
                better, rows = (flipped, flipped_rows) if change < 0 else (rollout, base.rows)
                chosen = [row for pair in flip.pairs for row in rows.get(pair, ())]
                labels[_key(flip)] = _as_labels(better.decisions[chosen], abs(change))
    return Findings(
        rollout.atoms, len(rollout.decisions), _as_labels(rollout.decisions[anchors], 0), labels
    )


def _by_promise(
    session: Session, base: flips.Base, order: Order, rng: np.random.Generator
) -> list[flips.Flip]:
    """The flips in random order, tilted to those where the policy is unsure and little is known."""
    candidates = base.candidates()
    sureness = np.abs(order.policy.scores(base.rollout.decisions["features"])) / SCORE_UNIT
    A = float(os.environ.get("X_SURE", 2))
    B = float(os.environ.get("X_TRIED", 2))
    C = float(os.environ.get("X_CONE", 0))
    G = float(os.environ.get("X_GROUP", 1))
    chances = [
        (1 + min(sureness[base.rows[pair][0]] for pair in flip.pairs)) ** -A
        * (1 + order.tried.get(_key(flip), 0)) ** -B
        * (1 + sum(base.costs.get(s, 0) for s in base.symbols(base.cone(flip.callers)))) ** -C
        * len(flip.callers) ** G
        for flip in candidates
    ]
    return [candidates[i] for i in np.argsort(rng.exponential(size=len(chances)) / chances)]
