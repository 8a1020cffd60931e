"""Follows each link's output, and each file that is made from one, to where it ends up."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mlinline.builds.observed import Files
from mlinline.builds.recording import Command

Origins = frozenset[Command]
"""The links whose outputs something depends on."""


@dataclass(frozen=True)
class Product:
    digest: str
    origins: Origins
    maker: Command | None  # None if the file was changed by no command that can be repeated.
    program: Command  # That made the last form of it whose size can be measured.
    is_copy: bool = False


class Products:
    """Each file is known by a handle, which follows it through renames."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._known: dict[tuple[int, int], tuple[int, Product]] = {}
        self.second_names: list[str] = []  # Hard links, which a handle does not follow.
        self.unexplained: dict[str, Origins] = {}  # By digest.

    def __bool__(self) -> bool:
        return bool(self._known)

    def add(self, real: str, product: Product) -> None:
        facts = os.fstat(handle := os.open(real, os.O_PATH))
        if earlier := self._known.pop(key := (facts.st_dev, facts.st_ino), None):
            os.close(earlier[0])
        self._known[key] = handle, product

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
        if not (known := self._known.get((facts.st_dev, facts.st_ino))):
            return None
        if (digest := self._files.keep(real)) == (product := known[1]).digest:
            return product
        self.unexplained[digest] = product.origins
        return replace(product, digest=digest, maker=None)

    def surviving(self) -> Iterator[tuple[str, Product]]:
        reals = [os.readlink(f"/proc/self/fd/{handle}") for handle, _ in self._known.values()]
        for real in reals:
            if product := self.at(real):
                yield self._files.shown(real), product
        for path in self.second_names:
            if (real := self._files.real(path)) not in reals and (product := self.at(real)):
                yield path, replace(product, is_copy=True)
