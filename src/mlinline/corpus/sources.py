"""Compiles the entries of a compilation database to bitcode."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from mlinline.corpus import command, database, driver
from mlinline.corpus.skips import Skip
from mlinline.corpus.units import Unit, run_clang, unique_names
from mlinline.model import Place, Policy, shipped
from mlinline.support import files
from mlinline.toolchain import Toolchain, loading

# Passes iterate over use lists, so their order must survive for the object to be the same.
UNOPTIMISED = ("-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes")


def jobs(path: Path, toolchain: Toolchain) -> Iterator[tuple[str, Callable[[], Unit]]]:
    """For each entry, its module's name and what makes it or raises Skip."""
    entries = database.read(path)
    headers = {entry.source.name: entry.source for entry in entries}
    seen = set()
    for name, entry in zip(unique_names([each.source for each in entries]), entries, strict=True):
        yield name, _repeated if entry in seen else partial(_compile, entry, toolchain, headers)
        seen.add(entry)


def is_source(name: str) -> bool:
    return bool(driver.SOURCES.fullmatch(name))


def _repeated() -> Unit:
    raise Skip("repeats an earlier entry")


def _compile(entry: database.Entry, toolchain: Toolchain, headers: dict[str, Path]) -> Unit:
    frontend, dropped = driver.plan_entry(entry, toolchain)
    lto = command.lto_of(frontend)
    with files.scratch() as scratch:
        bitcode = scratch / "module.bc"
        output = [*UNOPTIMISED, "-o", str(bitcode)]
        if lto == "thin":
            # Most of the gain is in the compiles, which training then builds on.
            policy = Policy.of(shipped().networks[Place.THIN_COMPILE])
            output = ["-emit-llvm-bc", loading.of(toolchain, policy).for_frontend, *output[-2:]]
        if "-fmodules" in frontend:
            output.append(f"-fmodules-cache-path={scratch}")
        # A precompiled header may be missing, stale, or another compiler's.
        textual = _with_textual_headers(frontend, entry.directory, headers)
        if textual != frontend:
            with contextlib.suppress(Skip):
                run_clang([toolchain.clang, *textual, *output], entry.directory)
        if not bitcode.exists():
            run_clang([toolchain.clang, *frontend, *output], entry.directory)
        backend = command.backend(frontend[:-1])
        return Unit(bitcode.read_bytes(), backend, entry.directory, lto, dropped)


def _with_textual_headers(
    arguments: Sequence[str], directory: Path, headers: dict[str, Path]
) -> list[str]:
    """Name each precompiled header's source instead. `headers` has the database's own files."""
    result, included = [], set()
    words = iter(arguments)
    for word in words:
        if word not in ("-include", "-include-pch"):
            result.append(word)
            continue
        header = next(words)
        if word == "-include-pch" and (found := command.PRECOMPILED.fullmatch(header)):
            header = found[1]
        if not (directory / header).is_file():
            header = str(headers.get(Path(header).name, header))
        if (path := os.path.realpath(directory / header)) not in included:
            included.add(path)
            result += ["-include", header]
    return result
