"""Estimates a linked program's size from its objects, and what each function adds to it."""

import enum
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mlinline.corpus import Link
from mlinline.linkmodel.atoms import ADDRESS_USED, FUNCTION, GLOBAL, IMPORT, ROOT, WEAK, Atom

_Place = tuple[int, int]
"""An object's position in the program, and an atom's in the object."""

_FOLDING_PASSES = 4


class Pricing(enum.Enum):
    """What a module pays for having a copy of a function that others may have too."""

    EVEN = enum.auto()  # An equal part with those that have one.
    HOPEFUL = enum.auto()  # An equal part with all that could have one.
    EXACT = enum.auto()  # All of it if it is the only copy, else nothing.


@dataclass(frozen=True)
class Shares:
    """How much of a change to one module's functions reaches the linked program.

    A function that is not listed counts in full, and an import that is not listed as nothing.
    """

    dead: frozenset[str] = frozenset()  # Emitted, but dropped by --gc-sections.
    functions: Mapping[str, float] = field(default_factory=dict)  # The part of its size.
    imports: Mapping[str, float] = field(default_factory=dict)  # Bytes for referring to it.
    copies: Mapping[str, float] = field(default_factory=dict)  # Overrides the part for having it.
    folds: bool = False  # The module is the whole program, and its equal functions count once.
    droppable: frozenset[str] = frozenset()  # Always emitted, but linked only while it is called.
    has_icf: bool = False  # The link folds equal functions.
    spared: frozenset[str] = frozenset()  # But not these.

    def of_having(self, name: str) -> float:
        return self.copies.get(name, self.functions.get(name, 1))


class Linked:
    """The program that a linker would make of `objects`.

    `roots` are the symbols that something outside them keeps alive. If they are not given and
    the real link is known, they are found from it, which suits the objects that it was made of.
    """

    def __init__(
        self, objects: Sequence[Sequence[Atom]], link: Link, roots: Iterable[str] | None = None
    ) -> None:
        self._objects, self._link = objects, link
        self._definition: dict[str, _Place] = {}
        for binding in (GLOBAL, WEAK):
            for place, atom in self._atoms():
                if atom.flags & binding and not atom.flags & IMPORT:
                    for name in atom.names:
                        self._definition.setdefault(name, place)
        self.roots = self._find_roots() if roots is None else frozenset(roots)
        self._live = self._mark(self.roots)
        self._spared = self._find_spared() if link.icf_is_safe else set()
        self._class = self._fold() if link.icf else {place: place for place in self._live}
        kept = {group: self._at(place).size for place, group in sorted(self._class.items())}
        live = map(self._at, self._live)
        self._imported = Counter(atom.names[0] for atom in live if atom.flags & IMPORT)
        self.size = sum(kept.values()) + sum(map(self._import_bytes, self._imported))

    def _import_bytes(self, symbol: str) -> int:
        """What calling a shared library adds: symbol, name, version, relocation and stub."""
        is_imported = self._link.dynamic and symbol not in self._definition
        return 24 + len(symbol) + 1 + 2 + 24 + 16 if is_imported else 0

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

    def _mark(self, roots: Container[str]) -> set[_Place]:
        gc_sections = self._link.gc_sections
        # Without a main, as in a library or firmware, any global may be an entry for all we know.
        are_known = gc_sections and (self._link.kept or "main" in self._definition)
        keeps = ROOT | (0 if are_known else GLOBAL) | (0 if gc_sections else WEAK)
        pending = [
            self._resolve(place)
            for place, atom in self._atoms()
            if not atom.flags & IMPORT
            and (atom.flags & keeps or any(n in roots for n in atom.names))
        ]
        self._entries = set(pending)
        return self._reach(pending, set())

    def _reach(self, pending: list[_Place], live: set[_Place]) -> set[_Place]:
        while pending:
            if (place := pending.pop()) not in live:
                live.add(place)
                pending += self._uses(place)
        return live

    def _find_roots(self) -> frozenset[str]:
        """What the real link kept, and nothing here needs, a script or a library needs."""
        roots, kept = {"main", *self._link.exported}, self._link.kept
        if not kept:
            return frozenset(roots)
        live = self._mark(roots)
        left = [
            place
            for place, atom in self._atoms()
            if not atom.flags & IMPORT and not kept.isdisjoint(atom.names)
            if self._resolve(place) == place and place not in live
        ]
        used = {each for place in left for each in self._uses(place) if each != place}
        found = set()
        for place in sorted(left, key=used.__contains__):
            if place not in live:
                found.add(place)
                self._reach([place], live)
        # A table with no global name, such as one of interrupt handlers, keeps all its entries.
        for place, atom in self._atoms():
            if not atom.names and place not in live and found.intersection(self._uses(place)):
                found.update(self._uses(place))
        return frozenset(roots | kept.intersection(n for p in found for n in self._at(p).names))

    def _find_spared(self) -> set[_Place]:
        return {
            self._resolve(place)
            for place, atom in self._atoms()
            if atom.flags & ADDRESS_USED or not self._link.exported.isdisjoint(atom.names)
        }

    def _fold(self) -> dict[_Place, Hashable]:
        """Group the functions with equal code that refer to equal things."""
        uses = {
            place: [used for used in self._uses(place) if self._at(used).names]
            for place in self._live
            if self._at(place).flags & FUNCTION and place not in self._spared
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

    def _calling_objects(self) -> dict[_Place, set[int]]:
        """For each global function that nothing but calls keep in the program, who has those."""
        found: dict[_Place, set[int]] = {
            place: set()
            for place in self._definition.values()
            if self._link.gc_sections and self._at(place).flags & FUNCTION
            if place not in self._entries
        }
        for user in self._live:
            functions = {each for each in self._uses(user) if self._at(each).flags & FUNCTION}
            for used in functions.intersection(found) - {user}:
                if self._at(user).flags & FUNCTION:
                    found[used].add(user[0])
                elif functions != {used} or user not in self._uses(used):  # Else its own table.
                    del found[used]
        return found

    def shares(
        self, defined: Sequence[Iterable[str]], pricing: Pricing = Pricing.EVEN
    ) -> list[Shares]:
        """Each object's shares. `defined` names the functions that it had before inlining.

        A policy moves all copies of a function together, so each bears an equal part of it.
        """
        class_size = Counter(self._class.values())
        copies = Counter(
            name
            for place, atom in self._atoms()
            if atom.flags & WEAK and not atom.flags & IMPORT and self._resolve(place) in self._live
            for name in atom.names
        )
        definers = Counter(name for names in defined for name in names)
        spared = frozenset(name for place in self._spared for name in self._at(place).names)
        result, calling, bodies = [], self._calling_objects(), list(map(set, defined))
        for number, atoms in enumerate(self._objects):
            functions = {name: 1 / (copies[name] + 1) for name in defined[number] if name in copies}
            imports = {
                name: self._import_bytes(name) / (self._imported[name] + 1)
                for name in defined[number]
            }
            dead = set()
            for index, atom in enumerate(atoms):
                place = self._resolve((number, index))
                if not atom.flags & (FUNCTION | IMPORT):
                    continue
                name = atom.names[0]
                if place not in self._live:
                    dead.update(atom.names)
                elif atom.flags & IMPORT:
                    imports[name] = self._import_bytes(name) / max(1, self._imported[name])
                else:
                    twins = class_size[self._class[place]]
                    functions |= {alias: 1 / max(1, copies[alias]) / twins for alias in atom.names}
            own = {name for atom in atoms if not atom.flags & IMPORT for name in atom.names}
            having: dict[str, float] = {}
            if pricing is Pricing.HOPEFUL:
                having = {
                    name: 1 / definers[name] for name in defined[number] if definers[name] > 1
                }
            elif pricing is Pricing.EXACT:
                having = {name: 0 for name in defined[number] if copies[name] > int(name in own)}
            droppable = set()
            for name in defined[number]:
                if copies[name] > 1 or self._definition.get(name) not in calling:
                    continue
                place = self._definition[name]
                others = calling[place] - {number}
                part = 1 / (len(others) + 1)
                # A call from an object that lacks the function's body must stay.
                if any(pricing is Pricing.EXACT or name not in bodies[other] for other in others):
                    part = 0
                if place[0] != number:
                    imports[name] = (
                        part * self._at(place).size / class_size.get(self._class.get(place), 1)
                    )
                elif number in calling[place]:
                    droppable.add(name)
                    having.setdefault(name, part * functions.get(name, 1))
            is_whole = pricing is Pricing.EXACT and self._link.icf and len(self._objects) == 1
            result.append(
                Shares(
                    frozenset(dead),
                    {} if is_whole else functions,
                    imports,
                    having,
                    is_whole,
                    frozenset(droppable),
                    self._link.icf,
                    spared if is_whole else frozenset(),
                )
            )
        return result
