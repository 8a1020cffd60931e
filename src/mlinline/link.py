"""Estimates a linked program's size from its objects, and what each function adds to it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mlinline.corpus.store import Link
from mlinline.rollout import FUNCTION, GLOBAL, IMPORT, ROOT, WEAK, Atom

_Place = tuple[int, int]
"""An object's position in the program, and an atom's in the object."""

_FOLDING_PASSES = 4
_OUTLINED = "OUTLINED_FUNCTION_"


@dataclass(frozen=True)
class Shares:
    """How much of each of a module's functions the linked program pays for."""

    dead: frozenset[str] = frozenset()  # Exported, but dropped by --gc-sections.
    divisor: Mapping[str, float] = field(default_factory=dict)  # How many share one copy.


class Linked:
    """The program that a linker would make of `objects`."""

    def __init__(self, objects: Sequence[Sequence[Atom]], link: Link) -> None:
        self._objects = objects
        self._definition: dict[str, _Place] = {}
        for binding in (GLOBAL, WEAK):
            for place, atom in self._atoms():
                if atom.flags & binding and not atom.flags & IMPORT:
                    for name in atom.names:
                        self._definition.setdefault(name, place)
        self._live = self._mark(link.gc_sections)
        self._class = self._fold() if link.icf else {place: place for place in self._live}
        self._class_size = Counter(self._class.values())
        kept = {group: self._at(place).size for place, group in sorted(self._class.items())}
        self.size = sum(kept.values())

    def _atoms(self) -> Iterable[tuple[_Place, Atom]]:
        for number, atoms in enumerate(self._objects):
            for index, atom in enumerate(atoms):
                yield (number, index), atom

    def _at(self, place: _Place) -> Atom:
        return self._objects[place[0]][place[1]]

    def _resolve(self, place: _Place) -> _Place:
        atom = self._at(place)
        if atom.flags & IMPORT or (atom.flags & WEAK and not atom.flags & GLOBAL):
            return self._definition.get(atom.names[0], place)
        return place

    def _uses(self, place: _Place) -> list[_Place]:
        return [self._resolve((place[0], index)) for index in self._at(place).uses]

    def _mark(self, gc_sections: bool) -> set[_Place]:
        # Without a main, as in a library or firmware, any exported symbol may be an entry.
        from_main = gc_sections and "main" in self._definition
        keeps = ROOT | (0 if from_main else GLOBAL) | (0 if gc_sections else WEAK)
        pending = [
            self._resolve(place)
            for place, atom in self._atoms()
            if (atom.flags & keeps or "main" in atom.names) and not atom.flags & IMPORT
        ]
        live: set[_Place] = set()
        while pending:
            if (place := pending.pop()) not in live:
                live.add(place)
                pending += self._uses(place)
        return live

    def _fold(self) -> dict[_Place, Hashable]:
        """Group the functions with equal code that refer to equal things."""
        uses = {
            place: [used for used in self._uses(place) if self._at(used).names]
            for place in self._live
            if self._at(place).flags & FUNCTION
        }
        group: dict[_Place, Hashable] = {
            place: self._at(place).names[0] if self._at(place).flags & IMPORT else place
            for place in self._live
        }
        group |= {place: (self._at(place).code_hash, self._at(place).size, 0) for place in uses}
        for _ in range(_FOLDING_PASSES):
            numbers: dict[Hashable, int] = {}
            group |= {
                place: numbers.setdefault((group[place], *map(group.get, used)), len(numbers))
                for place, used in uses.items()
            }
        return group

    def shares(self, defined: Sequence[Iterable[str]]) -> list[Shares]:
        """Each object's shares. `defined` names the functions that it had before inlining."""
        dead = [
            frozenset(
                atom.names[0]
                for index, atom in enumerate(atoms)
                if _is_entry(atom) and self._resolve((number, index)) not in self._live
            )
            for number, atoms in enumerate(self._objects)
        ]
        copies = Counter(
            name for _, atom in self._atoms() if atom.flags & WEAK for name in atom.names
        )
        static = Counter(name for names in defined for name in names)
        import os

        result = []
        for number, atoms in enumerate(self._objects):
            divisor: dict[str, float] = {name: copies[name] + 1 for name in defined[number]}
            for index, atom in enumerate(atoms):
                if atom.flags & FUNCTION:
                    place = self._resolve((number, index))
                    folded = self._class_size[self._class[place]] if place in self._live else 1
                    divisor[atom.names[0]] = max(1, copies[atom.names[0]]) * folded
            if os.environ.get("X_STATIC"):
                local = {a.names[0] for a in atoms if a.flags & FUNCTION and not a.flags & WEAK}
                divisor |= {n: static[n] for n in defined[number] if n not in local}
            result.append(Shares(dead[number], {k: v for k, v in divisor.items() if v > 1}))
        return result


def _is_entry(atom: Atom) -> bool:
    return bool(atom.flags & GLOBAL and not atom.flags & IMPORT)


def function_costs(atoms: Sequence[Atom], shares: Shares, kept: Iterable[str]) -> dict[str, float]:
    """The linked bytes that each function of one object accounts for.

    `kept` names the functions that the object must define even if nothing in it calls them.
    """
    exported = set(kept)
    pending = [
        index
        for index, atom in enumerate(atoms)
        if atom.flags & ROOT
        or (_is_entry(atom) and atom.names[0] not in shares.dead)
        or (atom.flags & WEAK and not exported.isdisjoint(atom.names))
    ]
    live: set[int] = set()
    while pending:
        if (index := pending.pop()) not in live:
            live.add(index)
            pending += atoms[index].uses
    sizes = {
        index: float(atoms[index].size) for index in sorted(live) if atoms[index].flags & FUNCTION
    }

    # The outliner numbers its functions afresh in each compile, so their callers pay for them.
    outlined = {index for index in sizes if atoms[index].names[0].startswith(_OUTLINED)}
    if outlined:
        calls = [(user, used) for user in sizes for used in atoms[user].uses if used in outlined]
        callers = Counter(used for _, used in calls)
        for user, used in calls:
            sizes[user] += atoms[used].size / callers[used]
    return {
        atoms[index].names[0]: size / shares.divisor.get(atoms[index].names[0], 1)
        for index, size in sizes.items()
        if index not in outlined
    }
