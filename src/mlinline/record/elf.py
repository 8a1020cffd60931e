"""Tells a linked ELF program from other files, and edits its table of libraries."""

import io
import os
from typing import Any

from mlinline.toolchain import symbols


def _sections(content: bytes) -> list[Any]:
    """Empty unless it is a whole ELF executable or shared library."""
    from elftools.common.exceptions import ELFError  # Late: it would slow every command's start.
    from elftools.elf.elffile import ELFFile

    try:
        file = ELFFile(io.BytesIO(content))
        return list(file.iter_sections()) if file["e_type"] in ("ET_EXEC", "ET_DYN") else []
    except (ELFError, OverflowError, ValueError):
        return []


def is_program(content: bytes) -> bool:
    """Whether it has code in sections, which can be measured. A file of debug data has none."""
    return content.startswith(symbols.WASM) or any(
        each["sh_type"] == "SHT_PROGBITS" and each["sh_flags"] & symbols.EXECUTE
        for each in _sections(content)
    )


def searching(content: bytes, libraries: set[str]) -> bytes:
    """The same program, but one that looks for `libraries` by LD_LIBRARY_PATH first.

    A loader prefers an RPATH to that variable, and takes a library that is named with a folder
    from there alone. Neither edit moves a byte: the file's name is the end of its path.
    """
    sections, edited = _sections(content), io.BytesIO(content)

    def without_folder(table: Any, offset: int) -> int:
        start = sections[table["sh_link"]]["sh_offset"] + offset
        folder, slash, name = content[start : content.index(b"\0", start)].rpartition(b"/")
        return offset + len(folder + slash) if os.fsdecode(name) in libraries else offset

    for section in sections:
        edited.seek(section["sh_offset"])
        if section["sh_type"] == "SHT_DYNAMIC":
            for tag in section.iter_tags():
                if tag.entry.d_tag == "DT_NEEDED":
                    tag.entry.d_val = without_folder(section, tag.entry.d_val)
                elif tag.entry.d_tag == "DT_RPATH":
                    tag.entry.d_tag = "DT_RUNPATH"
                edited.write(section.structs.Elf_Dyn.build(tag.entry))
        elif section["sh_type"] == "SHT_GNU_verneed":
            for version, _ in section.iter_versions():
                version.entry.vn_file = without_folder(section, version.entry.vn_file)
                written = edited.write(section.structs.Elf_Verneed.build(version.entry))
                edited.seek(version.entry.vn_next - written, io.SEEK_CUR)
    return edited.getvalue()
