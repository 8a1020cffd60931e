"""Reads the names and sizes in a binary."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from mlinline.support import files, process
from mlinline.toolchain.llvm import Toolchain

_OPTIONS = {"Section": "--sections", "Symbol": "--symbols", "DynamicSymbol": "--dyn-symbols"}
WASM = b"\0asm"  # How a WebAssembly file begins.
_WRITE, _ALLOC, EXECUTE = 1, 2, 4


class Memory(NamedTuple):
    """The columns of llvm-size."""

    text: int  # Code, read-only data and unwind tables.
    data: int
    bss: int


def _columns(toolchain: Toolchain, binary: Path) -> Memory:
    table = process.run(
        [toolchain.tool("llvm-size"), "--format=berkeley", "--totals", binary],
        f"cannot measure {binary}. Name a linked program or library.",
    )
    return Memory(*map(int, table.splitlines()[-1].split()[:3]))


def memory(toolchain: Toolchain, binary: Path) -> Memory:
    """Without lld's padding to the end of a page, which holds nothing and varies with the code."""
    text, data, bss = _columns(toolchain, binary)
    rows = rows_of(toolchain, binary, "Section")
    padding = sum(row["Size"] for row in rows if row["Name"]["Name"] == ".relro_padding")
    return Memory(text, data, bss - padding)


def text_bytes(toolchain: Toolchain, binary: Path) -> int:
    return _columns(toolchain, binary).text


def demangled(toolchain: Toolchain, symbols: Iterable[str]) -> dict[str, str]:
    plain = {symbol: symbol for symbol in symbols}
    mangled = [symbol for symbol in plain if re.fullmatch(r"_?_[ZR][\w.$]+", symbol, re.ASCII)]
    tool = toolchain.tool("llvm-cxxfilt")
    with tempfile.NamedTemporaryFile("w", prefix="mlinline-") as words:
        print(*(f"_{symbol.lstrip('_')}" for symbol in mangled), file=words, flush=True)
        said = process.run([tool, "-n", f"@{words.name}"], f"{tool} fails. Install it again.")
    return plain | dict(zip(mangled, said.splitlines(), strict=True))


def _begins(binary: Path, magic: bytes) -> bool:
    with binary.open("rb") as stream:
        return stream.read(len(magic)) == magic


def is_wasm(binary: Path) -> bool:
    return _begins(binary, WASM)


class Header(NamedTuple):
    is_arm: bool  # With 32 bits.
    entry: int  # 0 if the linker found none.


def header(binary: Path) -> Header:
    """Of an ELF file."""
    from elftools.elf.elffile import ELFFile  # Late: `flags` loads this module.

    with binary.open("rb") as stream:
        file = ELFFile(stream)
    return Header(file["e_machine"] == "EM_ARM", file["e_entry"])


def is_code(section: Any) -> bool:
    return bool(section["Flags"]["Value"] & EXECUTE)


def is_made_up(symbol: str) -> bool:
    """Whether it is a mapping symbol of Arm's, or names code that several functions share."""
    return bool(re.match(r"\$[adtx](\.|$)|OUTLINED_FUNCTION_|[^.]+\.at(\.|$)", symbol))


def plain_name(symbol: str) -> str:
    """Without the number that LTO gives a local symbol, which differs between builds."""
    return re.sub(r"(\.(llvm\.)?\d+)+$", "", symbol)


def _wasm_functions(toolchain: Toolchain, binary: Path) -> Counter[str]:
    """From its section of names. A stripped program has only those that it exports."""
    options = ["--print-size", "--radix=d", "--defined-only", "--quiet"]
    said = process.run([toolchain.tool("llvm-nm"), *options, binary], f"cannot read {binary}.")
    sizes: Counter[str] = Counter()
    for _, size, kind, name in (line.split(" ", 3) for line in said.splitlines()):
        if kind in "tTW":
            sizes[name] += int(size)
    return sizes


def rows_of(toolchain: Toolchain, binary: Path, kind: str) -> list[Any]:
    """An ELF file's rows of a kind in _OPTIONS. Other formats give none."""
    if not _begins(binary, b"\x7fELF"):
        return []
    options = ["--elf-output-style=JSON", _OPTIONS[kind]]
    said = process.run(
        [toolchain.tool("llvm-readobj"), *options, binary], f"cannot read {binary}.", quiet=True
    )
    return [row[kind.removeprefix("Dynamic")] for row in json.loads(said)[0][f"{kind}s"]]


def function_bytes(toolchain: Toolchain, binary: Path) -> Counter[str]:
    """Code at one address counts once. Local functions of one name count together."""
    if is_wasm(binary):
        return _wasm_functions(toolchain, binary)
    at_address = {
        (row["Section"]["Value"], row["Value"]): row
        for row in sorted(rows_of(toolchain, binary, "Symbol"), key=lambda row: row["Name"]["Name"])
        if row["Type"]["Name"] == "Function" and row["Section"]["Value"] and row["Size"]
    }
    sizes: Counter[str] = Counter()
    for row in at_address.values():
        # ThinLTO gives a local function a suffix that differs between builds.
        sizes[re.sub(r"\.llvm\.\d+$", "", row["Name"]["Name"])] += row["Size"]
    return sizes


class Section(NamedTuple):
    name: str
    is_code: bool


def section_bytes(toolchain: Toolchain, binary: Path) -> Counter[Section]:
    """The sections that make up the `text` column."""
    if is_wasm(binary):
        return Counter({Section("CODE", True): text_bytes(toolchain, binary)})
    sizes: Counter[Section] = Counter()
    for row in rows_of(toolchain, binary, "Section"):
        flags = row["Flags"]["Value"]
        if flags & _ALLOC and (flags & EXECUTE or not flags & _WRITE):
            sizes[Section(row["Name"]["Name"], bool(flags & EXECUTE))] += row["Size"]
    return sizes


def loaded_sections(toolchain: Toolchain, binary: Path) -> dict[str, bytes]:
    """The content of each section that is in memory when the program runs."""
    if is_wasm(binary):
        with files.scratch() as scratch:
            argv = [toolchain.tool("llvm-objcopy"), binary, bare := scratch / "bare"]
            process.run([*argv, "--strip-all"], f"cannot read {binary}.")
            return {"the module": bare.read_bytes()}
    content, sections = binary.read_bytes(), dict[str, bytes]()
    for row in rows_of(toolchain, binary, "Section"):
        if row["Flags"]["Value"] & _ALLOC:
            name, start, size = row["Name"]["Name"], row["Offset"], row["Size"]
            own = (
                bytes(size)
                if row["Type"]["Name"] == "SHT_NOBITS"
                else content[start : start + size]
            )
            sections[name] = sections.get(name, b"") + own
    return sections


def defined(toolchain: Toolchain, binary: Path) -> tuple[frozenset[str], frozenset[str]]:
    """The symbols that a program defines, and those that it offers to others at run time."""
    if is_wasm(binary):
        return frozenset(_wasm_functions(toolchain, binary)), frozenset()
    kept, exported = (
        frozenset(row["Name"]["Name"].partition("@")[0] for row in rows if row["Section"]["Value"])
        for rows in (rows_of(toolchain, binary, kind) for kind in ("Symbol", "DynamicSymbol"))
    )
    return kept, exported
