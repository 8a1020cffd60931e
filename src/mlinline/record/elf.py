"""The little of ELF that is needed while recording, or to edit a program's table of libraries."""

import os
import struct
from typing import NamedTuple

from mlinline.toolchain import symbols

_PROGBITS, _DYNAMIC, _VERSIONS_NEEDED = 1, 6, 0x6FFFFFFE
_EXECUTE = 4
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29


class _Section(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    info: int


def _layout(content: bytes) -> tuple[str, str]:
    """For `struct`: the byte order, and the code of an address."""
    return "<" if content[5:6] == b"\1" else ">", "Q" if content[4:5] == b"\2" else "I"


def _sections(content: bytes) -> list[_Section]:
    """Empty unless it is a whole ELF executable or shared library."""
    order, word = _layout(content)
    try:
        header = struct.unpack_from(f"{order}4s12xH6x3{word}10x2H", content)
        magic, kind, _, _, start, step, count = header
        rows = [
            struct.unpack_from(f"{order}4xI4{word}2I", content, start + number * step)
            for number in range(count if magic == b"\x7fELF" and kind in (2, 3) else 0)
        ]
    except struct.error:
        return []
    return [_Section(kind, flags, *rest) for kind, flags, _, *rest in rows]


def is_program(content: bytes) -> bool:
    """Whether it has code in sections, which can be measured. A file of debug data has none."""
    return content.startswith(symbols.WASM) or any(
        each.kind == _PROGBITS and each.flags & _EXECUTE for each in _sections(content)
    )


def searching(content: bytes, libraries: set[str]) -> bytes:
    """The same program, but one that looks for `libraries` by LD_LIBRARY_PATH first.

    A loader prefers an RPATH to that variable, and takes a library that is named with a folder
    from there alone. Neither edit moves a byte: the file's name is the end of its path.
    """
    (order, word), sections, edited = _layout(content), _sections(content), bytearray(content)

    def without_folder(table: _Section, at: int) -> int:
        start = sections[table.link].offset + at
        folder, slash, name = content[start : content.index(b"\0", start)].rpartition(b"/")
        return at + len(folder + slash) if os.fsdecode(name) in libraries else at

    for section in sections:
        if section.kind == _DYNAMIC:
            entry = struct.Struct(f"{order}2{word}")
            for at in range(section.offset, section.offset + section.size, entry.size):
                tag, value = entry.unpack_from(content, at)
                if tag == _NEEDED:
                    entry.pack_into(edited, at, tag, without_folder(section, value))
                elif tag == _RPATH:
                    entry.pack_into(edited, at, _RUNPATH, value)
        elif section.kind == _VERSIONS_NEEDED:
            at = section.offset
            for _ in range(section.info):
                file, _, following = struct.unpack_from(f"{order}4x3I", content, at)
                struct.pack_into(f"{order}I", edited, at + 4, without_folder(section, file))
                at += following
    return bytes(edited)
