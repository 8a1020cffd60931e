"""Paths, which in simulation start with a stand-in such as `[START_DIR]`."""

import functools
from typing import Any

from recipe_lite.errors import no_attribute


@functools.total_ordering
class Path:
    """A base folder and the names below it. It never leaves its base."""

    def __init__(self, base: str, *pieces: str) -> None:
        names: list[str] = []
        for piece in pieces:
            if not isinstance(piece, str):
                raise ValueError(f"a path is made of strings, not {piece!r}")
            for name in piece.split("/"):
                if name == "..":
                    if not names:
                        raise ValueError(f"{'/'.join(pieces)} is outside of {base}")
                    names.pop()
                elif name not in ("", "."):
                    names.append(name)
        self.base = base
        self.pieces = tuple(names)

    def joinpath(self, *pieces: "str | Path") -> "Path":
        for index, piece in enumerate(pieces):
            if isinstance(piece, Path):
                return piece.joinpath(*pieces[index + 1 :])
        return Path(self.base, *self.pieces, *pieces)  # type: ignore[arg-type]

    __truediv__ = joinpath

    @property
    def parent(self) -> "Path":
        return Path(self.base, *self.pieces[:-1])

    @property
    def parents(self) -> list["Path"]:
        return [Path(self.base, *self.pieces[:n]) for n in reversed(range(len(self.pieces)))]

    @property
    def name(self) -> str:
        return self.pieces[-1]

    def __str__(self) -> str:
        return "/".join((self.base, *self.pieces))

    def __repr__(self) -> str:
        return f"Path({', '.join([self.base, *map(repr, self.pieces)])})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | Path) and str(self) == str(other)

    def __lt__(self, other: "Path") -> bool:
        return (self.base, self.pieces) < (other.base, other.pieces)

    def __hash__(self) -> int:
        return hash(str(self))

    def __getattr__(self, name: str) -> Any:
        no_attribute("Path", name)
