"""Keeps a corpus's latest objects, and estimates its programs' linked sizes from them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlinline.compile import CompileError, Session, WorkerPool, pool
from mlinline.corpus import Corpus, Link
from mlinline.linkmodel.atoms import IMPORT, WEAK, Atom
from mlinline.linkmodel.link import Linked, Pricing, Shares
from mlinline.support import Progress
from mlinline.train import trace
from mlinline.train.checkpoint import State
from mlinline.train.settings import MANY_CODE_BASES

_EVERY_MODULE, _EVERY_CODE_BASE, _OF_MANY = 10, 4, 11
SHARDS = 8  # Of a module that is the whole corpus, for each MiB.
_LEAST_SHARD_BYTES = 16 << 10


@dataclass(frozen=True)
class Score:
    """Estimated linked bytes, without the policy and with it."""

    programs: list[tuple[int, int]]  # Or the code bases, if there are several.
    held_out: tuple[int, int]

    @property
    def ratio(self) -> float:
        """The geometric mean over the programs of size after to size before."""
        logs = [math.log(max(after, 1) / max(before, 1)) for before, after in self.programs]
        return math.exp(sum(logs) / len(logs))

    @property
    def total(self) -> tuple[int, int]:
        return sum(row[0] for row in self.programs), sum(row[1] for row in self.programs)


def _baseline(session: Session, _: None) -> tuple[list[Atom], list[str]]:
    return session.baseline().atoms, [function.symbol for function in session.functions]


def hold_out(corpus: Corpus) -> set[int]:
    """Every fourth code base or eleventh of many, and with only one every tenth module.

    They are counted by size, so that those held out are like the rest.
    """
    numbers = {module: number for number, module in enumerate(corpus.modules)}
    groups, every = [[module] for module in corpus.modules], _EVERY_MODULE
    if corpus.is_general:
        groups, every = list(corpus.code_bases.values()), _EVERY_CODE_BASE
        if len(groups) < every:
            return set()
        every = _OF_MANY if len(groups) >= MANY_CODE_BASES else every
    groups.sort(key=lambda group: -sum(module.bitcode.stat().st_size for module in group))
    return {numbers[module] for group in groups[every // 2 :: every] for module in group}


class Scoreboard:
    """Modules are numbered by their position in the corpus."""

    def __init__(self, corpus: Corpus, progress: Progress, held_out: set[int]) -> None:
        self._corpus, self._progress = corpus, progress
        self.modules = corpus.modules
        self.held_out = held_out
        self._code_base = {m: name for name, modules in corpus.code_bases.items() for m in modules}
        self.set_aside: dict[int, str] = {}  # With the reason.
        self.atoms: list[list[Atom]] = [[] for _ in self.modules]
        self._scored = list(self.atoms)
        self._linked: list[Linked] = []
        self._roots: list[list[str] | None] = [None] * len(corpus.programs)  # The baseline's.
        self._defined: list[list[str]] = [[] for _ in self.modules]
        self._before: list[int] = []

    def compile_baseline(self, workers: WorkerPool, deadline: float | None) -> None:
        def tick(done: int) -> None:
            self._progress.status(f"Compiling the baseline: {done} of {len(self.modules)}")

        results = pool.each(
            workers, _baseline, [(each, None) for each in self.modules], tick, deadline
        )
        errors = {i: error for i, error in enumerate(results) if isinstance(error, CompileError)}
        if len(errors) == len(results):
            raise trace.unusable(self._corpus, errors[0])
        for number, result in enumerate(results):
            if isinstance(result, CompileError):
                self.fail(number, result)
            else:
                self.atoms[number], self._defined[number] = result
        self._before = self._link()

    def state(self) -> State:
        return {
            "atoms": self._scored,
            "defined": self._defined,
            "before": self._before,
            "roots": self._roots,
            "set_aside": sorted(self.set_aside.items()),
        }

    def restore(self, state: State) -> None:
        self.atoms = [[Atom(*row) for row in rows] for rows in state["atoms"]]
        self._defined, self._before = state["defined"], state["before"]
        self._roots = state["roots"]
        self.set_aside = dict(state["set_aside"])
        self._link()

    @property
    def program_bytes(self) -> list[int]:
        """For each module, the baseline's size of its code base, or of its largest program."""
        if self._corpus.is_general:
            totals = self.code_base_bytes
            return [totals[self._code_base[module]] for module in self.modules]
        sizes = [0] * len(self.modules)
        for size, members in zip(self._before[:-1], self._corpus.members, strict=True):
            for number in members:
                sizes[number] = max(sizes[number], size)
        return sizes

    @property
    def code_base_bytes(self) -> Counter[str]:
        return self._by_code_base(self._before)

    def _by_code_base(self, sizes: Sequence[int]) -> Counter[str]:
        totals = Counter[str]()
        for program, size in zip(self._corpus.programs, sizes, strict=False):
            totals[program.code_base] += size
        return totals

    @property
    def held_out_code_bases(self) -> set[str]:
        held = self.held_out if self._corpus.is_general else ()
        return {self._code_base[self.modules[number]] for number in held}

    def shards(self, number: int) -> int:
        """Into how many tasks a round divides a module's flips. It depends on the corpus alone."""
        sizes = self._bytes
        by_share = SHARDS * sizes[number] // max(1, sum(sizes)) * max(1, sizes[number] >> 20)
        return max(1, min(by_share, sizes[number] // _LEAST_SHARD_BYTES))

    @property
    def is_merged(self) -> bool:
        """Whether each program is one module."""
        return all(len(members) == 1 for members in self._corpus.members)

    @property
    def active(self) -> list[int]:
        return [number for number in range(len(self.modules)) if number not in self.set_aside]

    def fail(self, number: int, error: CompileError) -> None:
        """Stop compiling a module. It goes on counting with the object last scored."""
        self.set_aside[number], self.atoms[number] = str(error), self._scored[number]
        self._progress.note(f"Set aside: {error}")

    def shares(self, pricing: Pricing = Pricing.EVEN) -> list[Shares]:
        """Each module's shares in the largest program that has it, as last scored.

        A function is dead only if no program keeps it.
        """
        found: dict[int, Shares] = {}
        programs = zip(self._linked, self._corpus.members, strict=True)
        for linked, members in sorted(programs, key=lambda row: -row[0].size):
            own = linked.shares([self._defined[number] for number in members], pricing)
            for number, shares in zip(members, own, strict=True):
                first = found.setdefault(number, shares)
                found[number] = replace(first, dead=first.dead & shares.dead)
        return [found[number] for number in range(len(self.modules))]

    def score(self) -> Score:
        """Link the current `atoms`."""
        *programs, held_out = zip(self._before, after := self._link(), strict=True)
        if self._corpus.is_general:
            old, new = self.code_base_bytes, self._by_code_base(after)
            programs = [(old[name], new[name]) for name in old]
        return Score(programs, held_out)

    def shares_of_a_newcomer(self) -> dict[str, Shares]:
        """By code base, for a module that is not on the board: it shares what those on it share."""
        copies: dict[str, Counter[str]] = {name: Counter() for name in self._corpus.code_bases}
        for module, atoms in zip(self.modules, self._scored, strict=True):
            weak = (atom for atom in atoms if atom.flags & WEAK and not atom.flags & IMPORT)
            copies[self._code_base[module]].update(name for atom in weak for name in atom.names)
        if self._corpus.objective.is_in_link:  # The link has left one copy of each.
            return dict.fromkeys(copies, Shares())
        return {
            name: Shares(functions={symbol: 1 / (count + 1) for symbol, count in found.items()})
            for name, found in copies.items()
        }

    def _link(self) -> list[int]:
        """Each program's size, and last that of the held-out modules on their own."""
        self._scored = list(self.atoms)
        self._bytes = [sum(atom.size for atom in atoms) for atoms in self.atoms]
        programs = zip(self._corpus.programs, self._corpus.members, self._roots, strict=True)
        self._linked = [
            Linked([self.atoms[number] for number in members], program.link, roots)
            for program, members, roots in programs
        ]
        self._roots = [sorted(linked.roots) for linked in self._linked]
        sizes = [linked.size for linked in self._linked]
        if self._corpus.is_general:
            totals = self._by_code_base(sizes)
            return [*sizes, sum(totals[name] for name in self.held_out_code_bases)]
        return [*sizes, Linked([self.atoms[i] for i in sorted(self.held_out)], Link()).size]
