"""One module's part of a training round, as a worker does it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mlinline.compile.pool import WHOLE, Shard
from mlinline.compile.rollout import Rollout, Session
from mlinline.inlining import flips, pieces
from mlinline.inlining.callees import Callee
from mlinline.linkmodel.atoms import Atom
from mlinline.linkmodel.link import Shares
from mlinline.model.features import ALL_FEATURES
from mlinline.model.network import SCORE_UNIT, Network

LABEL = np.dtype(
    [("features", np.int64, len(ALL_FEATURES)), ("action", np.bool_), ("bytes", float)]
)
"""A call's features, the better action, and the linked bytes that hang on it."""

_ROWS_OF_A_CALLEE = 6
_PLAIN_BYTES = 40
_EARLIER_CALLS = [ALL_FEATURES.index(f"callee_times_{each}") for each in ("inlined", "kept")]
_SITE_BYTES = 8  # A policy file does not keep what each site saved. This is about the mean.


@dataclass(frozen=True)
class Order:
    network: Network
    shares: Shares = field(default_factory=Shares)
    effort: float = 0  # Time for flips, in compiles of the whole module.
    seed: tuple[int, ...] = (0,)
    tried: Mapping[int, int] = field(default_factory=dict)  # Earlier rounds' count, by callee.
    anchors: int = 0  # How many of the base run's decisions to return.
    shard: Shard = WHOLE
    in_pieces: bool = False


@dataclass(frozen=True)
class Findings:
    atoms: list[Atom]
    anchors: NDArray[np.void]
    labels: NDArray[np.void]
    tried: list[int]  # Callees.


def _as_labels(decisions: NDArray[np.void], bytes_each: float) -> NDArray[np.void]:
    labels = np.empty(len(decisions), LABEL)
    labels["features"], labels["action"] = decisions["features"], decisions["action"]
    labels["bytes"] = bytes_each
    return labels


def weights(found: NDArray[np.void], is_whole_program: bool) -> NDArray[np.float64]:
    """How much each label should count.

    A callee's later calls count less: much hangs on them only once the first is answered. In a
    whole program a very large label is mostly chance. Elsewhere it is the price of a callee that
    other modules keep alive, unseen, and to temper it would make the network gamble.
    """
    earlier, worth = found["features"][:, _EARLIER_CALLS].sum(axis=1), found["bytes"]
    if is_whole_program:
        worth = np.minimum(worth, np.sqrt(_PLAIN_BYTES * worth))
    return np.asarray(worth / np.sqrt(1 + earlier))


def explore(session: Session, order: Order) -> Findings:
    rollout = session.base(order.network)
    rng = np.random.default_rng(order.seed if order.shard == WHOLE else (*order.seed, *order.shard))
    anchors = rollout.decisions[rng.permutation(len(rollout.decisions))[: order.anchors]]
    labels = _label(session, rollout, order, rng) if order.effort and len(rollout.decisions) else {}
    found = np.concatenate([np.empty(0, LABEL), *labels.values()])
    atoms = [] if order.shard.number else rollout.atoms
    return Findings(atoms, _as_labels(anchors, 0), found, list(labels))


def from_sites(session: Session, tuned: Network) -> Findings:
    """The decisions in which a tuned network's sites overrule it, as labels."""
    rollout = session.compile(tuned)
    decisions = rollout.decisions
    overruled = decisions[tuned.decide(decisions["features"]) != decisions["action"]]
    found = _as_labels(overruled, _SITE_BYTES)
    return Findings(rollout.atoms, found[:0], found, [])


def _label(
    session: Session, rollout: Rollout, order: Order, rng: np.random.Generator
) -> dict[int, NDArray[np.void]]:
    cuts = pieces.cuts(rollout, session.functions) if order.in_pieces else []
    bench = flips.Bench(session, rollout, order.shares, cuts)
    named = rollout.decisions[
        (rollout.decisions["caller"] >= 0) & (rollout.decisions["callee"] >= 0)
    ]
    named = named[np.argsort(named["callee"], kind="stable")]
    groups = np.split(named, np.flatnonzero(np.diff(named["callee"])) + 1) if len(named) else []
    share = np.array_split(np.arange(len(groups)), order.shard.of)[order.shard.number]
    callees = {each.number: each for each in (Callee(bench, groups[i]) for i in share)}
    probes = {number: found for number, each in callees.items() if (found := each.probes(rng))}

    def promise(number: int) -> float:
        """High where the network is unsure, little is known, and compiling is cheap."""
        scores = order.network.scores(callees[number].decisions["features"][:_ROWS_OF_A_CALLEE])
        unsure = (1 + np.abs(scores).min() / SCORE_UNIT) ** -1.5
        unknown = (1 + order.tried.get(number, 0)) ** -2
        return float(unsure * unknown / sum(bench.work(bench.cone(f)) for f in probes[number]))

    draws = {number: rng.exponential() / promise(number) for number in probes}
    drawn = [flip for number in sorted(draws, key=draws.__getitem__) for flip in probes[number]]
    measured: dict[int, list[flips.Outcome]] = defaultdict(list)
    for outcomes in bench.sweep(drawn, order.effort * bench.work() / order.shard.of):
        for outcome in outcomes:
            if outcome.added_bytes:  # Else LLVM has most likely refused, or the call is gone.
                measured[outcome.flip.callee].append(outcome)
    return {
        number: _of_callee(callees[number], outcomes, order.shares.has_icf, rng)
        for number, outcomes in measured.items()
    }


def _of_callee(
    callee: Callee, outcomes: Sequence[flips.Outcome], folds: bool, rng: np.random.Generator
) -> NDArray[np.void]:
    """The first call, whose answer settles the most, and a few of the others."""
    rows = list(callee.losses(outcomes, folds))
    later = 1 + rng.permutation(max(0, len(rows) - 1))[: _ROWS_OF_A_CALLEE - 1]
    positions, losses = np.array(rows[:1] + [rows[i] for i in sorted(later)]).reshape(-1, 2).T
    found = _as_labels(callee.decisions[positions.astype(int)], 0)
    found["action"], found["bytes"] = losses < 0, np.abs(losses)
    return found
