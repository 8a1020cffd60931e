"""Reads the names and sizes in a binary."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mlinline.support import process
from mlinline.toolchain.llvm import Toolchain

_WRITE, _ALLOC, _EXECUTE = 1, 2, 4


def text_bytes(toolchain: Toolchain, binary: Path) -> int:
    """The `text` column of llvm-size: code, read-only data and unwind tables."""
    table = process.run(
        [toolchain.tool("llvm-size"), "--format=berkeley", "--totals", binary],
        f"cannot measure {binary}. Name a linked program or library.",
    )
    return int(table.splitlines()[-1].split()[0])


def demangled(toolchain: Toolchain, symbols: Iterable[str]) -> dict[str, str]:
    plain = {symbol: symbol for symbol in symbols}
    mangled = [symbol for symbol in plain if re.fullmatch(r"_?_[ZR][\w.$]+", symbol, re.ASCII)]
    tool = toolchain.tool("llvm-cxxfilt")
    with tempfile.NamedTemporaryFile("w", prefix="mlinline-") as words:
        print(*(f"_{symbol.lstrip('_')}" for symbol in mangled), file=words, flush=True)
        said = process.run([tool, "-n", f"@{words.name}"], f"{tool} fails. Install it again.")
    return plain | dict(zip(mangled, said.splitlines(), strict=True))


def _table(toolchain: Toolchain, binary: Path, kind: str) -> list[Any]:
    """An ELF file's rows of the kind "Section" or "Symbol". Other formats give none."""
    with binary.open("rb") as stream:
        if stream.read(4) != b"\x7fELF":
            return []
    options = ["--elf-output-style=JSON", f"--{kind.lower()}s"]
    said = process.run(
        [toolchain.tool("llvm-readobj"), *options, binary], f"cannot read {binary}.", quiet=True
    )
    return [row[kind] for row in json.loads(said)[0][f"{kind}s"]]


def function_bytes(toolchain: Toolchain, binary: Path) -> Counter[str]:
    """Code at one address counts once. Local functions of one name count together."""
    at_address = {
        row["Value"]: row
        for row in sorted(_table(toolchain, binary, "Symbol"), key=lambda row: row["Name"]["Name"])
        if row["Type"]["Name"] == "Function" and row["Section"]["Value"] and row["Size"]
    }
    sizes: Counter[str] = Counter()
    for row in at_address.values():
        # ThinLTO gives a local function a suffix that differs between builds.
        sizes[re.sub(r"\.llvm\.\d+$", "", row["Name"]["Name"])] += row["Size"]
    return sizes


def section_bytes(toolchain: Toolchain, binary: Path) -> Counter[str]:
    """The sections that make up the `text` column."""
    sizes: Counter[str] = Counter()
    for row in _table(toolchain, binary, "Section"):
        flags = row["Flags"]["Value"]
        if flags & _ALLOC and (flags & _EXECUTE or not flags & _WRITE):
            sizes[row["Name"]["Name"]] += row["Size"]
    return sizes
