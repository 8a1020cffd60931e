"""Turns a build's compile command into the `clang -cc1` arguments that it stands for."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from mlinline import process
from mlinline.corpus.database import Entry
from mlinline.toolchain.llvm import Toolchain

_LAUNCHERS = {"ccache", "sccache", "distcc", "icecc", "buildcache", "gomacc"}
_CROSS_DRIVER = re.compile(r"(\w+-\w+(?:-\w+)*?)-(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(-[\d.]+)?")
_WORD = r' "(?:[^"\\]|\\.)*"'  # As `clang -###` quotes an argument.
_LANGUAGES = {"c", "c++", "objective-c", "objective-c++", "cpp-output", "c++-cpp-output"}

# What makes -cc1 write a file. Each table holds flags followed by a value, then prefixes.
_OUTPUTS = (
    {
        *("-o", "-dependency-file", "-dependency-dot", "-MT", "-header-include-file"),
        *("-split-dwarf-output", "-serialize-diagnostic-file", "-diagnostic-log-file"),
        *("-opt-record-file", "-stack-usage-file", "-module-dependency-dir"),
    },
    (
        *("-emit-", "-MP", "-sys-header-deps", "-module-file-deps", "-ftime-trace"),
        *("-stats-file", "-coverage-notes-file", "-fthin-link-bitcode", "-fembed-bitcode"),
        *("-fcolor-diagnostics", "-Werror"),
    ),
)
# What only the front end reads. These name files of a build tree that may be gone.
_FRONT_END = (
    {
        *("-D", "-U", "-I", "-include", "-include-pch", "-imacros", "-isystem", "-iquote"),
        *("-idirafter", "-isysroot", "-internal-isystem", "-internal-externc-isystem"),
        *("-resource-dir", "-ivfsoverlay", "-c-isystem", "-cxx-isystem"),
    },
    ("-W", "-fmodule-map-file", "-fmodule-file", "-fsanitize-ignorelist", "-fdepfile-entry"),
)


class Skip(Exception):
    """An entry that yields no module. `cause` is counted; `detail` is the first evidence."""

    def __init__(self, cause: str, detail: str = "") -> None:
        self.cause, self.detail = cause, detail


def first_error(output: str) -> str:
    lines = output.strip().splitlines() or [""]
    return next((line for line in lines if "error" in line), lines[-1])


def _without(arguments: Sequence[str], table: tuple[Collection[str], tuple[str, ...]]) -> list[str]:
    paired, prefixes = table
    kept = []
    words = iter(arguments)
    for word in words:
        if word in paired:
            next(words, None)
        elif not word.startswith(prefixes):
            kept.append(word)
    return kept


def _driver_command(entry: Entry, toolchain: Toolchain) -> list[str]:
    try:
        argv = entry.argv()
    except ValueError as error:
        raise Skip("unreadable command", str(error)) from error
    while argv and Path(argv[0]).name in _LAUNCHERS:
        del argv[0]
    if not argv:
        raise Skip("unreadable command", "it is empty")
    name = Path(argv[0]).name
    target = [f"--target={cross[1]}"] if (cross := _CROSS_DRIVER.fullmatch(name)) else []
    arguments = [word for word in argv[1:] if not word.lstrip("-").startswith("save-temps")]
    driver = toolchain.clangxx if "++" in name else toolchain.clang
    return [str(driver), "-###", "-w", *target, *arguments]


def frontend_arguments(entry: Entry, toolchain: Toolchain) -> list[str]:
    """The entry's -cc1 arguments, less its outputs, ending in `-x LANGUAGE FILE`. Raises Skip."""
    if not entry.source.is_file():
        raise Skip("source file missing", "build the project first if the file is generated")
    plan = process.attempt(_driver_command(entry, toolchain), cwd=entry.directory)
    if plan.returncode:
        raise Skip("Clang rejects the command", first_error(plan.stdout))
    jobs = [
        [re.sub(r"\\(.)", r"\1", word[2:-1]) for word in re.findall(_WORD, line)]
        for line in re.findall(rf"(?m)^(?:{_WORD}){{3,}}$", plan.stdout)
    ]
    compiles = [job for job in jobs if job[1] == "-cc1" and job[-2] in _LANGUAGES]
    if not compiles or "-emit-pch" in compiles[0]:
        raise Skip("not C or C++")
    arguments = compiles[0][1:]
    if any(word.startswith("-flto") for word in arguments):
        raise Skip("link-time optimisation is not supported", "build without -flto")
    if optimisation_level(arguments) == "-O0":
        raise Skip("not optimised", "at -O0 nothing is inlined; build with -Oz")
    return [word for word in _without(arguments, _OUTPUTS) if not _is_our_plugin(word)]


def _is_our_plugin(word: str) -> bool:
    return word.startswith("-fpass-plugin=") and word.endswith("/mlinline.so")


def backend_arguments(frontend: Sequence[str]) -> list[str]:
    """The -cc1 arguments that turn the bitcode into the object, less input and output."""
    return ["-cc1", "-emit-obj", *_without(frontend[1:-3], _FRONT_END)]


def optimisation_level(arguments: Sequence[str]) -> str:
    levels = [word for word in arguments if re.fullmatch(r"-O(\d|s|z|g|fast)?", word)]
    return levels[-1] if levels else "-O0"
