"""What others rely on in a linked program: its exports, and what was put in a place of its own."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mlinline.builds import archives, linker_script, relink, variant
from mlinline.builds.recording import Command
from mlinline.builds.replay import Replay
from mlinline.builds.supply import STRIPS
from mlinline.compile import Flags
from mlinline.support import files, process
from mlinline.toolchain import Toolchain, symbols

_ALLOC = 2
_OBJECTS = (b"\x7fELF", b"BC\xc0\xde", archives.REGULAR)


class Member(NamedTuple):
    name: str
    data_bytes: int  # 0 for a function, whose size may change.


@dataclass(frozen=True)
class Place:
    """What one rule of a script took, or a section that the sources name."""

    bytes: int
    members: Sequence[Member]  # By address.
    padding_bytes: int = 0  # The most of its bytes that may be for alignment.
    may_shrink: bool = False
    is_ordered: bool = True


@dataclass(frozen=True)
class Outline:
    exports: frozenset[str] = frozenset()
    # Those that every user of a C++ header can make for itself, and an optimiser may so drop.
    inline_exports: frozenset[str] = frozenset()
    places: Mapping[str, Place] = field(default_factory=dict)
    strays: frozenset[str] = frozenset()  # Sections for which its script has no rule.
    start: frozenset[str] = frozenset()  # The code at an image's first byte, if it runs from there.


def of(replay: Replay, link: Command, flags: Flags) -> Outline:
    """That of the link's output, when the build has `flags` added."""
    toolchain, made, marker = replay.context.toolchain, replay.make(flags), linker_script.Marker()
    if relink.is_wasm(replay.stored, link):
        return Outline()
    binary, scripts = made.files[link], _marked_scripts(replay, link, marker)
    exports = _exports(replay, link, binary)
    if marker.rules or not set(STRIPS).isdisjoint(link.argv):
        argv = [word for word in variant.linker_words(replay, link, flags) if word not in STRIPS]
        binary = replay.link(link, argv, made.copy(), flags, scripts).output
    image = _Image(toolchain, binary)
    unruled = [row for row in image.loaded if row["Name"]["Name"] not in marker.words]
    places = {
        f"the script's rule {rule.text}{_repeat(marker.rules, number)}": place
        for number, rule in enumerate(marker.rules)
        if (place := image.between(*linker_script.bounds(number), rule.may_shrink))
    }
    for row in unruled:
        if not linker_script.is_ordinary(name := row["Name"]["Name"]):
            places[f"the section {name}"] = image.section(row, linker_script.may_shrink(name))
    if not scripts:
        return Outline(*exports, places)
    # lld adds that to fill a page, and it holds nothing.
    strays = frozenset(row["Name"]["Name"] for row in unruled) - {".relro_padding"}
    return Outline(*exports, places, strays, image.start)


def _repeat(rules: Sequence[linker_script.Rule], number: int) -> str:
    earlier = rules[:number].count(rules[number])
    return f" ({earlier + 1})" if earlier else ""


def _marked_scripts(replay: Replay, link: Command, marker: linker_script.Marker) -> dict[str, Path]:
    """The files to read in place of its scripts. None unless they lay out the program."""
    stored, scratch = replay.stored, replay.folder()
    texts = {
        name: os.fsdecode(stored.file(digest).read_bytes())
        for name, digest in link.inputs.items()
        if b"\0" not in (magic := stored.magic(digest)) and not magic.startswith(b"!<")
    }
    scripts = {name: text for name, text in texts.items() if linker_script.lays_out(text)}
    while included := {
        name: texts[name]
        for text in scripts.values()
        for wanted in re.findall(r'\bINCLUDE\s+"?([^\s"]+)', text)
        for name in texts.keys() - scripts.keys()
        if os.path.basename(name) == os.path.basename(wanted)
    }:
        scripts |= included
    marked = {name: scratch / str(number) for number, name in enumerate(sorted(scripts))}
    for name, file in marked.items():
        files.put(file, os.fsencode(marker.marked(scripts[name])))
    return marked


def _exports(replay: Replay, link: Command, binary: Path) -> tuple[frozenset[str], frozenset[str]]:
    """Of the build's own symbols. Linkers differ in which of theirs and the system's they add."""
    toolchain, stored = replay.context.toolchain, replay.stored
    rows = symbols.rows_of(toolchain, binary, "DynamicSymbol")
    if not (rows := [row for row in rows if row["Section"]["Value"]]):
        return frozenset(), frozenset()
    objects = [
        stored.file(digest)
        for digest in link.inputs.values()
        if (magic := stored.magic(digest)).startswith(_OBJECTS) and not relink.is_shared(magic)
    ]
    files.put(listing := replay.folder() / "objects", process.response_file(objects))
    options = ["--defined-only", "--extern-only", "--just-symbol-name", "--quiet", f"@{listing}"]
    failure = f"cannot read the objects of {link.output}."
    said = process.run([toolchain.tool("llvm-nm"), *options], failure, quiet=True)
    own = {line.partition("@")[0] for line in said.splitlines()}
    bindings = {
        row["Name"]["Name"]: row["Binding"]["Name"]
        for row in rows
        if row["Name"]["Name"].partition("@")[0] in own
    }
    inline = {name for name, kind in bindings.items() if name.startswith("_Z") and kind != "Global"}
    return frozenset(bindings.keys() - inline), frozenset(inline)


class _Image:
    def __init__(self, toolchain: Toolchain, binary: Path) -> None:
        self._binary = binary
        self._sections = {
            row["Index"]: row for row in symbols.rows_of(toolchain, binary, "Section")
        }
        rows = symbols.rows_of(toolchain, binary, "Symbol")
        self._named = {row["Name"]["Name"]: row for row in rows}
        kinds = ("Function", "Object")
        sized = (row for row in rows if row["Size"] and row["Type"]["Name"] in kinds)
        self._sized = sorted(sized, key=lambda row: (row["Value"], row["Name"]["Name"]))

    @property
    def loaded(self) -> list[Any]:
        return [r for r in self._sections.values() if r["Flags"]["Value"] & _ALLOC and r["Size"]]

    def _within(self, section: Any, begin: int, end: int) -> list[Any]:
        rows = (row for row in self._sized if row["Section"]["Value"] == section["Index"])
        return [row for row in rows if begin <= row["Value"] < end]

    def _place(self, section: Any, begin: int, end: int, padding: int, may_shrink: bool) -> Place:
        members = list(map(_member, self._within(section, begin, end)))
        is_table = section["Type"]["Name"] != "SHT_NOBITS"
        return Place(end - begin, members, padding, may_shrink, is_table)

    def section(self, row: Any, may_shrink: bool) -> Place:
        return self._place(row, row["Address"], row["Address"] + row["Size"], 0, may_shrink)

    def between(self, first: str, second: str, may_shrink: bool) -> Place | None:
        begin, end = self._named.get(first), self._named.get(second)
        if not (begin and end and (section := self._sections.get(begin["Section"]["Value"]))):
            return None
        padding = max(0, section["AddressAlignment"] - 1)
        return self._place(section, begin["Value"], end["Value"], padding, may_shrink)

    @property
    def start(self) -> frozenset[str]:
        stored = (row for row in self.loaded if row["Type"]["Name"] != "SHT_NOBITS")
        if not (first := min(stored, key=lambda row: row["Address"], default=None)):
            return frozenset()
        with self._binary.open("rb") as stream:
            header = stream.read(32)
        order: Any = "little" if header[5] == 1 else "big"
        entry = int.from_bytes(header[24 : 24 + 4 * header[4]], order)
        # Thumb's functions have odd addresses. An entry of 0 is one that the linker did not find.
        if entry and entry & ~1 != first["Address"]:
            return frozenset()
        rows = self._within(first, first["Address"], first["Address"] + 2)
        return frozenset(_member(row).name for row in rows)


def _member(row: Any) -> Member:
    name = re.sub(r"(\.(llvm\.)?\d+)+$", "", row["Name"]["Name"])  # LTO numbers local symbols.
    return Member(name, row["Size"] if row["Type"]["Name"] == "Object" else 0)
