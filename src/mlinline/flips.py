"""Measures what many flipped decisions are each worth, in one compile.

A flip can change its caller and every function that the caller was inlined into: its cone.
Flips whose cones do not overlap share a compile, in which all other callers repeat the base
run's decisions. Each function that changes then belongs to one flip.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mlinline import link
from mlinline.policy import Policy
from mlinline.rollout import FUNCTION, Pair, Rollout, Session


@dataclass(frozen=True)
class Flip:
    """Answer `action` for every call from `callers` to `callee`."""

    callee: int
    callers: tuple[int, ...]
    action: bool

    @property
    def pairs(self) -> list[Pair]:
        return [(caller, self.callee) for caller in self.callers]


class Base:
    """A compile that flips are measured against."""

    def __init__(
        self, session: Session, policy: Policy, rollout: Rollout, shares: link.Shares
    ) -> None:
        self._session, self._policy, self._shares = session, policy, shares
        self._kept = [function.symbol for function in session.functions if not function.discardable]
        self.rollout = rollout
        self.costs = self._costs(rollout)
        self.rows = rows_by_pair(rollout)
        actions = rollout.decisions["action"].tolist()
        self.script = {
            pair: "".join(str(actions[row]) for row in rows) for pair, rows in self.rows.items()
        }
        self._inlined_into: dict[int, list[int]] = defaultdict(list)
        for (caller, callee), answers in self.script.items():
            if "1" in answers:
                self._inlined_into[callee].append(caller)
        self._cones: dict[int, frozenset[int]] = {}

    def _costs(self, rollout: Rollout) -> dict[str, float]:
        return link.function_costs(rollout.atoms, self._shares, self._kept)

    def cone(self, callers: Iterable[int]) -> frozenset[int]:
        return frozenset().union(*map(self._cone_of, callers))

    def _cone_of(self, function: int) -> frozenset[int]:
        if function not in self._cones:
            cone, pending = set(), [function]
            while pending:
                if (found := pending.pop()) not in cone:
                    cone.add(found)
                    pending += self._inlined_into.get(found, ())
            self._cones[function] = frozenset(cone)
        return self._cones[function]

    def symbols(self, functions: Iterable[int]) -> list[str]:
        return [self._session.functions[function].symbol for function in sorted(functions)]

    def candidates(self) -> list[Flip]:
        """Each pair's flip, and for a callee with several callers, the flips of all of them."""
        flips = []
        callers_of: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for (caller, callee), answers in self.script.items():
            if self.costs.keys().isdisjoint(self.symbols(self._cone_of(caller))):
                continue  # None of this code reaches the linked program.
            for action in (False, True):
                if str(int(not action)) in answers:
                    flips.append(Flip(callee, (caller,), action))
                    callers_of[callee, action].append(caller)
        return flips + [
            Flip(callee, tuple(callers), action)
            for (callee, action), callers in callers_of.items()
            if len(callers) > 1
        ]

    def batches(self, flips: Sequence[Flip]) -> Iterator[list[Flip]]:
        """Split `flips` into sets that can share a compile, earlier ones first."""
        waiting = [(flip, self.cone(flip.callers)) for flip in flips]
        while waiting:
            batch, left = [], []
            changed: set[int] = set()
            callees: set[int] = set()  # Flips may share a callee, if none of them changes it.
            for flip, cone in waiting:
                if flip.callee in changed or not (
                    changed.isdisjoint(cone) and callees.isdisjoint(cone)
                ):
                    left.append((flip, cone))
                else:
                    batch.append(flip)
                    changed |= cone
                    callees.add(flip.callee)
            yield batch
            waiting = left

    def measure(self, batch: Sequence[Flip]) -> tuple[Rollout, list[float]]:
        """Compile with a batch of flips, and return how many linked bytes each one adds."""
        cones = [self.cone(flip.callers) for flip in batch]
        free = frozenset().union(*cones)
        script = {pair: answers for pair, answers in self.script.items() if pair[0] not in free}
        script |= {pair: str(int(flip.action)) for flip in batch for pair in flip.pairs}
        flipped = self._session.compile(self._policy, script)
        costs = self._costs(flipped)

        # A function outside the cones comes or goes when a cone's code starts or stops using it.
        owned = set(self.symbols(free))
        come = costs.keys() - self.costs.keys() - owned
        gone = self.costs.keys() - costs.keys() - owned
        uses_now, uses_before = _Uses(flipped), _Uses(self.rollout)
        added, dropped = [], []
        droppers: dict[str, int] = defaultdict(int)
        for cone in cones:
            symbols = self.symbols(cone)
            change = sum(costs.get(name, 0) - self.costs.get(name, 0) for name in symbols)
            added.append(change + sum(costs[name] for name in uses_now.reach(symbols, come)))
            dropped.append(uses_before.reach(symbols, gone))
            for name in dropped[-1]:
                droppers[name] += 1
        return flipped, [
            change - sum(self.costs[name] / droppers[name] for name in names)
            for change, names in zip(added, dropped, strict=True)
        ]


def rows_by_pair(rollout: Rollout) -> dict[Pair, list[int]]:
    """Where each pair's decisions stand in the log."""
    rows: dict[Pair, list[int]] = defaultdict(list)
    pairs = rollout.decisions[["caller", "callee"]].tolist()
    for row, pair in enumerate(pairs):
        if -1 not in pair:
            rows[pair].append(row)
    return dict(rows)


class _Uses:
    def __init__(self, rollout: Rollout) -> None:
        self._atoms = rollout.atoms
        self._index = {
            name: index
            for index, atom in enumerate(rollout.atoms)
            if atom.flags & FUNCTION
            for name in atom.names
        }

    def reach(self, start: Iterable[str], among: set[str]) -> list[str]:
        """The functions `among` that `start` uses, directly or through others of them."""
        found: dict[str, None] = {}
        pending = [self._index[name] for name in start if name in self._index]
        while among and pending:
            for index in self._atoms[pending.pop()].uses:
                names = self._atoms[index].names
                if names and names[0] in among and names[0] not in found:
                    found[names[0]] = None
                    pending.append(index)
        return list(found)
