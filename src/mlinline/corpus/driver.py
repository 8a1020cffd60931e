"""Asks Clang's driver which `clang -cc1` arguments a build's command stands for."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mlinline.corpus import command
from mlinline.corpus.database import Entry
from mlinline.corpus.skips import Skip, first_error
from mlinline.support import files, limits, process
from mlinline.toolchain import Toolchain

MAX_RESPONSE_DEPTH = 16
MAX_RESPONSE_BYTES = 16 << 20

_DRIVER = re.compile(
    r"(?:(?P<target>\w+-[\w.]+(?:-[\w.]+)*?)-)?(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+|clang-cl)"
    r"(-[\d.]+)?(-posix|-win32)?(\.exe)?"
)
_LAUNCHERS = {"ccache", "sccache", "distcc", "icecc", "buildcache", "gomacc"}
_WORD = r' "(?:[^"\\]|\\.)*"'  # As `clang -###` quotes an argument.
_LANGUAGES = {"c", "c++", "objective-c", "objective-c++", "cpp-output", "c++-cpp-output", "ir"}
_PRECOMPILED = re.compile(r".*\.[gp]ch")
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
        return [argv[start], *expanded(argv[start + 1 :], entry.directory)]
    except FileNotFoundError as error:
        raise Skip("response file missing", "keep them, as `ninja -d keeprsp` does") from error
    except (ValueError, OSError) as error:
        raise Skip("unreadable command", str(error)) from error


def _driver(word: str) -> re.Match[str] | None:
    return None if word.startswith("-") else _DRIVER.fullmatch(os.path.basename(word))


def expanded(words: Sequence[str], directory: Path) -> list[str]:
    result, left = [], MAX_RESPONSE_BYTES
    pending = [(word, 0) for word in reversed(words)]
    while pending:
        word, depth = pending.pop()
        if not word.startswith("@"):
            result.append(word)
            continue
        data = limits.read_bytes(directory / word[1:], MAX_RESPONSE_BYTES)
        if depth == MAX_RESPONSE_DEPTH or (left := left - len(data) - 4096) < 0:
            raise ValueError(f"{word} is past the limits on response files")
        text = os.fsdecode(files.as_utf8(data))
        pending += [(inner, depth + 1) for inner in reversed(shlex.split(text))]
    return result


def plan_entry(entry: Entry, toolchain: Toolchain) -> Plan:
    """Raises Skip."""
    compiler, *words = words_of(entry)
    if not SOURCES.fullmatch(entry.file) and not any(word.startswith("-x") for word in words):
        if any(map(_PRECOMPILED.fullmatch, words)) and entry.file in words:
            raise Skip("precompiled header")
        raise Skip("not C or C++")
    if not os.path.isfile(entry.source):
        raise Skip("source file missing", "build the project first if the file is generated")
    name = Path(compiler).name
    own = [f"--target={found['target']}"] if (found := _driver(name)) and found["target"] else []
    # A toolchain's configuration file is written for the other mode.
    own += ["--driver-mode=cl", "--no-default-config"] * ("clang-cl" in name)
    driver = toolchain.clangxx if "++" in name else toolchain.clang
    kept = [word for word in words if not _IGNORED.fullmatch(word)]
    made = plan([str(driver), *own, *kept], entry.directory, entry.source)
    command.require_optimised(made.arguments)
    return made


def _parsed(said: str) -> list[list[str]]:
    return [
        [re.sub(r"\\(.)", r"\1", word[2:-1]) for word in re.findall(_WORD, line)]
        for line in re.findall(rf"(?m)^(?:{_WORD}){{3,}}$", said)
    ]


def jobs(argv: Sequence[str], directory: Path, env: Mapping[str, str]) -> list[list[str]]:
    """The commands that Clang's driver would run for exactly `argv`. Raises Skip."""
    said = process.attempt([argv[0], "-###", "-w", *argv[1:]], cwd=directory, env=env, timeout_s=60)
    if said.returncode:
        raise Skip("Clang rejects the command", first_error(said.stdout))
    return _parsed(said.stdout)


def plan(argv: Sequence[str], directory: Path, source: Path) -> Plan:
    """What Clang's driver would run on `source` for `argv`. Raises Skip."""
    kept = list(argv)
    while (
        said := process.attempt([*kept[:1], "-###", "-w", *kept[1:]], cwd=directory, timeout_s=60)
    ).returncode:
        if (fewer := command.without_rejected(kept, said.stdout)) == kept:
            raise Skip("Clang rejects the command", first_error(said.stdout))
        kept = fewer
    jobs = _parsed(said.stdout)
    if any("-emit-pch" in job for job in jobs):
        raise Skip("precompiled header")
    compiles = [job[1:] for job in jobs if job[1] == "-cc1" and job[-2] in _LANGUAGES]
    if not compiles or "-E" in compiles[0]:
        raise Skip("not C or C++")
    # One command may compile several files.
    chosen = max(
        compiles, key=lambda job: os.path.realpath(directory / job[-1]) == os.path.realpath(source)
    )
    return Plan(command.without_outputs(chosen), [word for word in argv if word not in kept])
