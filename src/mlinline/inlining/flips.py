"""Measures what flipped decisions are each worth in linked bytes, many in one compile.

A flip can change its caller and every function that the caller was inlined into: its cone.
Flips whose cones do not overlap share a compile, which rebuilds the cones and nothing else. All
other decisions stay as they were, and a call that only the flip brings about is not inlined.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlinline.compile.rollout import Action, Answers, Pair, Rollout, Script, Session
from mlinline.inlining import pieces
from mlinline.linkmodel.atoms import FUNCTION, Atom
from mlinline.linkmodel.link import Shares
from mlinline.toolchain import symbols

# Compile time is counted in bytes of code, so that plans do not depend on the machine.
_FUNCTION_WORK = 100
SLICE_WORK = 1200
_SLICES_PER_COMPILE = 64  # Even an empty slice declares all of the module's functions.


class Flip(NamedTuple):
    """New answers for the calls to `callee`, for some of its callers."""

    callee: int
    answers: tuple[tuple[int, Answers], ...]

    @property
    def callers(self) -> list[int]:
        return [caller for caller, _ in self.answers]


_Twin = tuple[int, Hashable, frozenset[Hashable]]


def _hashed(twin: _Twin) -> int:
    """The same in every process."""
    size, shape, uses = twin
    return 1 + zlib.crc32(repr((size, shape, sorted(map(str, uses)))).encode())


class Code(NamedTuple):
    size: int
    uses: frozenset[str]  # Functions, variables and imports.
    shape: int  # Equal for functions that could be folded, were their callees equal.


@dataclass(frozen=True)
class Outcome:
    flip: Flip
    added_bytes: float
    cone: frozenset[int]
    code: dict[str, Code]  # Of the functions in the cone that are emitted.
    moved: dict[str, float]  # Bytes of the functions that it brings in (+) or makes unused (-).
    twin: int = 0  # A hash of the callee's code, if it brings that in and a linker could fold it.
    in_place: float = 0  # `added_bytes`, but for the callee's own coming or going.


def rows_by_pair(decisions: NDArray[np.void]) -> dict[Pair, list[int]]:
    """Where each pair's decisions stand in the log."""
    rows: dict[Pair, list[int]] = defaultdict(list)
    for row, pair in enumerate(decisions[["caller", "callee"]].tolist()):
        if -1 not in pair:
            rows[pair].append(row)
    return dict(rows)


def script_of(decisions: NDArray[np.void]) -> dict[Pair, Answers]:
    actions = list(map(Action, decisions["action"].tolist()))
    return {
        pair: tuple(actions[row] for row in rows) for pair, rows in rows_by_pair(decisions).items()
    }


def answers_of(flips: Iterable[Flip]) -> dict[Pair, Answers]:
    """The entries of a script that the flips replace."""
    return {(caller, flip.callee): new for flip in flips for caller, new in flip.answers}


def single_calls(script: Script) -> list[Flip]:
    """The flip of each call by itself."""
    return [
        Flip(callee, ((caller, (*old[:call], old[call].opposite, *old[call + 1 :])),))
        for (caller, callee), old in script.items()
        for call in range(len(old))
    ]


def _code(atoms: Sequence[Atom], spared: Container[str]) -> dict[str, Code]:
    """An object's functions. A nameless section that points back at one is its jump table."""
    return {
        atom.names[0]: Code(
            atom.size
            + sum(
                atoms[i].size for i in atom.uses if not atoms[i].names and index in atoms[i].uses
            ),
            frozenset(atoms[i].names[0] for i in atom.uses if atoms[i].names),
            zlib.crc32(atom.names[0].encode()) if atom.names[0] in spared else atom.code_hash,
        )
        for index, atom in enumerate(atoms)
        if atom.flags & FUNCTION
    }


class Bench:
    """A module under one set of decisions, on which flips are measured and kept.

    It starts from a `rollout` of the whole module, and learns each function's size and what the
    function refers to. From then on it compiles only slices: the few functions that a flip can
    change. `shares` turns their bytes into bytes of the linked program.

        bench = Bench(session, session.base(network), shares)
        batch, rest = bench.batch(bench.candidates())  # Flips that can share a compile.
        outcomes = bench.measure(batch)                # The decisions stay as they were.
        bench.accept([each for each in outcomes if each.added_bytes < 0])
        session.compile(NEVER, bench.script)           # The object, with the accepted flips.

    `sweep` and `pursue` repeat the middle steps until a given amount of work is spent. A bench is
    valid until its session compiles anything else.
    """

    def __init__(
        self,
        session: Session,
        rollout: Rollout,
        shares: Shares,
        cuts: Sequence[Pair] = (),
        trusts_object: bool = False,
    ) -> None:
        """`cuts` are inlined calls to treat as kept: see `pieces`.

        A slice gives nearly every function the size that it has in the rollout's object.
        `trusts_object` takes the sizes from there, which saves a compile of the module.
        """
        self._session, self._shares = session, shares
        self._pieces = {piece for _, piece in cuts}
        script = pieces.script_after(script_of(rollout.logged), cuts)
        self._symbols = [function.symbol for function in session.functions]
        self._numbers = {symbol: number for number, symbol in enumerate(self._symbols)}
        self._callees: dict[int, dict[int, Answers]] = defaultdict(dict)
        self._callers: dict[int, set[int]] = defaultdict(set)
        self._cones: dict[int, frozenset[int]] = {}
        self._copies: dict[int, int] = {}
        self._ruled = set(rows_by_pair(rollout.fixed))
        self._stale: set[int] = set()  # Changed since the session optimised them.
        for (caller, callee), answers in script.items():
            self._callees[caller][callee] = answers
            self._callers[callee].add(caller)

        emitted = {name for atom in rollout.atoms if atom.flags & FUNCTION for name in atom.names}
        self._roots = [
            function.symbol
            for function in session.functions
            if function.symbol in emitted - shares.dead
            and (
                function.address_taken
                or not (function.discardable or function.symbol in shares.droppable)
            )
        ]
        alive = {self._numbers[name] for name in emitted - shares.dead if name in self._numbers}
        is_plain = trusts_object and not (cuts or any(map(symbols.is_made_up, emitted)))
        real = _code(rollout.atoms, shares.spared) if is_plain else {}
        self._code = {name: code for name, code in real.items() if self._numbers.get(name) in alive}
        first = session.slicing(script, set() if real else alive | self._pieces, rollout.outlined)
        self._code |= _code(first, shares.spared)
        self._roots += shares.droppable - self._reach(self._code)  # They only call each other.
        self._settle()

    @property
    def script(self) -> dict[Pair, Answers]:
        return {
            (caller, callee): answers
            for caller, callees in self._callees.items()
            for callee, answers in callees.items()
        }

    def answers(self, caller: int, callee: int) -> Answers:
        return self._callees[caller][callee]

    def _settle(self) -> None:
        self._live = self._reach(self._code)
        if self._shares.folds:
            self._twins = Counter(self._twin(self._code[n]) for n in self._live & self._code.keys())

    def kept_twins(self) -> set[int]:
        """The program's functions, as `Outcome.twin` has them."""
        return set(map(_hashed, self._twins)) if self._shares.folds else set()

    def _twin(self, code: Code) -> _Twin:
        """What the functions that the linker folds into one have in common, their size first."""
        known = self._code
        return (
            code.size,
            code.shape,
            frozenset(known[n].shape if n in known else n for n in code.uses),
        )

    def _folded_away(self, names: Sequence[str], code: Mapping[str, Code], live: set[str]) -> int:
        """How many more bytes folding saves, once these functions are as in `code` and `live`."""
        change = Counter(self._twin(code[n]) for n in names if n in live and n in code)
        change.subtract(
            self._twin(self._code[n]) for n in names if n in self._live and n in self._code
        )
        return sum(
            twin[0] * (max(0, self._twins[twin] + more - 1) - max(0, self._twins[twin] - 1))
            for twin, more in change.items()
        )

    def _reach(self, code: Mapping[str, Code]) -> set[str]:
        live, fresh = set(), set(self._roots)
        while fresh:
            live |= fresh
            fresh = set().union(*[code[name].uses for name in fresh if name in code]) - live
        return live

    def _cost(self, name: str, code: Mapping[str, Code]) -> float:
        if name not in code:
            return self._shares.imports.get(name, 0)
        return code[name].size * self._shares.functions.get(name, 1)

    def cone(self, flip: Flip) -> frozenset[int]:
        return frozenset().union(*map(self._cone_of, flip.callers))

    def _cone_of(self, function: int) -> frozenset[int]:
        if function not in self._cones:
            cone, pending = set(), [function]
            while pending:
                if (found := pending.pop()) not in cone:
                    cone.add(found)
                    pending += [
                        up
                        for up in self._callers[found]
                        if Action.INLINE in self._callees[up][found]
                    ]
            self._cones[function] = frozenset(cone)
        return self._cones[function]

    def size(self, function: int) -> int:
        """The function's bytes in the object, or 0 if it is not there."""
        name = self._symbols[function]
        return self._code[name].size if name in self._live and name in self._code else 0

    def digest(self, function: int) -> Hashable:
        """Changes with the function's code."""
        return (size := self.size(function)) and (size, self._code[self._symbols[function]].shape)

    def price(self, moved: Mapping[str, float]) -> float:
        """What the program pays for these functions' bytes."""
        return sum(size * self._shares.of_having(name) for name, size in moved.items())

    def worth(self, function: int) -> float:
        return self.price({self.symbol(function): self.size(function)})

    def is_linked(self, function: int) -> bool:
        return self._symbols[function] in self._live

    def stays(self, function: int) -> bool:
        """Whether the real object has it, and not only the bench."""
        return bool(self.size(function)) and function not in self._pieces

    def saving(self, callee: int) -> float:
        """What the program saves once all calls to the callee are inlined."""
        name = self._symbols[callee]
        is_held = any(
            (up, callee) in self._ruled and Action.KEEP in self._callees[up][callee]
            for up in self._callers[callee]
        )
        if is_held or name in self._roots or name not in self._live:
            return 0
        if name not in self._code:
            return self._shares.imports.get(name, 0)
        return self.worth(callee)

    def copies(self, function: int) -> int:
        """How often the function's code is in the program, by itself and inlined."""
        if function not in self._copies:
            self._copies[function] = 0  # It may be inlined into itself.
            self._copies[function] = bool(self.size(function)) + sum(
                inlined * self.copies(up)
                for up in self._callers[function]
                if (inlined := self._callees[up][function].count(Action.INLINE))
            )
        return self._copies[function]

    def symbol(self, function: int) -> str:
        return self._symbols[function]

    def retires(self, flip: Flip) -> bool:
        """Whether it inlines all calls to the callee that are left."""
        new, callers = dict(flip.answers), self._callers[flip.callee]
        return all(Action.KEEP not in new.get(up, self._callees[up][flip.callee]) for up in callers)

    def work(self, functions: Iterable[int] | None = None) -> int:
        """How long rebuilding these functions, or all that are emitted, takes, in bytes of code."""
        if functions is None:
            functions = filter(self.size, range(len(self._symbols)))
        return sum(self.size(function) + _FUNCTION_WORK for function in functions)

    def may_flip(self, caller: int, callee: int) -> bool:
        """Whether no rule decides these calls, and any of the caller's code reaches the program."""
        is_free = callee in self._callees[caller] and (caller, callee) not in self._ruled
        return is_free and any(map(self.size, self._cone_of(caller)))

    def candidates(self) -> list[Flip]:
        """Each pair's flips, and for a callee with several callers, the flips of all of them."""
        flips = []
        groups: dict[tuple[int, Action], list[tuple[int, Answers]]] = defaultdict(list)
        for caller, callees in list(self._callees.items()):
            for callee, answers in callees.items():
                if not self.may_flip(caller, callee):
                    continue
                for action in Action:
                    if action.opposite in answers:
                        change = caller, (action,)
                        flips.append(Flip(callee, (change,)))
                        groups[callee, action].append(change)
        return flips + [Flip(key[0], tuple(each)) for key, each in groups.items() if len(each) > 1]

    def _affordable(self, flips: Sequence[Flip], work: float) -> list[Flip]:
        costs = accumulate(self.work(self.cone(flip)) for flip in flips)
        return list(flips[: 1 + sum(1 for _ in takewhile(lambda cost: cost < work, costs))])

    def sweep(self, flips: Sequence[Flip], work: float) -> Iterator[list[Outcome]]:
        """Measure the earliest of `flips` that `work` pays for, a batch at a time."""
        waiting = self._affordable(flips, work)
        while waiting and work > 0:
            batch, waiting = self.batch(waiting)
            work -= SLICE_WORK + sum(self.work(self.cone(flip)) for flip in batch)
            yield self.measure(batch)

    def pursue(self, ranked: Callable[[], list[Flip]], work: float) -> Iterator[list[Outcome]]:
        """The same, with the flips ranked anew for each batch."""
        slice_work = max(SLICE_WORK, self.work() // _SLICES_PER_COMPILE)
        while work > 0 and (waiting := ranked()):
            batch, _ = self.batch(self._affordable(waiting, work))
            work -= slice_work + sum(self.work(self.cone(flip)) for flip in batch)
            yield self.measure(batch)

    def batch(self, flips: Sequence[Flip]) -> tuple[list[Flip], list[Flip]]:
        """Take the flips that can share a compile, earlier ones first. Return them and the rest."""
        taken, left = [], []
        changed: set[int] = set()
        callees: set[int] = set()  # Flips may share a callee, if none of them changes it.
        for flip in flips:
            if flip.callee not in changed and flip.answers[0][0] not in changed:
                cone = self.cone(flip)
                if changed.isdisjoint(cone) and callees.isdisjoint(cone):
                    taken.append(flip)
                    changed |= cone
                    callees.add(flip.callee)
                    continue
            left.append(flip)
        return taken, left

    def measure(self, batch: Sequence[Flip]) -> list[Outcome]:
        cones = [self.cone(flip) for flip in batch]
        changed = set[int]().union(*cones)
        made = self._compile(changed, filter(self.size, changed), answers_of(batch))
        self._code |= {
            name: code for name, code in made.items() if self._numbers.get(name) not in changed
        }
        # A function that one flip brings back may be in another's cone, and so far unknown.
        known = made | self._code
        return [
            self._outcome(flip, cone, made, known) for flip, cone in zip(batch, cones, strict=True)
        ]

    def _outcome(
        self, flip: Flip, cone: frozenset[int], made: Mapping[str, Code], known: dict[str, Code]
    ) -> Outcome:
        """Prices the program in which only this flip's cone is as in `made`."""
        own = {name: made[name] for f in sorted(cone) if (name := self._symbols[f]) in made}
        code, shares = known | own, self._shares
        same = all(new.uses == known[name].uses for name, new in own.items())
        live = self._live if same else self._reach(code)
        differing = sorted((live ^ self._live) | own.keys())
        added = sum(self._cost(name, code) for name in differing if name in live)
        added -= sum(self._cost(name, self._code) for name in differing if name in self._live)
        if shares.folds:
            added -= self._folded_away(differing, code, live)
        moved: dict[str, float] = {n: code[n].size for n in sorted(live - self._live) if n in code}
        moved |= {n: -self._code[n].size for n in sorted(self._live - live) if n in self._code}
        added += sum(
            size * (shares.of_having(name) - shares.functions.get(name, 1))
            for name, size in moved.items()
        )
        twin, callee = 0, self._symbols[flip.callee]
        if shares.folds and moved.get(callee, 0) > 0:
            first = self._twin(code[callee])
            twin = 0 if self._twins[first] else _hashed(first)
        in_place = added
        if (callee in live) != (callee in self._live):
            both = sorted(own.keys() & live & self._live)
            in_place = sum(self._cost(n, code) - self._cost(n, self._code) for n in both)
        return Outcome(flip, added, cone, own, moved, twin, in_place)

    def accept(self, outcomes: Sequence[Outcome]) -> None:
        """Make flips of one batch part of the decisions that later ones are measured against."""
        for outcome in outcomes:
            for function in outcome.cone:
                self._code.pop(self._symbols[function], None)
            self._code |= outcome.code
            self._stale |= outcome.cone
            for caller, answers in outcome.flip.answers:
                self._callees[caller][outcome.flip.callee] = answers
        if outcomes:
            self._cones.clear()
            self._copies.clear()
            self._settle()

    def _compile(self, changed: set[int], emit: Iterable[int], flipped: Script) -> dict[str, Code]:
        known = {self._numbers[name] for name in self._code if name in self._numbers} - changed
        script: dict[Pair, Answers] = {}
        rebuild, pending = set(), sorted(changed)
        while pending:
            if (caller := pending.pop()) not in rebuild:
                rebuild.add(caller)
                for callee, answers in self._callees[caller].items():
                    script[caller, callee] = answers = flipped.get((caller, callee), answers)
                    if callee in self._stale and (Action.INLINE in answers or callee not in known):
                        pending.append(callee)
        return _code(self._session.slice(script, rebuild, emit, known), self._shares.spared)
