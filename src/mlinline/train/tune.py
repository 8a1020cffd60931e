"""Searches a code base's own call sites for decisions that beat its policy's."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mlinline.compile.pool import WHOLE, Shard
from mlinline.compile.rollout import Rollout, Session
from mlinline.inlining import flips
from mlinline.linkmodel.atoms import Atom
from mlinline.linkmodel.link import Pricing, Shares
from mlinline.model.policy import SCORE_UNIT, Policy
from mlinline.train import trace
from mlinline.train.checkpoint import State
from mlinline.train.rounds import SHARDED_EFFORT, Job, Search
from mlinline.train.summary import Summary

_EFFORT = 12  # Time for a module's flips in a round, in compiles of the whole module.
_MIN_GAIN_BYTES = 0.4

# No module can bring in or retire a shared function by itself, so the rounds vary its price.
_PRICINGS = (Pricing.HOPEFUL, Pricing.EVEN, Pricing.EXACT)

_Memory = Mapping[int, tuple[float, dict[str, float], int]]
"""By a flip's hash: the bytes that it added in place, what it moved, and its cone's size."""


@dataclass(frozen=True)
class _Order:
    policy: Policy  # With this module's sites.
    shares: Shares = field(default_factory=Shares)
    memory: _Memory = field(default_factory=dict)
    effort: float = 0
    shard: Shard = WHOLE
    gains: Sequence[flips.Flip] = ()  # What the shards found, to be applied.


@dataclass(frozen=True)
class _Result:
    atoms: list[Atom]
    sites: dict[int, int]
    memory: _Memory
    finished: bool = False  # It has no decision.
    gains: Sequence[
        flips.Outcome
    ] = ()  # Of a shard, which leaves it to a later task to apply them.


def _signed(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def sites_for(session: Session, policy: Policy, rollout: Rollout) -> dict[int, int]:
    """The sites that make the policy repeat `rollout`, as native/advisor/Advisor.cpp reads them."""
    actions = rollout.decisions["action"]
    agrees = policy.decide(rollout.decisions["features"]) == actions
    sites = {}
    for (caller, callee), rows in flips.rows_by_pair(rollout.decisions).items():
        if not agrees[rows].all():
            key = 3 * session.functions[caller].fingerprint + session.functions[callee].fingerprint
            bits = sum(int(actions[rows[min(bit, len(rows) - 1)]]) << bit for bit in range(64))
            sites[_signed(key)] = _signed(bits)
    return sites


def _identity(flip: flips.Flip) -> int:
    return hash((flip.callee, *((caller, int("1" + new, 2)) for caller, new in flip.answers)))


def _hopeful(bench: flips.Bench, rollout: Rollout, order: _Order) -> list[flips.Flip]:
    """The flips whose worth is not known, those first that promise a gain for the least work."""
    rows = flips.rows_by_pair(rollout.decisions)
    scores = order.policy.scores(rollout.decisions["features"]) / SCORE_UNIT
    backing = (scores * (2 * rollout.decisions["action"] - 1)).clip(min=0).tolist()

    def doubt(flip: flips.Flip) -> float:
        if _identity(flip) not in order.memory:
            least = min(
                backing[row] for caller in flip.callers for row in rows[caller, flip.callee]
            )
            return least + (3 if len(flip.answers[0][1]) > 1 else 1)
        added, moved, cone_bytes = order.memory[_identity(flip)]
        added += _price(moved, order.shares)
        if added <= -_MIN_GAIN_BYTES:
            return 0.5
        # The code around it has changed since, which matters most where the loss was small.
        return math.inf if cone_bytes == _cone_bytes(bench, flip) else 3 + max(0, added) / 2

    repeated = {pair: old for pair, old in bench.script.items() if 1 < len(old) <= 64}
    singles = flips.single_calls({p: old for p, old in repeated.items() if bench.may_flip(*p)})
    priced = sorted(
        (doubt(flip) ** 3 * bench.work(bench.cone(flip)), flip)
        for flip in flips.share_of(bench.candidates() + singles, order.shard)
    )
    return [flip for price, flip in priced if price < math.inf]


def _price(moved: Mapping[str, float], shares: Shares) -> float:
    return sum(size * shares.of_having(name) for name, size in moved.items())


def _cone_bytes(bench: flips.Bench, flip: flips.Flip) -> int:
    return sum(map(bench.size, bench.cone(flip)))


def _search(session: Session, order: _Order) -> _Result:
    rollout, is_part = session.base(order.policy), order.effort and order.shard != WHOLE
    memory, finished = {} if is_part else dict(order.memory), not len(rollout.decisions)
    accepted: list[flips.Outcome] = []
    if order.effort and not finished:
        with flips.Bench.of(session, rollout, order.shares) as bench:
            hopeful = _hopeful(bench, rollout, order)
            for outcomes in bench.sweep(hopeful, order.effort * bench.work() / order.shard.of):
                for each in outcomes:
                    rest = each.added_bytes - _price(each.moved, order.shares)
                    memory[_identity(each.flip)] = rest, each.moved, _cone_bytes(bench, each.flip)
                gains = [each for each in outcomes if each.added_bytes <= -_MIN_GAIN_BYTES]
                bench.accept(gains)
                accepted += gains
    if is_part:
        return _Result(rollout.atoms, {}, memory, finished, accepted)
    if changes := [*order.gains, *(each.flip for each in accepted)]:
        answers = {(caller, flip.callee): new for flip in changes for caller, new in flip.answers}
        rollout = session.compile(flips.NEVER, flips.script_of(rollout.logged) | answers)
    return _Result(rollout.atoms, sites_for(session, order.policy, rollout), memory, finished)


def _compatible(parts: Sequence[_Result]) -> list[flips.Flip]:
    """The shards' gains, less those that another shard's greater gain may have made untrue.

    That is so if one changes the other's callee, or both bring in or retire one function. A flip
    that is left out is remembered as a gain, and so is tried again first.
    """
    found = [(shard, each) for shard, part in enumerate(parts) for each in part.gains]
    owners: dict[tuple[str, object], int] = {}
    kept = set()
    for shard, each in sorted(found, key=lambda row: row[1].added_bytes):
        callers, callee = each.flip.callers, each.flip.callee
        moved = [("moves", name) for name in each.moved]
        clashes = [("changes", callee), *(("inlines", caller) for caller in callers), *moved]
        if all(owners.get(key, shard) == shard for key in clashes):
            claims = [("inlines", callee), *(("changes", caller) for caller in callers), *moved]
            owners |= dict.fromkeys(claims, shard)
            kept.add(each.flip)
    return [each.flip for _, each in found if each.flip in kept]


class _Learner:
    def __init__(self) -> None:
        self.modules: dict[int, _Result] = {}

    def state(self) -> State:
        rows = [
            (number, list(each.sites.items()), list(each.memory.items()), each.finished)
            for number, each in self.modules.items()
        ]
        return {"modules": rows}

    def restore(self, state: State) -> None:
        for number, sites, memory, finished in state["modules"]:
            self.modules[number] = _Result([], dict(sites), dict(memory), finished)


def tune(job: Job, start: Policy) -> Summary:
    """Search from `start`, keeping the best policy and sites so far in the job's file."""
    learner, modules = _Learner(), len(job.corpus.modules)
    search, state = Search(job, "tune", start, learner, held_out=set()), learner.modules

    def record(number: int) -> None:
        sites = {key: bits for result in state.values() for key, bits in result.sites.items()}
        search.record(replace(start, sites=sites), number)

    with search.running() as afresh:
        if afresh:
            state |= search.each(_search, [_Order(start)] * modules)
            if all(result.finished for result in state.values()):
                raise trace.no_call_sites(job.corpus)
            record(0)
        for number in search.rounds():
            pricing = _PRICINGS[(number - 1) % len(_PRICINGS)] if number > 1 else Pricing.EVEN
            # A program of one module shares nothing.
            is_merged = all(len(members) == 1 for members in job.corpus.members)
            shares = search.board.shares(Pricing.EXACT if is_merged else pricing)
            # Short rounds first, so that a small budget reaches every module.
            effort = min(_EFFORT, _EFFORT * number / 3)
            if search.rounds_without_gain >= 2 * len(_PRICINGS):
                break
            orders = {}
            for i in search.board.active:
                shards, policy = search.shards(i), replace(start, sites=state[i].sites)
                own = effort * (SHARDED_EFFORT if shards[1:] else 1)
                orders[i] = [
                    _Order(policy, shares[i], state[i].memory, own, each) for each in shards
                ]
            merges: list[_Order | None] = [None] * modules
            for i, parts in search.in_parts(_search, orders, partly=True).items():
                if not parts[1:]:
                    state[i] = parts[0]
                    continue
                memory = dict(
                    ChainMap(*(dict(part.memory) for part in parts), dict(state[i].memory))
                )
                merges[i] = replace(orders[i][0], memory=memory, effort=0, gains=_compatible(parts))
            state |= search.each(_search, merges, partly=True)
            record(number)
    return replace(search.summary(), sites=len(Policy.load(job.out).sites))
