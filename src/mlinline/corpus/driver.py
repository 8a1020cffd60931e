"""Asks Clang's driver which `clang -cc1` arguments a build's command stands for."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mlinline.corpus import command, response_files
from mlinline.corpus.database import Entry
from mlinline.corpus.skips import Skip, first_error
from mlinline.sandbox import Boundary
from mlinline.support import files, process
from mlinline.toolchain import Toolchain

_DRIVER = re.compile(
    r"(?:(?P<target>\w+-[\w.]+(?:-[\w.]+)*?)-)?(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+|clang-cl)"
    r"(-[\d.]+)?(-posix|-win32)?(\.exe)?"
)
_LAUNCHERS = {"ccache", "sccache", "distcc", "icecc", "buildcache", "gomacc"}
_WORD = r' "(?:[^"\\]|\\.)*"'  # As `clang -###` quotes an argument.
_LANGUAGES = {"c", "c++", "objective-c", "objective-c++", "cpp-output", "c++-cpp-output", "ir"}
SOURCES = re.compile(r".*\.(c|cc|cp|cpp|cxx|c\+\+|m|mm|i|ii)", re.IGNORECASE)
# To Clang these mean something else than to GCC, or make it write beside the source.
SAVES_TEMPS = re.compile(r"--?save-temps")
_IGNORED = re.compile(r"--?save-temps.*|-f(deps-|module-mapper|modules-ts|plugin).*|-###")


class Plan(NamedTuple):
    arguments: list[str]  # -cc1 and its flags, less outputs, ending in `-x LANGUAGE FILE`.
    dropped: list[str]  # Flags of another compiler.


def words_of(entry: Entry) -> list[str]:
    """The entry's command from the compiler on, with response files read. Raises Skip."""
    try:
        argv = entry.argv()
        # Launchers and wrappers come in any number, with options of their own.
        lead = argv[: argv.index("-c")] if "-c" in argv else argv
        drivers = (i for i, word in enumerate(lead) if _driver(word) and "=" not in word)
        unknown = (i for i, word in enumerate(argv) if Path(word).name not in _LAUNCHERS)
        start = next(drivers, next(unknown, None))
        if start is None:
            raise Skip("not C or C++", "it has no command")
        return response_files.expanded(argv[start:], entry.directory.joinpath, strict=True)
    except FileNotFoundError as error:
        raise Skip("response file missing", "keep them, as `ninja -d keeprsp` does") from error
    except (ValueError, OSError) as error:
        raise Skip("unreadable command", str(error)) from error


def _driver(word: str) -> re.Match[str] | None:
    return None if word.startswith("-") else _DRIVER.fullmatch(os.path.basename(word))


def plan_entry(entry: Entry, toolchain: Toolchain) -> Plan:
    """Raises Skip."""
    compiler, *words = words_of(entry)
    if not SOURCES.fullmatch(entry.file) and not any(word.startswith("-x") for word in words):
        if any(map(command.PRECOMPILED.fullmatch, words)) and entry.file in words:
            raise Skip("precompiled header")
        raise Skip("not C or C++")
    if not os.path.isfile(entry.source):
        raise Skip("source file missing", "build the project first if the file is generated")
    name = Path(compiler).name
    own = [f"--target={found['target']}"] if (found := _driver(name)) and found["target"] else []
    if "clang-cl" in name:  # A toolchain's configuration file is written for the other mode.
        own += ["--driver-mode=cl", "--no-default-config"]
    driver = toolchain.clangxx if "++" in name else toolchain.clang
    kept = [word for word in words if not _IGNORED.fullmatch(word)]
    made = plan([str(driver), *own, *kept], entry.directory, entry.source)
    command.require_optimised(made.arguments)
    return made


def printed_jobs(said: str) -> list[list[str]]:
    return [
        [re.sub(r"\\(.)", r"\1", word[2:-1]) for word in re.findall(_WORD, line)]
        for line in re.findall(rf"(?m)^(?:{_WORD}){{3,}}$", said)
    ]


def _ask(
    argv: Sequence[str], directory: Path, env: Mapping[str, str] | None, layer: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Even with -###, the driver deletes and writes some of the files that options name."""
    with files.scratch() as scratch:
        within = Boundary(scratch, layer=layer)
        asking = [argv[0], "-###", *argv[1:]]
        return process.attempt(asking, cwd=directory, env=env, timeout_s=60, within=within)


def jobs(
    argv: Sequence[str], directory: Path, env: Mapping[str, str], layer: Path | None = None
) -> list[list[str]]:
    """The commands that Clang's driver would run for exactly `argv`. Raises Skip.

    The folder `layer` has the files that the command read, each at its absolute path.
    """
    said = _ask([argv[0], "-Qunused-arguments", *argv[1:]], directory, env, layer)
    if said.returncode:
        raise Skip("Clang rejects the command", first_error(said.stdout))
    return printed_jobs(said.stdout)


def plan(argv: Sequence[str], directory: Path, source: Path) -> Plan:
    """What Clang's driver would run on `source` for `argv`. Raises Skip."""
    kept = list(argv)
    while (said := _ask([kept[0], "-w", *kept[1:]], directory, None)).returncode:
        if (fewer := command.without_rejected(kept, said.stdout)) == kept:
            raise Skip("Clang rejects the command", first_error(said.stdout))
        kept = fewer
    jobs = printed_jobs(said.stdout)
    if any("-emit-pch" in job for job in jobs):
        raise Skip("precompiled header")
    compiles = [job[1:] for job in jobs if job[1] == "-cc1" and job[-2] in _LANGUAGES]
    if not compiles or "-E" in compiles[0]:
        raise Skip("not C or C++")
    # One command may compile several files.
    chosen = max(
        compiles, key=lambda job: os.path.realpath(directory / job[-1]) == os.path.realpath(source)
    )
    if "-w" in chosen and "-w" not in kept:
        chosen.remove("-w")  # It would hide -Wframe-larger-than from the rule on stack frames.
    return Plan(command.without_outputs(chosen), [word for word in argv if word not in kept])
