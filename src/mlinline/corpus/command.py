"""Edits `clang -cc1` arguments, so that they write nothing and need no build tree."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from mlinline.corpus.skips import Skip

_Table = tuple[Collection[str], tuple[str, ...]]
"""Flags that are followed by a value, then prefixes."""

_SIDE_FILES: _Table = (
    {
        *("-o", "-dependency-file", "-dependency-dot", "-MT", "-header-include-file"),
        *("-split-dwarf-output", "-serialize-diagnostic-file", "-diagnostic-log-file"),
        *("-opt-record-file", "-stack-usage-file", "-module-dependency-dir"),
    },
    (
        *("-MP", "-sys-header-deps", "-module-file-deps", "-ftime-trace", "-stats-file"),
        *("-coverage-notes-file", "-fthin-link-bitcode", "-fcolor-diagnostics"),
        *("-fmodule-output", "-fmodules-cache-path", "-save-temps"),
    ),
)
_ACTIONS: _Table = (
    (),
    ("-emit-", "-fembed-bitcode", "-fsyntax-only", "-ffat-lto-objects", "-Werror", "-pedantic-err"),
)
# What only the front end or a link-time backend reads. These name files that may be gone.
_INPUTS: _Table = (
    {
        *("-D", "-U", "-I", "-include", "-include-pch", "-imacros", "-isystem", "-iquote"),
        *("-idirafter", "-isysroot", "-internal-isystem", "-internal-externc-isystem"),
        *("-resource-dir", "-ivfsoverlay", "-c-isystem", "-cxx-isystem", "-x"),
        "-working-directory",
    },
    (
        *("-W", "-fmodule-map-file", "-fmodule-file", "-fsanitize-ignorelist", "-fdepfile-entry"),
        *("-fsanitize-system-ignorelist", "-fthinlto-index", "-flto", "-working-directory="),
    ),
)
# What a compile has done already, or a link does in its own way.
_BEFORE_LINK: _Table = (
    {"-main-file-name"},
    (
        *("-fsanitize", "-fno-sanitize", "-fprofile", "-fcoverage", "-fpass-plugin", "-vectorize"),
        *("-fno-unroll-loops", "-funroll-loops", "-disable-llvm-passes", "-fwhole-program"),
        *("-fvirtual-function-elimination", "-fsplit-lto-unit", "-funified-lto", "-fmerge-func"),
    ),
)
_LEVEL = re.compile(r"-O(\d|s|z|g|fast)?")
PRECOMPILED = re.compile(r"(.*)\.[gp]ch")

PROFILE_FLAGS = (
    "-fprofile-instrument-use-path=",
    "-fprofile-sample-use=",
    "-fprofile-remapping-file=",
)
"""Each names a file that the optimiser reads, so a corpus must carry it."""


def _without(arguments: Sequence[str], table: _Table) -> list[str]:
    paired, prefixes = table
    kept = []
    words = iter(arguments)
    for word in words:
        if word in paired:
            next(words, None)
        elif not word.startswith(prefixes):
            kept.append(word)
    return kept


def without_side_files(arguments: Sequence[str]) -> list[str]:
    """They make the same object, but name no file to write, not even that."""
    return _without(arguments, _SIDE_FILES)


def without_outputs(arguments: Sequence[str]) -> list[str]:
    """Also without our plugin, which a build that already uses a policy names."""
    return [
        word
        for word in _without(without_side_files(arguments), _ACTIONS)
        if not (word.startswith("-fpass-plugin=") and word.endswith("/mlinline.so"))
    ]


def without_profile(arguments: Sequence[str]) -> list[str]:
    return _without(arguments, ((), ("-fprofile-instrument-use", *PROFILE_FLAGS)))


def backend(arguments: Sequence[str]) -> list[str]:
    """The arguments that turn bitcode into the object, less input and output."""
    kept = _without(without_outputs(arguments), _INPUTS)
    return ["-cc1", "-emit-obj", *(word for word in kept if word not in ("-cc1", "-S"))]


def for_preprocessed(arguments: Sequence[str]) -> list[str]:
    """Front-end arguments, for source that has been through the preprocessor."""
    return [*_without(without_profile(arguments), _INPUTS), "-undef"]


def at_link_time(
    arguments: Sequence[str], level: str = "", is_pic: bool | None = None
) -> list[str]:
    """Backend arguments as lld applies them. Size is then up to each function's attributes.

    `level` and `is_pic` are the link's, if they are known.
    """
    own = optimisation_level(arguments)
    level = level or ("-O2" if own in ("-Os", "-Oz") else own)
    kept = [
        word
        for word in _without(without_profile(arguments), _BEFORE_LINK)
        if not _LEVEL.fullmatch(word)
    ]
    if is_pic is not None:
        kept += ["-mrelocation-model", "pic" if is_pic else "static"]
    loops = ["-vectorize-loops", "-vectorize-slp"] if level != "-O1" else []
    always = ["-funroll-loops", "-ffunction-sections", "-fdata-sections", "-faddrsig"]
    return [*kept, level, *loops, *always]


def lto_of(arguments: Sequence[str]) -> str:
    """What a command of Clang's driver or of -cc1 prepares for: "thin", "full" or ""."""
    modes = [word for word in arguments if re.match("-f(no-)?lto(=|$)", word)] or ["-fno-lto"]
    return {"-fno-lto": "", "-flto=thin": "thin"}.get(modes[-1], "full")


def architecture(arguments: Sequence[str]) -> str:
    """The first part of a -cc1 command's target triple."""
    return dict(pairwise(arguments)).get("-triple", "").partition("-")[0]


def optimisation_level(arguments: Sequence[str]) -> str:
    levels = [word for word in arguments if _LEVEL.fullmatch(word)]
    return levels[-1] if levels else "-O0"


def require_optimised(arguments: Sequence[str]) -> None:
    if optimisation_level(arguments) == "-O0":
        raise Skip("not optimised", "at -O0 nothing is inlined; build with -Oz")


def without_rejected(arguments: Sequence[str], said: str) -> list[str]:
    """`arguments`, less those that Clang has just `said` it does not know."""
    rejected = {
        *re.findall(r"error: unknown argument:? '([^']+)'", said),
        *re.findall(r"error: unsupported option '([^']+)'", said),
        *re.findall(r"error: invalid (?:integral )?value '[^']*' in '([^']+)'", said),
        *re.findall(r"error: invalid argument '([^']+)' not allowed with", said),
    }
    for value, option in re.findall(
        r"error: unsupported argument '([^']*)' to option '([^']+)'", said
    ):
        rejected |= {word for word in arguments if word.startswith(option) and value in word}
    joined = tuple(option for option in rejected if option.endswith("="))
    return [word for word in arguments if word not in rejected and not word.startswith(joined)]
