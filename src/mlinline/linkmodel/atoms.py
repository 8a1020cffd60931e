"""The pieces of an object that a linker keeps or drops. `native/objects/` makes them."""

from typing import NamedTuple

FUNCTION, GLOBAL, WEAK, ROOT, IMPORT, ADDRESS_USED = 1, 2, 4, 8, 16, 32


class Atom(NamedTuple):
    """A function with its tables, the rest of a section, or an undefined symbol."""

    names: list[str]
    size: int
    flags: int
    code_hash: int
    uses: list[int]  # Positions of the atoms that it refers to.
