"""Reads the names and sizes in a binary."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from mlinline import process
from mlinline.errors import MlinlineError
from mlinline.toolchain.llvm import Toolchain


def demangled(toolchain: Toolchain, symbols: Iterable[str]) -> dict[str, str]:
    plain = {symbol: symbol for symbol in symbols}
    mangled = [symbol for symbol in plain if re.fullmatch(r"_?_[ZR][\w.$]+", symbol, re.ASCII)]
    words = "".join(f"_{symbol.lstrip('_')}\n" for symbol in mangled).encode()
    done = subprocess.run([toolchain.tool("llvm-cxxfilt"), "-n"], input=words, capture_output=True)
    names = done.stdout.decode(errors="replace").split("\n")[:-1]
    if len(names) != len(mangled):
        raise MlinlineError(f"{toolchain.tool('llvm-cxxfilt')} fails. Install LLVM's tools again.")
    return plain | dict(zip(mangled, names, strict=True))


def function_bytes(toolchain: Toolchain, binary: Path) -> Counter[str]:
    """Code at one address counts once. Local functions of one name count together."""
    argv = ["--defined-only", "--print-size", "--radix=d", str(binary)]
    table = process.attempt([toolchain.tool("llvm-nm"), *argv]).stdout
    rows = re.findall(r"(?m)^(\d+) (\d+) [tTwW] (.+)$", table)
    sizes: Counter[str] = Counter()
    for size, name in {at: (int(size), name) for at, size, name in rows if int(size)}.values():
        # ThinLTO gives a local function a suffix that differs between builds.
        sizes[re.sub(r"\.llvm\.\d+$", "", name)] += size
    return sizes


def section_bytes(toolchain: Toolchain, binary: Path) -> Counter[str]:
    """The sections that make up the `text` column of an ELF file."""
    table = process.attempt([toolchain.tool("llvm-readelf"), "-SW", binary]).stdout
    rows = re.findall(r"(?m)^ *\[ *\d+\] (\S+) +\S+ +\w+ \w+ (\w+) \w+ +([A-Za-z]+) ", table)
    sizes: Counter[str] = Counter()
    for name, size, flags in rows:
        if "A" in flags and ("X" in flags or "W" not in flags):
            sizes[name] += int(size, 16)
    return sizes
