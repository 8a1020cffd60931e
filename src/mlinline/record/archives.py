"""Reads and writes static libraries in the GNU and BSD forms of `ar`."""

import os
from collections.abc import Sequence
from typing import NamedTuple

REGULAR, THIN = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60


class Member(NamedTuple):
    name: str  # In a thin archive, a path from the archive's folder.
    content: bytes  # Empty in a thin archive.


def is_archive(content: bytes) -> bool:
    return content.startswith((REGULAR, THIN))


def members(data: bytes) -> list[Member]:
    """Raises ValueError if the archive is cut short or malformed."""
    found, names, at = [], b"", len(REGULAR)
    while at < len(data):
        header, at = data[at : at + _HEADER_BYTES], at + _HEADER_BYTES
        name, size = header[:16].rstrip(), int(header[48:58])
        is_table = name in (b"/", b"//", b"/SYM64/")
        size = size if is_table or not data.startswith(THIN) else 0
        content, at = data[at : at + size], at + size + size % 2
        if not header.endswith(b"`\n") or len(content) != size:
            raise ValueError("an archive is cut short")
        if name == b"//":
            names = content
        elif name.startswith(b"#1/"):
            name, content = content[: int(name[3:])].rstrip(b"\0"), content[int(name[3:]) :]
        elif name.startswith(b"/") and not is_table:
            name = names[int(name[1:].rstrip(b"/ ")) :].partition(b"/\n")[0]
        if not is_table and not name.startswith(b"__.SYMDEF"):
            found.append(Member(os.fsdecode(name.removesuffix(b"/")), content))
    return found


def unindexed(parts: Sequence[Member]) -> bytes:
    """A regular archive. `llvm-ar s` adds the index of symbols that a linker needs."""

    def entry(name: bytes, content: bytes) -> bytes:
        header = b"%-16s%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, len(content))
        return header + content + b"\n" * (len(content) % 2)

    names, entries = bytearray(), []
    for name, content in parts:
        entries.append(entry(b"/%d" % len(names), content))
        names += os.fsencode(name) + b"/\n"
    return b"".join([REGULAR, entry(b"//", bytes(names)), *entries])
