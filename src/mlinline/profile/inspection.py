"""Finds out which functions a build optimises for size."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlinline.compile.flags import without_ours
from mlinline.corpus import Skip, database, driver
from mlinline.corpus.units import run_clang
from mlinline.profile import matching
from mlinline.profile.text import Profile, Record
from mlinline.support import MlinlineError, process
from mlinline.toolchain import Context

_DEFINITION = re.compile(r'(?m)^define (internal |private )?[^@\n]*@("[^"]*"|[^(]+)\((.*)\{$')
_HARMLESS = ("not C or C++", "precompiled header")


def _unquoted(name: str) -> str:
    raw = re.sub(
        rb"\\(\\|[0-9A-F]{2})",
        lambda m: b"\\" if m[1] == b"\\" else bytes.fromhex(m[1].decode()),
        os.fsencode(name.strip('"')),
    )
    return os.fsdecode(raw).removeprefix("\x01")


def _functions(assembly: str) -> list[tuple[str, bool, bool]]:
    """Each function's name as a profile has it, whether it is minsize, and if it has counts."""
    source = re.search(r'(?m)^source_filename = (".*")', assembly)
    module = f"{_unquoted(source[1])};" if source else ""
    small = set(re.findall(r"(?m)^attributes (#\d+) = \{[^\"]* minsize ", assembly))
    return [
        (
            module * bool(local) + _unquoted(name),
            not small.isdisjoint(rest.split()),
            " !prof " in rest,
        )
        for local, name, rest in _DEFINITION.findall(assembly)
    ]


def smallness(
    build: Path, flags: Sequence[str], context: Context, plugins: Sequence[str] = ()
) -> dict[str, bool]:
    """Whether each function is minsize once the build is optimised with `flags` added.

    `plugins` has the words that make `clang -cc1` load a policy.
    """
    toolchain, progress = context.toolchain, context.progress

    def inspect(entry: database.Entry) -> list[tuple[str, bool, bool]]:
        try:
            own = [word for word in without_ours(driver.words_of(entry)) if word not in flags]
            arguments = driver.plan_entry(
                replace(entry, command=(*own, *flags)), toolchain
            ).arguments
            with tempfile.TemporaryDirectory(prefix="mlinline-") as scratch:
                file = Path(scratch, "module.ll")
                run_clang(
                    [toolchain.clang, *arguments, *plugins, "-emit-llvm", "-o", file],
                    entry.directory,
                )
                return _functions(os.fsdecode(file.read_bytes()))
        except Skip as skip:
            if skip.cause not in _HARMLESS:
                progress.note(f"Not inspected: {entry.file}: {skip.cause} {skip.detail}")
            return []

    entries = database.read(database.locate(build))
    found: dict[str, bool] = {}
    counted = False
    for done, functions in enumerate(process.in_parallel(inspect, entries, context.jobs), 1):
        progress.status(f"Inspecting the optimised code: {done} of {len(entries)}")
        for name, small, has_counts in functions:
            found[name] = small or found.get(name, False)  # The link may keep any copy.
            counted |= has_counts
    if not counted:
        raise MlinlineError(
            f"no function of {build} matches the profile. Make the profile from these sources, "
            "with this Clang and these flags."
        )
    return found


def still_small(supplemented: Sequence[str], is_small: dict[str, bool]) -> list[str]:
    """A failure for each that is neither optimised for speed nor gone."""
    built = matching.Matcher(Profile((), tuple(Record(name, 0, ()) for name in is_small)))
    return [
        f"{name} was supplemented, but is still optimised for size"
        for name in supplemented
        if is_small.get(built.name(name))
    ]
