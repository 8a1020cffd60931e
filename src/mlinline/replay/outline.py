"""What others rely on in a linked program: what it offers, and what has a place of its own."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mlinline.compile import Flags
from mlinline.record.recording import Command
from mlinline.replay import linker_script, offers, relink
from mlinline.replay.linker_script import Rule
from mlinline.replay.offers import Offers
from mlinline.replay.replay import Replay
from mlinline.support import files
from mlinline.toolchain import Toolchain, calls, symbols
from mlinline.toolchain.calls import Graph, Span

_ALLOC = 2


class Member(NamedTuple):
    name: str
    data_bytes: int  # 0 for a function, whose size may change.


@dataclass(frozen=True)
class Place:
    """What one rule of a script took, or a section that the sources name."""

    span: Span  # Its region is the section of the program.
    members: Sequence[Member] = ()  # By address.
    padding_bytes: int = 0  # The most of its bytes that may be for alignment.
    may_shrink: bool = False
    is_ordered: bool = True
    kept: frozenset[str] = frozenset()  # The global symbols that a KEEP asks for.
    # What came along with a whole file: its copies of inline functions, and its local variables.
    incidental: frozenset[str] = frozenset()

    @property
    def bytes(self) -> int:
        return self.span.end - self.span.begin


@dataclass(frozen=True)
class Outline:
    offers: Offers
    places: Mapping[str, Place] = field(default_factory=dict)
    calls: Graph = field(default_factory=dict)  # Only if a place has code.
    strays: frozenset[str] = frozenset()  # Sections for which its script has no rule.
    start: frozenset[str] = frozenset()  # What is at an image's first byte, if it runs from there.
    entry: frozenset[str] = frozenset()  # What is at its entry point.
    has_code: bool = True


def with_symbols(
    replay: Replay, link: Command, flags: Flags, scripts: Mapping[str, Path] = {}
) -> Path:
    """The link's output, but not stripped, and with these files in place of its scripts."""
    made, strips, more = replay.make(flags), {*relink.STRIPS}, []
    if relink.is_wasm(replay.stored, link):  # Its names are debug information, and demangled.
        strips, more = {*relink.STRIPS, "-S", "--strip-debug"}, ["--no-demangle"]
    if not scripts and not more and strips.isdisjoint(link.argv):
        return made.files[link]
    argv = [*(word for word in replay.linker_words(link, flags) if word not in strips), *more]
    return replay.link(link, argv, made.copy(), flags, scripts).output


def of(replay: Replay, link: Command, flags: Flags) -> Outline:
    """That of the link's output, when the build has `flags` added."""
    toolchain, binary = replay.context.toolchain, replay.make(flags).files[link]
    if symbols.is_wasm(binary) or link.is_partial:  # Nothing has an address yet.
        return Outline(offers.of(replay, link, binary))
    marker = linker_script.Marker()
    scripts, image = _marked_scripts(replay, link, marker), _Image(toolchain, binary)
    names = [row["Name"]["Name"] for row in image.loaded]
    # Most programs have no more to lose than their exports, and need no second link.
    is_ordinary = not scripts and all(map(linker_script.is_ordinary, names))
    is_hosted = ".interp" in names and "-nostartfiles" not in link.driver and image.entry_address
    lends = offers.lends_symbols(replay.stored, link)
    if is_ordinary and (is_hosted or relink.makes_library(link)) and not lends:
        return Outline(offers.of(replay, link, binary, only_exports=True))
    binary = with_symbols(replay, link, flags, scripts if marker.rules else {})
    takes_files = any(rule.takes_whole_files for rule in marker.rules)
    inline = offers.inline_functions(replay, link) if takes_files else frozenset()
    image = _Image(toolchain, binary, inline)
    unruled = [row for row in image.loaded if row["Name"]["Name"] not in marker.words]
    places = {
        f"the script's rule {rule.text}{_repeat(marker.rules, number)}": place
        for number, rule in enumerate(marker.rules)
        if (place := image.between(*linker_script.bounds(number), rule))
    }
    for row in unruled:
        if not linker_script.is_ordinary(name := row["Name"]["Name"]):
            places[f"the section {name}"] = image.section(row)
    places_code = any(not member.data_bytes for each in places.values() for member in each.members)
    spans = [each.span for each in places.values()]
    # lld adds that to fill a page, and it holds nothing.
    strays = frozenset(row["Name"]["Name"] for row in unruled) - {".relro_padding"}
    is_program = not relink.makes_library(link)
    return Outline(
        offers.of(replay, link, binary),
        places,
        calls.graph(toolchain, binary, spans) if places_code else {},
        strays if scripts else frozenset(),
        image.start if scripts else frozenset(),
        image.entry(bool(scripts)) if is_program else frozenset(),
        any(map(symbols.is_code, image.loaded)) or not is_program,
    )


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


class _Image:
    def __init__(self, toolchain: Toolchain, binary: Path, inline: Collection[str] = ()) -> None:
        self._toolchain, self._binary, self._inline = toolchain, binary, inline
        self._sections = {
            row["Index"]: row for row in symbols.rows_of(toolchain, binary, "Section")
        }

    @cached_property
    def _symbols(self) -> list[Any]:
        return symbols.rows_of(self._toolchain, self._binary, "Symbol")

    @cached_property
    def _named(self) -> dict[str, Any]:
        return {row["Name"]["Name"]: row for row in self._symbols}

    @cached_property
    def _sized(self) -> list[Any]:
        kinds = ("Function", "Object")
        sized = (row for row in self._symbols if row["Size"] and row["Type"]["Name"] in kinds)
        return sorted(sized, key=lambda row: (row["Value"], row["Name"]["Name"]))

    @property
    def loaded(self) -> list[Any]:
        return [r for r in self._sections.values() if r["Flags"]["Value"] & _ALLOC and r["Size"]]

    def _within(self, section: Any, begin: int, end: int) -> list[Any]:
        rows = (row for row in self._sized if row["Section"]["Value"] == section["Index"])
        return [row for row in rows if begin <= row["Value"] < end]

    def _place(self, section: Any, begin: int, end: int, padding: int, rule: Rule) -> Place:
        rows = self._within(section, begin, end)
        incidental = _names([row for row in rows if rule.takes_whole_files and self._is_spare(row)])
        return Place(
            Span(begin, end, section["Name"]["Name"]),
            list(map(_member, rows)),
            padding,
            rule.may_shrink,
            is_ordered=section["Type"]["Name"] != "SHT_NOBITS",
            kept=_names([r for r in rows if rule.keeps and r["Binding"]["Name"] != "Local"]),
            incidental=incidental,
        )

    def _is_spare(self, row: Any) -> bool:
        is_local_variable = (row["Binding"]["Name"], row["Type"]["Name"]) == ("Local", "Object")
        return is_local_variable or row["Name"]["Name"] in self._inline

    def section(self, row: Any) -> Place:
        name = row["Name"]["Name"]
        rule = Rule(name, linker_script.may_shrink(name), keeps=False, takes_whole_files=False)
        return self._place(row, row["Address"], row["Address"] + row["Size"], 0, rule)

    def between(self, first: str, second: str, rule: Rule) -> Place | None:
        begin, end = self._named.get(first), self._named.get(second)
        if not (begin and end and (section := self._sections.get(begin["Section"]["Value"]))):
            return None
        padding = max(0, section["AddressAlignment"] - 1)
        return self._place(section, begin["Value"], end["Value"], padding, rule)

    @property
    def entry_address(self) -> int:
        """Thumb's functions have odd addresses. 0 is an entry that the linker did not find."""
        found = symbols.header(self._binary)
        return found.entry & ~1 if found.is_arm else found.entry

    def _at(self, address: int) -> frozenset[str]:
        return _names([row for row in self._sized if address <= row["Value"] <= address | 1])

    @property
    def start(self) -> frozenset[str]:
        stored = (row["Address"] for row in self.loaded if row["Type"]["Name"] != "SHT_NOBITS")
        first = min(stored, default=None)
        if first is None or self.entry_address not in (0, first):
            return frozenset()
        return self._at(first)

    def entry(self, has_script: bool) -> frozenset[str]:
        """With no entry and no script to say what runs first, that is its first code."""
        starts = [row["Address"] for row in self.loaded if symbols.is_code(row)]
        if not has_script:
            return self._at(self.entry_address or min(starts, default=0))
        # GNU ld takes the start of the code for an entry that it cannot find.
        return frozenset() if self.entry_address in (0, *starts) else self._at(self.entry_address)


def _names(rows: Sequence[Any]) -> frozenset[str]:
    return frozenset(_member(row).name for row in rows)


def _member(row: Any) -> Member:
    name = symbols.plain_name(row["Name"]["Name"])
    return Member(name, row["Size"] if row["Type"]["Name"] == "Object" else 0)
