"""Follows each compile's and link's output, and all that is made from one, to where it ends up."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mlinline.record.observed import Files
from mlinline.record.recording import Command

Origins = frozenset[Command]
"""The links whose outputs something depends on, or where it has none the compiles and steps."""


@dataclass(frozen=True)
class Product:
    digest: str
    origins: Origins
    maker: Command | None  # None if the file was changed by no command that can be repeated.
    # That made the last form of it whose size can be measured. None if it comes from no link.
    program: Command | None
    is_copy: bool = False


class Products:
    """Each file is known by a handle, which follows it through renames.

    Objects and archives are too many for that, and are known only while their content stays.
    """

    def __init__(self, files: Files) -> None:
        self._files = files
        self._known: dict[tuple[int, int], tuple[int, Product]] = {}
        self._objects: dict[tuple[int, int], Product] = {}
        self.second_names: list[str] = []  # Hard links, which a handle does not follow.
        self.unexplained: dict[str, Origins] = {}  # By digest.

    def __bool__(self) -> bool:
        return bool(self._known or self._objects)

    def add(self, real: str, product: Product) -> None:
        facts = os.fstat(handle := os.open(real, os.O_PATH))
        if earlier := self._known.pop(key := (facts.st_dev, facts.st_ino), None):
            os.close(earlier[0])
        self._known[key] = handle, product

    def add_object(self, real: str, product: Product) -> None:
        facts = os.stat(real)
        if earlier := self._known.pop(key := (facts.st_dev, facts.st_ino), None):
            os.close(earlier[0])
        self._objects[key] = product

    def forget_deleted(self) -> None:
        for key, (handle, _) in list(self._known.items()):
            if not os.fstat(handle).st_nlink:
                os.close(self._known.pop(key)[0])

    def close(self) -> None:
        while self._known:
            os.close(self._known.popitem()[1][0])

    def at(self, real: str) -> Product | None:
        """What the file is now, if it is one of these."""
        try:
            facts = os.stat(real)
        except (OSError, ValueError):
            return None
        if not (known := self._known.get(key := (facts.st_dev, facts.st_ino))):
            found = self._objects.get(key)
            if not found or self._files.digest(real) != found.digest:
                return None
            self._files.keep(real)
            return found
        if (digest := self._files.keep(real)) == (product := known[1]).digest:
            return product
        self.unexplained[digest] = product.origins
        return replace(product, digest=digest, maker=None)

    def surviving(self) -> Iterator[tuple[str, Product]]:
        """Those that come from a link."""
        handles = [handle for handle, product in self._known.values() if product.program]
        reals = [os.readlink(f"/proc/self/fd/{handle}") for handle in handles]
        for real in reals:
            if product := self.at(real):
                yield self._files.shown(real), product
        for path in self.second_names:
            product = self.at(real := self._files.real(path))
            if product and product.program and real not in reals:
                yield path, replace(product, is_copy=True)
