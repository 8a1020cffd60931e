"""Guesses which flips are worth a compile, from those that have been measured.

About one flip in twenty gains, and nearly all of the gain is in the first flip of its callee
that is tried. So the cheapest call to each callee is measured first, and stands in for the rest.
"""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from typing import NamedTuple

from mlinline.compile.pool import Shard
from mlinline.compile.rollout import Action, Pair, Rollout
from mlinline.inlining import flips
from mlinline.inlining.flips import Flip
from mlinline.model.network import SCORE_UNIT, Network

MIN_GAIN_BYTES = 0.4

# How many times less a flip tends to gain than the first of its callee.
_AFTER_A_GAIN, _AFTER_A_LOSS, _ONE_OF_SEVERAL_CALLS = 2, 10, 16
_LOSS_BYTES_PER_TIME = 3
_SURE_SCORE = 5  # The gain falls off with the network's score as a bell curve of this width.


class Known(NamedTuple):
    """What a flip did when it was last measured."""

    in_place: float  # The bytes that it added, without those of `moved`.
    moved: dict[str, float]
    surroundings: int
    twin: int = 0


Memory = Mapping[int, Known]
"""By the flip's hash, which is of integers alone and so the same in every process."""


class Hope(NamedTuple):
    """A flip that keeps a call, and gains if other such flips pay for the same callee's code."""

    outcome: flips.Outcome  # Its bytes are without the callee's.
    callee_bytes: float  # Nothing if the program has its twin already.


_Way = tuple[int, Action]
"""A callee, and the answer to which calls to it are flipped."""


def tried_callees(pairs: Set[Pair], memory: Memory) -> set[int]:
    """Those for which the flip of some caller's calls has been measured."""
    return {
        callee
        for caller, callee in pairs
        if any(hash(Flip(callee, ((caller, (new,)),))) in memory for new in Action)
    }


def _share(bench: flips.Bench, every: list[Flip], shard: Shard) -> list[Flip]:
    """The shard's flips. Callees that end up in one function go together, since they interact."""
    tops: dict[int, set[int]] = defaultdict(set)
    for flip in every:
        tops[flip.callee].update(filter(bench.size, bench.cone(flip)))
    homes = {callee: callee if len(found) > 1 else min(found) for callee, found in tops.items()}
    return [flip for flip in every if homes[flip.callee] % shard.of == shard.number]


class Screen:
    """Ranks a shard's flips. `learned` holds what `memory` did not."""

    def __init__(
        self, bench: flips.Bench, rollout: Rollout, network: Network, memory: Memory, shard: Shard
    ) -> None:
        self._bench, self._memory = bench, memory
        self.learned: dict[int, Known] = {}
        rows = flips.rows_by_pair(rollout.decisions)
        scores = network.scores(rollout.decisions["features"]) / SCORE_UNIT
        backing = (scores * (2 * rollout.decisions["action"] - 1)).clip(0, 3 * _SURE_SCORE).tolist()
        repeated = {pair: old for pair, old in bench.script.items() if 1 < len(old) <= 64}
        singles = flips.single_calls({p: old for p, old in repeated.items() if bench.may_flip(*p)})
        self._flips = _share(bench, bench.candidates() + singles, shard)
        self._backing = {
            flip: min(backing[row] for caller in flip.callers for row in rows[caller, flip.callee])
            for flip in self._flips
        }
        self._samples: dict[_Way, tuple[float, dict[str, float]]] = {}
        for flip in self._backing:
            if known := memory.get(hash(flip)):
                self._sample(flip, known.in_place, known.moved)

    def _changes(self, flip: Flip) -> Counter[Action]:
        """How many calls it turns to each answer."""
        return Counter(
            new[min(call, len(new) - 1)]
            for caller, new in flip.answers
            for call, old in enumerate(self._bench.answers(caller, flip.callee))
            if old != new[min(call, len(new) - 1)]
        )

    def _sample(self, flip: Flip, in_place: float, moved: dict[str, float]) -> None:
        """Keep the least that a call to the callee has added."""
        for answer, calls in self._changes(flip).items():
            way = flip.callee, answer
            if way not in self._samples or in_place / calls < self._samples[way][0]:
                self._samples[way] = in_place / calls, moved

    def _surroundings(self, flip: Flip) -> int:
        """A hash of all that the flip's worth depends on."""
        functions = [flip.callee, *sorted(self._bench.cone(flip))]
        state = [self._bench.retires(flip), *map(self._bench.digest, functions)]
        return zlib.crc32(repr(state).encode())

    def note(self, outcome: flips.Outcome) -> None:
        """Call this before the bench accepts it."""
        flip, in_place = outcome.flip, outcome.added_bytes - self._bench.price(outcome.moved)
        known = Known(in_place, outcome.moved, self._surroundings(flip), outcome.twin)
        self.learned[hash(flip)] = known
        self._sample(flip, in_place, outcome.moved)
        del self._backing[flip]

    def hopes(self) -> list[Hope]:
        bench, kept, found = self._bench, self._bench.kept_twins(), []
        for flip in self._flips:
            known = self.learned.get(key := hash(flip)) or self._memory.get(key)
            if known and known.twin and self._changes(flip) and not bench.size(flip.callee):
                size = known.moved[bench.symbol(flip.callee)]
                added = known.in_place + bench.price(known.moved) - size
                outcome = flips.Outcome(flip, added, bench.cone(flip), {}, {}, known.twin)
                found.append(Hope(outcome, 0 if known.twin in kept else size))
        return [each for each in found if each.outcome.added_bytes <= -MIN_GAIN_BYTES]

    def _guess(self, flip: Flip, answer: Action, calls: int) -> float | None:
        """The bytes that it would add: infinity if it is known not to gain, None with no clue."""
        bench, known = self._bench, self._memory.get(hash(flip))
        retired = bench.worth(flip.callee) if bench.retires(flip) else 0
        if known:
            added = known.in_place + bench.price(known.moved)
            if known.surroundings == self._surroundings(flip):
                return added if added <= -MIN_GAIN_BYTES else math.inf
            return min(added, known.in_place - retired) if retired else added
        if (flip.callee, answer) not in self._samples:
            return None
        each, moved = self._samples[flip.callee, answer]
        brings_in = answer is Action.KEEP and not bench.size(flip.callee)
        return each * calls - retired + (bench.price(moved) if brings_in else 0)

    def ranked(self) -> list[Flip]:
        """The flips that may gain, those first that promise the most for their work."""
        costs = {
            flip: self._bench.work(self._bench.cone(flip))
            * math.exp((backing / _SURE_SCORE) ** 2)
            * (_ONE_OF_SEVERAL_CALLS if len(flip.answers[0][1]) > 1 else 1)
            for flip, backing in self._backing.items()
        }
        priced, probed = [], set[_Way]()
        for flip in sorted(costs, key=costs.__getitem__):
            for answer, calls in self._changes(flip).most_common(1):
                if (added := self._guess(flip, answer, calls)) is None:
                    times: float = _AFTER_A_LOSS if (flip.callee, answer) in probed else 1
                    probed.add((flip.callee, answer))
                elif added < 0:
                    times = _AFTER_A_GAIN / (1 - added / 20)
                else:
                    times = _AFTER_A_LOSS + added / _LOSS_BYTES_PER_TIME
                priced.append((costs[flip] * times, flip))
        return [flip for price, flip in sorted(priced) if price < math.inf]
