"""Finds out which functions a build optimises for size."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mlinline.builds import kinds
from mlinline.builds.build import Build
from mlinline.compile.flags import Flags, without_ours
from mlinline.corpus import Skip, database, driver
from mlinline.corpus.units import Unit, run_clang
from mlinline.model import objectives
from mlinline.profile import matching
from mlinline.profile.folder import Folder
from mlinline.profile.text import Profile, Record
from mlinline.record import recording
from mlinline.support import MlinlineError, files, process
from mlinline.toolchain import Context

_DEFINITION = re.compile(r'(?m)^define (internal |private )?[^@\n]*@("[^"]*"|[^(]+)\((.*)\{$')
_HARMLESS = ("not C or C++", "precompiled header")

_Functions = list[tuple[str, bool, bool]]
_Task = Callable[[], _Functions]


def _unquoted(name: str) -> str:
    raw = re.sub(
        rb"\\(\\|[0-9A-F]{2})",
        lambda m: b"\\" if m[1] == b"\\" else bytes.fromhex(m[1].decode()),
        os.fsencode(name.strip('"')),
    )
    return os.fsdecode(raw).removeprefix("\x01")


def _functions(assembly: str) -> _Functions:
    """Each function's name as a profile has it, whether it is minsize, and if it has counts."""
    source = re.search(r'(?m)^source_filename = (".*")', assembly)
    module = f"{_unquoted(source[1])};" if source else ""
    small = set(re.findall(r"(?m)^attributes (#\d+) = \{[^\"]* minsize ", assembly))
    functions = []
    for local, name, rest in _DEFINITION.findall(assembly):
        full_name = module + _unquoted(name) if local else _unquoted(name)
        functions.append((full_name, not small.isdisjoint(rest.split()), " !prof " in rest))
    return functions


def _optimised(argv: Sequence[str | Path], directory: Path | None) -> _Functions:
    with files.scratch() as scratch:
        file = scratch / "module.ll"
        run_clang([*argv, "-emit-llvm", "-o", file], directory or scratch)
        return _functions(os.fsdecode(file.read_bytes()))


def _of_database(
    path: Path, flags: Sequence[str], context: Context, plugins: Sequence[str]
) -> list[tuple[object, _Task]]:
    def inspect(entry: database.Entry) -> _Functions:
        own = [word for word in without_ours(driver.words_of(entry)) if word not in flags]
        plan = driver.plan_entry(replace(entry, command=(*own, *flags)), context.toolchain)
        return _optimised([context.toolchain.clang, *plan.arguments, *plugins], entry.directory)

    return [(each.file, partial(inspect, each)) for each in database.read(database.locate(path))]


def _of_build(
    build: Build, flags: Sequence[str], plugins: Sequence[str]
) -> list[tuple[object, _Task]]:
    def inspect(make: Callable[[], Unit]) -> _Functions:
        unit, clang = make(), build.context.toolchain.clang
        with tempfile.NamedTemporaryFile(prefix="mlinline-") as bitcode:
            files.put(Path(bitcode.name), unit.bitcode)
            arguments = [word for word in unit.arguments if word != "-emit-obj"]
            return _optimised([clang, *arguments, *plugins, "-x", "ir", bitcode.name], None)

    ((work, _),) = build.adding(Flags(tuple(flags))).supply([], objectives.COMPILE).programs
    return [(name, partial(inspect, make)) for name, make in work]


def smallness(
    build: Path | Build, flags: Sequence[str], context: Context, plugins: Sequence[str] = ()
) -> dict[str, bool]:
    """Whether each function is minsize once the build is optimised with `flags` added.

    `plugins` has the flags that make `clang -cc1` load a policy.
    """
    if not isinstance(build, Path):
        return _smallness(_of_build(build, flags, plugins), "the build", context)
    if folder := Folder.around(build):
        build = folder.build_for_speed(context)
    if not recording.is_recording(build):
        return _smallness(_of_database(build, flags, context, plugins), build, context)
    with kinds.opened(build, None, context) as opened:
        return _smallness(_of_build(opened, flags, plugins), build, context)


def _smallness(
    tasks: Sequence[tuple[object, _Task]], build: object, context: Context
) -> dict[str, bool]:
    progress = context.progress

    def inspect(task: tuple[object, _Task]) -> _Functions:
        name, run = task
        try:
            return run()
        except Skip as skip:
            if skip.cause not in _HARMLESS:
                progress.note(f"Not inspected: {name}: {skip.cause} {skip.detail}")
            return []

    found: dict[str, bool] = {}
    counted = False
    for done, functions in enumerate(process.in_parallel(inspect, tasks, context.jobs), 1):
        progress.status(f"Inspecting the optimised code: {done} of {len(tasks)}")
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
