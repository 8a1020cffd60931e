"""Searches a code base's own call sites for decisions that beat its policy's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mlinline import flips
from mlinline.link import Shares
from mlinline.policy import SCORE_UNIT, Policy
from mlinline.rollout import Atom, Pair, Rollout, Session
from mlinline.train import trace
from mlinline.train.rounds import Job, Search

_EFFORT = 12  # Time for a module's flips in a round, in compiles of the whole module.
_MIN_GAIN_BYTES = 0.4

_Memory = Mapping[int, tuple[float, int]]
"""By a flip's hash: the bytes that it added, and the size of its cone at the time."""


@dataclass(frozen=True)
class _Order:
    policy: Policy  # With this module's sites.
    shares: Shares = field(default_factory=Shares)
    memory: _Memory = field(default_factory=dict)
    effort: float = 0


@dataclass(frozen=True)
class _Result:
    atoms: list[Atom]
    sites: dict[int, int]
    memory: _Memory
    finished: bool = False  # No flip is left that might help.


def _signed(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def sites_for(session: Session, policy: Policy, rollout: Rollout) -> dict[int, int]:
    """The sites that make the policy repeat `rollout`, as native/Advisor.cpp reads them."""
    actions = rollout.decisions["action"]
    agrees = policy.decide(rollout.decisions["features"]) == actions
    sites = {}
    for (caller, callee), rows in flips.rows_by_pair(rollout).items():
        if not agrees[rows].all():
            key = 3 * session.functions[caller].fingerprint + session.functions[callee].fingerprint
            bits = sum(int(actions[rows[min(bit, len(rows) - 1)]]) << bit for bit in range(64))
            sites[_signed(key)] = _signed(bits)
    return sites


def _identity(flip: flips.Flip) -> int:
    return hash((flip.callee, *((caller, int("1" + new, 2)) for caller, new in flip.answers)))


def _single_calls(script: Mapping[Pair, str]) -> list[flips.Flip]:
    """Where a caller calls a callee several times, the flip of each call by itself."""
    return [
        flips.Flip(callee, ((caller, old[:call] + "10"[int(old[call])] + old[call + 1 :]),))
        for (caller, callee), old in script.items()
        if 1 < len(old) <= 64
        for call in range(len(old))
    ]


def _hopeful(bench: flips.Bench, rollout: Rollout, order: _Order) -> list[flips.Flip]:
    """The flips whose worth is not known, those first that promise a gain for the least work."""
    rows = flips.rows_by_pair(rollout)
    scores = order.policy.scores(rollout.decisions["features"]) / SCORE_UNIT
    backing = (scores * (2 * rollout.decisions["action"] - 1)).clip(min=0).tolist()

    def doubt(flip: flips.Flip) -> float:
        if _identity(flip) not in order.memory:
            least = min(
                backing[row] for caller in flip.callers for row in rows[caller, flip.callee]
            )
            return least + (3 if len(flip.answers[0][1]) > 1 else 1)
        added, cone_bytes = order.memory[_identity(flip)]
        if added < 0:
            return 0.5
        # The code around it has changed since, which matters most where the loss was small.
        return math.inf if cone_bytes == _cone_bytes(bench, flip) else 3 + added / 2

    singles = [flip for flip in _single_calls(bench.script) if _cone_bytes(bench, flip)]
    priced = sorted(
        (doubt(flip) ** 3 * bench.work(bench.cone(flip)), flip)
        for flip in bench.candidates() + singles
    )
    return [flip for price, flip in priced if price < math.inf]


def _cone_bytes(bench: flips.Bench, flip: flips.Flip) -> int:
    return sum(map(bench.size, bench.cone(flip)))


def _search(session: Session, order: _Order) -> _Result:
    rollout = session.compile(order.policy)
    memory, accepted, finished = dict(order.memory), 0, not len(rollout.decisions)
    if order.effort and not finished:
        with flips.Bench.of(session, rollout, order.shares) as bench:
            hopeful = _hopeful(bench, rollout, order)
            finished = not hopeful
            for outcomes in bench.sweep(hopeful, order.effort * bench.work()):
                for each in outcomes:
                    memory[_identity(each.flip)] = each.added_bytes, _cone_bytes(bench, each.flip)
                gains = [each for each in outcomes if each.added_bytes <= -_MIN_GAIN_BYTES]
                bench.accept(gains)
                accepted += len(gains)
        if accepted:
            rollout = session.compile(flips.NEVER, bench.script)
    return _Result(rollout.atoms, sites_for(session, order.policy, rollout), memory, finished)


def tune(job: Job, start: Policy) -> dict[str, Any]:
    """Search from `start`, keeping the best policy and sites so far in the job's file."""
    search = Search(job, "tune", start)
    with search.running(held_out=set()):
        modules = len(search.board.modules)
        state = search.each(_search, [_Order(start)] * modules)
        if all(result.finished for result in state.values()):
            raise trace.no_call_sites(job.corpus)

        def record(number: int) -> None:
            sites = {key: bits for result in state.values() for key, bits in result.sites.items()}
            search.record(replace(start, sites=sites), number)

        record(0)
        for number in search.rounds():
            shares = search.board.shares()
            # Short rounds first, so that a small budget reaches every module.
            effort = min(_EFFORT, _EFFORT * number / 3)
            orders = [
                _Order(replace(start, sites=now.sites), shares[i], now.memory, effort)
                if (now := state.get(i)) and not now.finished
                else None
                for i in range(modules)
            ]
            if not any(orders):
                break
            state |= search.each(_search, orders, partly=True)
            record(number)
    return search.summary() | {"sites": len(Policy.load(job.out).sites)}
