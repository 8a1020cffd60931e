"""Opens the builds that a command was given: one, several, or a list of them in a file."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import msgspec

from mlinline.builds import kinds
from mlinline.builds.build import Needs
from mlinline.compile.routes import IN_SLOT
from mlinline.gate.code_base import CodeBase, by_name
from mlinline.gate.trial import Gate
from mlinline.profile import folder
from mlinline.profile.race import LEAST_REPEATS, Limits, Race
from mlinline.support import Format, MlinlineError, files, limits, require_outside
from mlinline.toolchain import Context

_FIELDS = "name, build, binaries, check, held_out, max_slowdown_percent and repeats"
_FORMAT = Format("list of code bases", f"Each has the fields {_FIELDS}: see docs/formats.md.")
_KEY = "code_bases"


class _Row(msgspec.Struct, forbid_unknown_fields=True):
    build: str
    name: str = ""
    binaries: list[str] | None = None
    check: list[str] | None = None
    held_out: bool = False
    max_slowdown_percent: Annotated[float, msgspec.Meta(ge=0)] = Limits.max_slowdown_percent
    repeats: Annotated[int, msgspec.Meta(ge=LEAST_REPEATS)] = Limits.repeats


@dataclass(frozen=True)
class Entry:
    path: Path
    gate: Gate
    name: str = ""  # Only beside others, or in a list.
    held_out: bool = False
    limits: Limits = field(default_factory=Limits)


def is_list(path: Path) -> bool:
    """A compilation database is JSON too, but an array. A damaged list is known by its key."""
    if not path.is_file() or path.suffix.lower() != ".json":
        return False
    with path.open("rb") as stream, contextlib.suppress(ValueError):
        head = files.as_utf8(stream.read(4096)).lstrip()
        return head.startswith(b"{") or (_KEY.encode() in head and not head.startswith(b"["))
    return False


def _entry(row: _Row, file: Path, gate: Gate) -> Entry:
    path = file.parent / Path(row.build).expanduser()
    binaries = gate.binaries if row.binaries is None else row.binaries
    own = replace(gate, binaries=binaries, check=gate.check if row.check is None else row.check)
    speed = Limits(row.max_slowdown_percent, row.repeats)
    return Entry(path, own, row.name or _name(path), row.held_out, speed)


def _name(path: Path) -> str:
    return path.resolve().name


def _listed(file: Path, gate: Gate) -> list[Entry]:
    with _FORMAT.reading(file):
        _FORMAT.check({**_FORMAT.stamp, **(stored := limits.read_json(file))}, file)
        if not (rows := msgspec.convert(stored[_KEY], list[_Row])):
            raise ValueError("it has no code base")
        return [_entry(row, file, gate) for row in rows]


def entries(paths: Sequence[Path], held_out: Sequence[Path], gate: Gate) -> list[Entry]:
    """`gate` serves those that have none of their own. Raises MlinlineError."""
    if len(paths) == 1 and not held_out and not is_list(paths[0]):
        return [Entry(paths[0], gate)]
    kept = {each.resolve() for each in held_out}
    given = [*(each for each in paths if each.resolve() not in kept), *held_out]
    # Folders such as a/build and b/build are told apart by the ones above them.
    names = Counter(map(_name, given))
    found: list[Entry] = []
    for path in given:
        name = _name(path) if names[_name(path)] == 1 else "-".join(path.resolve().parts[-2:])
        own = _listed(path, gate) if is_list(path) else [Entry(path, gate, name)]
        found += [replace(each, held_out=each.held_out or path in held_out) for each in own]
    for what, values in (
        ("name", [each.name.casefold() for each in found]),
        ("build", [str(each.path.resolve()) for each in found]),
    ):
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise MlinlineError(
                f"two code bases have the {what} {repeated[0]}. Give each build once, and if need "
                "be in a list that names it (docs/formats.md)."
            )
    for each in found:
        if not re.fullmatch(r"[^/\0]+", each.name) or each.name in (".", ".."):
            raise MlinlineError(f"{each.name!r} cannot name a code base's folder. Choose another.")
        if not (folder.Folder.around(each.path) or kinds.folder_of(each.path)):
            raise MlinlineError(
                f"{each.path} is neither a recording nor a CMake build folder, so its programs "
                "cannot be judged. Record it with `mlinline record`."
            )
    return found


@contextlib.contextmanager
def _one(entry: Entry, out: Path | None, context: Context, to_train: bool) -> Iterator[CodeBase]:
    gate, path = entry.gate, kinds.folder_of(entry.path) or entry.path
    out = out and out / _KEY / entry.name if entry.name else out
    if entry.name and (profiled := folder.Folder.around(entry.path)):
        with raced(profiled, entry, out, context) as base:
            yield base
        return
    with folder.opened(path, out, context, Needs(gate.binaries, to_train)) as build:
        build.host.require_route()
        yield CodeBase(build, gate, name=entry.name, held_out=entry.held_out)


@contextlib.contextmanager
def raced(
    profiled: folder.Folder, entry: Entry, out: Path | None, context: Context
) -> Iterator[CodeBase]:
    """A build with a profile."""
    # A model in LLVM's own slot would decide in hot code too.
    gate = replace(entry.gate, as_package=[way for way in entry.gate.as_package if way != IN_SLOT])
    source = profiled.build_for_speed(context)
    with kinds.opened(source, out, context, Needs(gate.binaries)) as build:
        build.host.require_route()
        race = Race(build, profiled, profiled.record()[0], entry.limits)
        yield CodeBase(profiled.with_profile(build), gate, race, entry.name, entry.held_out)


@contextlib.contextmanager
def opened(
    given: Sequence[Entry], out: Path | None, context: Context, to_train: bool = False
) -> Iterator[list[CodeBase]]:
    """Side by side, since a CMake folder is built again. Raises MlinlineError."""
    if to_train and all(each.held_out for each in given):
        raise MlinlineError("every code base is held out, so none is left to train on. Add one.")
    if out and given[0].name:
        require_outside(out / _KEY, *(each.path for each in given))
    with contextlib.ExitStack() as stack:

        def open_one(entry: Entry) -> CodeBase:
            return stack.enter_context(_one(entry, out, context, to_train))

        bases = list(by_name({each.name: each for each in given}, open_one, context.jobs).values())
        if len(banners := {each.build.host.banner for each in bases}) > 1:
            raise MlinlineError(
                f"the builds use {' and '.join(sorted(banners))}. Build them all with one Clang."
            )
        yield bases
