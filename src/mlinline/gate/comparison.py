"""Compares two forms of a program part by part: sections, functions and stack frames."""

import re
from collections import Counter
from typing import NamedTuple

from mlinline.builds.build import Remade
from mlinline.gate.candidate import Size
from mlinline.toolchain import Toolchain, symbols


class Comparison(NamedTuple):
    sections: list[Size]
    functions: list[Size]
    grown_frames: list[Size]


def compare(toolchain: Toolchain, name: str, before: Remade, after: Remade) -> Comparison:
    sides = before.folder / name, after.folder / name
    parts, changed = (symbols.section_bytes(toolchain, side) for side in sides)
    sections = [
        Size(n.name, parts[n], changed[n], name, n.is_code)
        for n, _ in (parts | changed).most_common()
    ]
    code, new_code = (symbols.function_bytes(toolchain, side) for side in sides)
    frames = _grown(_frames(before, name, code), _frames(after, name, new_code))
    return Comparison(
        sections,
        function_sizes(toolchain, name, code, new_code),
        function_sizes(toolchain, name, *frames),
    )


def _frames(side: Remade, name: str, code: Counter[str]) -> dict[str, int]:
    """Of each function that the program has. A stripped one does not say which the link dropped."""
    found = dict.fromkeys(code, 0)
    for symbol, size in side.frames[name].items():
        # ThinLTO gives a local function a suffix that differs between builds.
        if (symbol := re.sub(r"\.llvm\.\d+$", "", symbol)) in code or not code:
            found[symbol] = max(size, found.get(symbol, 0))
    return found


def _grown(before: dict[str, int], after: dict[str, int]) -> tuple[Counter[str], Counter[str]]:
    """A function that used to be inlined had its frame in a caller's, so at most the largest."""
    largest = max(before.values(), default=0)
    grown = Counter({n: size for n, size in after.items() if size > before.get(n, largest)})
    return Counter({n: before.get(n, largest) for n in grown}), grown


def function_sizes(
    toolchain: Toolchain, binary: str, before: Counter[str], after: Counter[str]
) -> list[Size]:
    readable = symbols.demangled(toolchain, sorted(before | after))
    return [Size(name, before[symbol], after[symbol], binary) for symbol, name in readable.items()]
