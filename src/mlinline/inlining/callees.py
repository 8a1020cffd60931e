"""Works out the best answer to each of a callee's calls, from the flips of a few of them.

A callee leaves the program only with its last call. So the flip of one call in three says "keep",
even where inlining all three gains. Here each flip only gives the growth at its own place, and the
answer to a call takes in all the calls that follow it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mlinline.compile.rollout import Action
from mlinline.inlining.flips import Bench, Flip, Outcome
from mlinline.model.features import ALL_FEATURES

_MOST_PROBES = 3
# Calls that agree in these are taken to grow alike.
_TRAITS = [
    ALL_FEATURES.index(name)
    for name in ("nr_ctant_params", "call_stack_arguments", "call_is_invoke", "call_is_last")
]
_TWINS = ALL_FEATURES.index("callee_exact_twins")


@dataclass(frozen=True)
class _Site:
    """The calls from one caller, on the bench."""

    flip: Flip
    kind: bytes
    flipped: int  # How many of the program's calls the flip changes,
    calls: int  # and how many it has in all.


def _kind(decision: np.void) -> bytes:
    return bytes(decision["features"][_TRAITS] > 0)


class Callee:
    """`decisions` are those on the calls to one function, in the order asked."""

    def __init__(self, bench: Bench, decisions: NDArray[np.void]) -> None:
        self._bench, self.decisions = bench, decisions
        self.number = int(decisions["callee"][0])
        self._sites: dict[int, _Site] = {}
        for decision in decisions:
            caller = int(decision["caller"])
            if caller in self._sites or not bench.may_flip(caller, self.number):
                continue
            answers = bench.answers(caller, self.number)
            # A call that an inlined function keeps is asked about again in that one's callers.
            kept = answers.count(Action.KEEP) if bench.size(caller) else 0
            inlined = answers.count(Action.INLINE) * bench.copies(caller)
            if kept or inlined:
                action = Action.INLINE if kept > inlined else Action.KEEP
                flip = Flip(self.number, ((caller, (action,)),))
                self._sites[caller] = _Site(
                    flip, _kind(decision), max(kept, inlined), kept + inlined
                )

    def probes(self, rng: np.random.Generator) -> list[Flip]:
        """A flip for each kind of call, drawn where compiling is cheap."""
        bench, found = self._bench, dict[bytes, Flip]()
        costs = [bench.work(bench.cone(each.flip)) ** 2 for each in self._sites.values()]
        sites = list(self._sites.values())
        drawn = [sites[i] for i in np.argsort(rng.exponential(size=len(sites)) * costs)]
        for site in drawn:
            found.setdefault(site.kind, site.flip)
        if len(drawn) > 1 and len(found) == 1:
            return [site.flip for site in drawn[:2]]
        return list(found.values())[:_MOST_PROBES]

    def losses(self, outcomes: Sequence[Outcome], folds: bool) -> Iterator[tuple[int, float]]:
        """For the decisions that these tell about: the bytes that inlining adds, by position."""
        bench, saving = self._bench, self._bench.saving(self.number)
        by_caller: dict[int, float] = {}
        by_kind: dict[bytes, list[float]] = defaultdict(list)
        for outcome in outcomes:
            ((caller, (action,)),) = outcome.flip.answers
            site, sign = self._sites[caller], 1 if action is Action.INLINE else -1
            by_caller[caller] = sign * outcome.in_place / site.flipped
            by_kind[site.kind].append(by_caller[caller])
            if outcome.added_bytes != outcome.in_place:
                saving = sign * (outcome.in_place - outcome.added_bytes)
        if folds and not bench.is_linked(self.number):  # Its twins will be kept with it.
            saving /= 1 + int(self.decisions["features"][0, _TWINS])
        alike = {kind: _mean(found) for kind, found in by_kind.items()}
        yield from self._in_turn(by_caller, alike, saving)

    def _in_turn(
        self, by_caller: Mapping[int, float], alike: Mapping[bytes, float], saving: float
    ) -> Iterator[tuple[int, float]]:
        bench, usual = self._bench, _mean(list(by_caller.values()))
        ahead = sum(
            site.calls * by_caller.get(caller, alike.get(site.kind, usual))
            for caller, site in self._sites.items()
        )
        for position, decision in enumerate(self.decisions):
            caller = int(decision["caller"])
            known = by_caller.get(caller, alike.get(_kind(decision)))
            if not (copies := bench.copies(caller)):
                continue
            growth = copies * (usual if known is None else known)
            if saving > 0:
                yield position, min(growth, ahead - saving) if growth < 0 else ahead - saving
            elif known is not None:
                yield position, growth
            if decision["action"]:
                ahead -= growth
            elif bench.stays(caller):
                saving = 0


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)
