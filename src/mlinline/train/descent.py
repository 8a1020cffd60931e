"""A round of the search that keeps each flip which gains. `tune` and imitation are made of it."""

import math
import time
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from mlinline.compile.pool import WHOLE, Shard
from mlinline.compile.rollout import Rollout, Session
from mlinline.inlining import flips, merging
from mlinline.inlining.screen import MIN_GAIN_BYTES, Hope, Known, Memory, Screen
from mlinline.linkmodel.atoms import Atom
from mlinline.linkmodel.link import Pricing, Shares
from mlinline.model.network import NEVER, Network
from mlinline.train import trace
from mlinline.train.checkpoint import State
from mlinline.train.rounds import SHARDED_EFFORT, Learner, Search
from mlinline.train.scoreboard import SHARDS
from mlinline.train.sites import sites_for

_EFFORT = 12  # Time for a module's flips in a round, in compiles of the whole module.
# A large program's first gains are large, so a few false ones cost less than to rule them out.
_HASTY_ROUNDS, _HASTY_BYTES = 2, 512 << 10
_LEAST_ROUND_PASSES = 5  # About half of that goes to other things than flips.
_SHARE_OF_COMPILING = 0.8  # Of a shard's time.

# No module can bring in or retire a shared function by itself, so the rounds vary its price.
_PRICINGS = (Pricing.HOPEFUL, Pricing.EVEN, Pricing.EXACT)
_PATIENCE = 2 * len(_PRICINGS)  # The rounds without a gain after which a search ends.


@dataclass(frozen=True)
class _Order:
    policy: Network  # With this module's sites.
    shares: Shares = field(default_factory=Shares)
    memory: Memory = field(default_factory=dict)
    effort: float = 0
    shard: Shard = WHOLE
    gains: Sequence[flips.Flip] = ()  # What the shards found, to be applied.
    until: float = math.inf  # No batch of flips starts later, by the wall clock.
    wants_decisions: bool = False
    wants_object: bool = True
    hasty: bool = False


@dataclass(frozen=True)
class Found:
    atoms: list[Atom]
    sites: dict[int, int]
    memory: Memory
    finished: bool = False  # It has no decision.
    gains: Sequence[flips.Outcome] = ()  # Of a shard. A later task applies them.
    hopes: Sequence[Hope] = ()
    decisions: NDArray[np.void] | None = None
    fingerprints: Sequence[int] = ()  # Of its functions.


def _descend(session: Session, rollout: Rollout, order: _Order) -> Found:
    accepted = []
    bench = flips.Bench(session, rollout, order.shares, hasty=order.hasty)
    screen = Screen(bench, rollout, order.policy, order.memory, order.shard)
    for outcomes in bench.pursue(screen.ranked, order.effort * bench.work() / order.shard.of):
        for each in outcomes:
            screen.note(each)
        gains = [each for each in outcomes if each.added_bytes <= -MIN_GAIN_BYTES]
        bench.accept(gains)
        accepted += gains
        if time.time() > order.until:
            break
    return Found([], {}, screen.learned, gains=accepted, hopes=screen.hopes())


def _search(session: Session, order: _Order) -> Found:
    is_late = time.time() > order.until
    if is_late and order.effort and order.shard.number:
        return Found([], {}, {})
    rollout = session.base(order.policy)
    if order.shard.number and not order.effort:
        return Found([], {}, {})
    finished = not len(rollout.decisions)
    works = order.effort and not finished and not is_late
    part = _descend(session, rollout, order) if works else Found([], {}, {})
    if order.effort and order.shard != WHOLE:
        return replace(part, atoms=[] if order.shard.number else rollout.atoms)
    if changes := [*order.gains, *_compatible([part])]:
        answers = {(caller, flip.callee): new for flip in changes for caller, new in flip.answers}
        apply = session.compile if order.wants_object else session.inline
        rollout = apply(NEVER, flips.script_of(rollout.logged) | answers)
    sites, memory = sites_for(session, order.policy, rollout), {**order.memory, **part.memory}
    decisions = rollout.decisions if order.wants_decisions else None
    prints = [each.fingerprint for each in session.functions]
    return Found(rollout.atoms, sites, memory, finished, decisions=decisions, fingerprints=prints)


def _compatible(parts: Sequence[Found]) -> list[flips.Flip]:
    hopes = (hope for part in parts for hope in part.hopes)
    return merging.compatible([part.gains for part in parts], hopes)


def _within(effort: float, search: Search, spare_s: float, shards: int) -> float:
    """The last round that a large program has time for takes all of it, and reaches each shard."""
    workers = min(shards, search.job.workers.size())
    passes = _SHARE_OF_COMPILING * spare_s / search.pass_s
    is_last = passes < effort / workers + _LEAST_ROUND_PASSES
    return max(passes, 0.5) * workers if is_last else effort


class Descent(Learner):
    """What has been found in each module."""

    samples = False

    def __init__(self, keeps_fingerprints: bool = False) -> None:
        self.modules: dict[int, Found] = {}
        self._keeps_fingerprints = keeps_fingerprints  # In its checkpoint.

    def state(self) -> State:
        rows = [
            (number, list(each.sites.items()), list(each.memory.items()), each.finished)
            for number, each in self.modules.items()
        ]
        prints = [
            (number, np.array([each % (1 << 64) for each in found.fingerprints], np.uint64))
            for number, found in self.modules.items()
            if self._keeps_fingerprints
        ]
        return {"modules": rows, "fingerprints": prints}

    def restore(self, state: State) -> None:
        for number, sites, memory, finished in state["modules"]:
            known = {key: Known(*row) for key, row in memory}
            self.modules[number] = Found([], dict(sites), known, finished)
        for number, prints in state["fingerprints"]:
            self.modules[number] = replace(self.modules[number], fingerprints=prints.tolist())

    def start_from(self, search: Search, policy: Network) -> None:
        """Compile each module with the policy. What is known of its flips stays."""
        self._compile(search, dict.fromkeys(search.board.active, policy))

    def _compile(self, search: Search, policies: Mapping[int, Network]) -> None:
        memories: Mapping[int, Memory] = {i: each.memory for i, each in self.modules.items()}
        # Each worker needs this compile in the next round, so all do it now, side by side.
        orders = {
            i: [_Order(policy, shard=each) for each in search.shards(i)]
            for i, policy in policies.items()
        }
        for i, (found, *_) in search.in_parts(_search, orders).items():
            self.modules[i] = replace(found, memory=memories.get(i, {}))

    def require_calls(self, search: Search) -> None:
        if all(each.finished for each in self.modules.values()):
            raise trace.no_call_sites(search.job.corpus)

    def descend(
        self, search: Search, policy: Network, number: int, then_s: float | None = None
    ) -> bool:
        """Improve each module's sites, or return False if that is no longer worth trying.

        With `then_s`, leave that much time, and decisions in the place of objects.
        """
        after_s = search.pass_s if then_s is None else then_s
        if search.rounds_without_gain >= _PATIENCE or not search.has_time_for_shards(after_s):
            return False
        board, known = search.board, self.modules
        pricing = _PRICINGS[(number - 1) % len(_PRICINGS)] if number > 1 else Pricing.EVEN
        # A program of one module shares nothing.
        shares = board.shares(Pricing.EXACT if board.is_merged else pricing)
        # It takes about a pass to end the last batch and to apply the gains.
        spare_s = search.left_s - search.pass_s - after_s
        until, orders = time.time() + spare_s, {}
        for i in board.active:
            shards = search.shards(i)
            # Short rounds first, so that a small budget reaches every module and shard.
            effort = _EFFORT * min(1, number / 3 / max(1, len(shards) / SHARDS))
            order = _Order(
                replace(policy, sites=known[i].sites), shares[i], known[i].memory, effort
            )
            if shards[1:]:
                effort *= SHARDED_EFFORT
                if len(board.active) == 1:
                    effort = _within(effort, search, spare_s, len(shards))
                is_large = board.is_merged and board.program_bytes[i] >= _HASTY_BYTES
                hasty = is_large and number <= _HASTY_ROUNDS
                order = replace(order, effort=effort, until=until, hasty=hasty, wants_object=False)
            if then_s is not None:
                order = replace(order, until=until, wants_decisions=True, wants_object=False)
            orders[i] = [replace(order, shard=each) for each in shards]
        merges: list[_Order | None] = [None] * len(board.modules)
        for i, parts in search.in_parts(_search, orders, partly=True).items():
            if not parts[1:]:
                known[i] = parts[0]
                continue
            memory = dict(ChainMap(*(dict(part.memory) for part in parts), dict(known[i].memory)))
            merges[i] = replace(orders[i][0], memory=memory, effort=0, gains=_compatible(parts))
        known |= (merged := search.each(_search, merges, partly=True))
        if then_s is None:
            self._compile(search, {i: replace(policy, sites=known[i].sites) for i in merged})
        return True
