"""Finds one profile's functions in another, whose sources may lie under another path."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from mlinline.profile.text import MEMORY_SIZES, Profile, Record
from mlinline.support import MlinlineError


def split(name: str) -> tuple[str, str]:
    """A local symbol's module and its own name. Before LLVM 18 a colon stood between them."""
    found = re.fullmatch(r"(.*);(.*)", name) or re.fullmatch(r"(.*\.\w+):([^:]*)", name)
    return (found[1], found[2]) if found else ("", name)


def renamed(record: Record, name: str, rename: Callable[[str], str]) -> Record:
    """The record under `name`, with the functions in its value profiles renamed."""
    values = dict(record.values)
    for kind in values.keys() - {MEMORY_SIZES}:
        values[kind] = tuple(tuple((rename(to), n) for to, n in site) for site in values[kind])
    return replace(record, name=name, values=tuple(values.items()))


def _common_ending(*paths: str) -> int:
    parts = zip(*(reversed(["", *path.split("/")]) for path in paths), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], parts)))


class Matcher:
    """Looks names up in `target`. `prefixes` holds OLD=NEW for the start of a module's path."""

    def __init__(self, target: Profile, prefixes: Sequence[str] = ()) -> None:
        if wrong := [each for each in prefixes if "=" not in each]:
            raise MlinlineError(f"--map-prefix {wrong[0]} has no '='. Give OLD=NEW.")
        self._prefixes = [each.partition("=")[::2] for each in prefixes]
        self._records: dict[str, list[Record]] = defaultdict(list)
        self._locals: dict[tuple[str, str], set[str]] = defaultdict(set)
        for record in target.records:
            self._records[record.name].append(record)
            module, own = split(record.name)
            if module:
                self._locals[os.path.basename(module), own].add(record.name)

    def _names(self, name: str) -> list[str]:
        """For a local symbol: those in a file of the same name whose paths end most alike."""
        module, own = split(name)
        for old, new in self._prefixes:
            if module and module.startswith(old):
                module = new + module.removeprefix(old)
                break
        if not module:
            return [name] if name in self._records else []
        likeness = {
            other: _common_ending(module, split(other)[0])
            for other in self._locals.get((os.path.basename(module), own), ())
        }
        return [other for other in likeness if likeness[other] == max(likeness.values())]

    def name(self, name: str) -> str:
        """What the target calls it, if that is clear."""
        names = self._names(name)
        return names[0] if len(names) == 1 else name

    def find(self, record: Record) -> Record | str:
        """The target's record of the same function, or why there is none."""
        names = self._names(record.name)
        if not names:
            return "not in the other profile"
        if len(names) > 1:
            return "several modules match; give --map-prefix"
        alike = [each for each in self._records[names[0]] if each.hash == record.hash]
        if not alike:
            return "its hash differs"
        return next(
            (each for each in alike if each.shape == record.shape), "its number of counters differs"
        )
