"""Compares two forms of a program part by part: sections, functions and stack frames."""

from collections import Counter
from typing import NamedTuple

from mlinline.builds.build import Build, Remade
from mlinline.compile import Flags
from mlinline.gate import frames
from mlinline.gate.candidate import Size
from mlinline.support import MlinlineError
from mlinline.toolchain import Toolchain, symbols


class Comparison(NamedTuple):
    sections: list[Size]
    functions: list[Size]


def compare(toolchain: Toolchain, name: str, before: Remade, after: Remade) -> Comparison:
    sides = before.folder / name, after.folder / name
    parts, changed = (symbols.section_bytes(toolchain, side) for side in sides)
    sections = [
        Size(n.name, parts[n], changed[n], name, n.is_code)
        for n, _ in (parts | changed).most_common()
    ]
    code, new_code = (symbols.function_bytes(toolchain, side) for side in sides)
    return Comparison(sections, function_sizes(toolchain, name, code, new_code))


def frame_growths(
    build: Build, flags: Flags, name: str, before: Remade, after: Remade
) -> dict[str, frames.Growth]:
    """By symbol. `after` was made with `flags`."""
    if not any(after.frames[name].values()):
        return {}
    try:
        old, new = build.original.calls(name, Flags()), build.calls(name, flags)
    except MlinlineError:  # Each frame is then compared with its own old one, which is stricter.
        old = new = {}
    return frames.grown(
        frames.Stacks(old, before.frames[name]), frames.Stacks(new, after.frames[name])
    )


def grown_frames(
    build: Build, flags: Flags, name: str, before: Remade, after: Remade
) -> list[Size]:
    found = frame_growths(build, flags, name, before, after)
    readable = symbols.demangled(build.context.toolchain, sorted(found))
    return [Size(readable[symbol], *found[symbol], name) for symbol in readable]


def function_sizes(
    toolchain: Toolchain, binary: str, before: Counter[str], after: Counter[str]
) -> list[Size]:
    readable = symbols.demangled(toolchain, sorted(before | after))
    return [Size(name, before[symbol], after[symbol], binary) for symbol, name in readable.items()]
