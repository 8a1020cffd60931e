"""Chooses among gains that were measured apart from each other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mlinline.inlining.flips import Flip, Outcome
from mlinline.inlining.screen import MIN_GAIN_BYTES, Hope


class _Offer(NamedTuple):
    source: int  # Flips of one source were measured with each other.
    outcomes: Sequence[Outcome]
    shared_bytes: float = 0  # Paid once, if any of them is taken.

    @property
    def added_bytes(self) -> float:
        return self.shared_bytes + sum(each.added_bytes for each in self.outcomes)


def _folding(hopes: Iterable[Hope]) -> list[_Offer]:
    """For each set of equal callees, the best flip of each.

    A wrapper with its callee inlined equals that callee, so only one of the two may count.
    """
    groups: dict[int, list[Hope]] = defaultdict(list)
    for hope in sorted(hopes, key=lambda each: each.outcome.added_bytes):
        group = groups[hope.outcome.twin]
        if not any(_are_nested(hope.outcome, each.outcome) for each in group):
            group.append(hope)
    return [
        _Offer(-twin, [each.outcome for each in group], min(each.callee_bytes for each in group))
        for twin, group in groups.items()
    ]


def _are_nested(one: Outcome, other: Outcome) -> bool:
    return one.flip.callee in (other.flip.callee, *other.cone) or other.flip.callee in one.cone


def _marks(outcome: Outcome, as_callee: str, as_changed: str) -> list[tuple[str, object]]:
    return [
        (as_callee, outcome.flip.callee),
        *((as_changed, function) for function in outcome.cone),
        *(("moves", name) for name in outcome.moved),
    ]


def compatible(shards: Sequence[Sequence[Outcome]], hopes: Iterable[Hope]) -> list[Flip]:
    """The flips to apply, in order: each shard's gains, and the hopes that gain together.

    A greater gain from elsewhere may have made one untrue. That is so if one changes the other's
    callee, or both bring in or retire one function. A flip that is left out for this is remembered
    as a gain, and so is soon tried again.
    """
    offers = [_Offer(shard, [each]) for shard, gains in enumerate(shards) for each in gains]
    offers += _folding(hopes)
    owners: dict[tuple[str, object], set[int]] = defaultdict(set)
    kept = set()
    for offer in sorted(offers, key=lambda each: each.added_bytes):
        free = [
            each
            for each in offer.outcomes
            if all(owners[mark] <= {offer.source} for mark in _marks(each, "changes", "calls"))
        ]
        if offer._replace(outcomes=free).added_bytes <= -MIN_GAIN_BYTES:
            for each in free:
                kept.add(each.flip)
                for mark in _marks(each, "calls", "changes"):
                    owners[mark].add(offer.source)
    return [each.flip for offer in offers for each in offer.outcomes if each.flip in kept]
