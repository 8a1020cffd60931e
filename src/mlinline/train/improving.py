"""One module's part of a round of tuning, as a worker does it.

A small module is searched and changed in one task, `improve_object` or `improve_decisions`. A large
one is divided into shards: `try_flips` searches each, and `apply` then joins what they found.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from mlinline.compile.pool import WHOLE, Shard
from mlinline.compile.rollout import DECISION, Rollout, Session
from mlinline.inlining import flips, merging
from mlinline.inlining.screen import MIN_GAIN_BYTES, Hope, Memory, Screen
from mlinline.linkmodel.atoms import Atom
from mlinline.linkmodel.link import Shares
from mlinline.model.network import NEVER, Network
from mlinline.train.sites import sites_for


@dataclass(frozen=True)
class Start:
    network: Network
    shard: Shard = WHOLE


@dataclass(frozen=True)
class Trials:
    network: Network  # With this module's sites.
    shares: Shares
    memory: Memory
    effort: float  # Time for flips, in compiles of the whole module.
    shard: Shard = WHOLE
    until: float = math.inf  # No batch of flips starts later, by the wall clock.
    trusts_object: bool = False  # See `Bench`.


@dataclass(frozen=True)
class Changes:
    network: Network
    flips: Sequence[flips.Flip]
    shard: Shard = WHOLE  # A worker keeps its session after a shard's task.


@dataclass(frozen=True)
class Gains:
    """What trials have found, before any of it is applied."""

    outcomes: Sequence[flips.Outcome] = ()
    hopes: Sequence[Hope] = ()
    learned: Memory = field(default_factory=dict)
    atoms: list[Atom] = field(default_factory=list)  # None are made.


@dataclass(frozen=True)
class Found:
    """A module under its best decisions so far."""

    atoms: list[Atom]  # Empty if no object was made.
    sites: dict[int, int]  # They make the network take those decisions.
    fingerprints: Sequence[int] = ()  # Of its functions.
    has_calls: bool = True
    learned: Memory = field(default_factory=dict)
    decisions: NDArray[np.void] = field(default_factory=lambda: np.empty(0, DECISION))


def _found(session: Session, network: Network, rollout: Rollout) -> Found:
    prints = [each.fingerprint for each in session.functions]
    sites = sites_for(session, network, rollout)
    return Found(rollout.atoms, sites, prints, has_calls=len(rollout.decisions) > 0)


def compatible(parts: Sequence[Gains]) -> list[flips.Flip]:
    hopes = (hope for part in parts for hope in part.hopes)
    return merging.compatible([part.outcomes for part in parts], hopes)


def start(session: Session, order: Start) -> Found:
    """Compile with the network. A later shard's worker only keeps that for its next task."""
    rollout = session.base(order.network)
    return Found([], {}) if order.shard.number else _found(session, order.network, rollout)


def try_flips(session: Session, order: Trials) -> Gains:
    """Measure the shard's most promising flips, each on top of the gains before it."""
    if time.time() > order.until or not len((rollout := session.base(order.network)).decisions):
        return Gains()
    bench = flips.Bench(session, rollout, order.shares, trusts_object=order.trusts_object)
    screen = Screen(bench, rollout, order.network, order.memory, order.shard)
    accepted = []
    for outcomes in bench.pursue(screen.ranked, order.effort * bench.work() / order.shard.of):
        for each in outcomes:
            screen.note(each)
        gains = [each for each in outcomes if each.added_bytes <= -MIN_GAIN_BYTES]
        bench.accept(gains)
        accepted += gains
        if time.time() > order.until:
            break
    return Gains(accepted, screen.hopes(), screen.learned)


def apply(session: Session, order: Changes) -> Found:
    """The decisions that follow from the flips. It stops after the inliner, with no object."""
    rollout = session.base(order.network)
    if order.flips:
        script = flips.script_of(rollout.logged) | flips.answers_of(order.flips)
        rollout = session.inline(NEVER, script)
    return replace(_found(session, order.network, rollout), decisions=rollout.decisions)


def improve_decisions(session: Session, order: Trials) -> Found:
    gains = try_flips(session, order)
    found = apply(session, Changes(order.network, compatible([gains])))
    return replace(found, learned=gains.learned)


def improve_object(session: Session, order: Trials) -> Found:
    gains, rollout = try_flips(session, order), session.base(order.network)
    if changes := flips.answers_of(compatible([gains])):
        rollout = session.compile(NEVER, flips.script_of(rollout.logged) | changes)
    return replace(_found(session, order.network, rollout), learned=gains.learned)
