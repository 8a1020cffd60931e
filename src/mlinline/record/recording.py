"""A recording on disk: a build's commands, and by digest what its compilers and linkers read."""

import contextlib
import functools
import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mlinline.corpus.command import lto_of
from mlinline.record import archives
from mlinline.support import Format, MlinlineError, files, limits
from mlinline.toolchain import loading, symbols

INDEX = "mlinline-recording.json"
FORMAT = Format("recording", "Record the build again with `mlinline record`.", version=3)
FILES = (INDEX, "files/" + "?" * 64)

PRINTED = ".mlinline-printed-"

_KINDS = ("compiles", "links", "steps")
_SYSTEM = re.compile(
    r"/(proc|sys|dev(?!/shm)|etc|bin|lib(32|64|x32)?"
    r"|usr/(local/)?(include|share|bin|lib(32|64|x32|exec)?|\w+-\w+-[\w-]+))(/|$)|/$"
)


@functools.cache
def is_installed(path: str, program: str) -> bool:
    """Whether an absolute path is the system's or the tool's own, which a recording leaves out."""
    normal, prefix = os.path.normpath(path), _prefix(program)
    own = f"{normal}/".startswith((f"{prefix}/lib/", f"{prefix}/include/"))
    return own or bool(_SYSTEM.match(normal) or loading.IN_FOLDER.match(normal))


@functools.cache
def _prefix(program: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.realpath(program)))


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True, eq=False)
class Command:
    """A run of Clang's driver, of a linker, or of a step that reads what those made."""

    argv: list[str]  # From the program's absolute path on, with response files read.
    directory: str
    env: dict[str, str]  # Only the variables that change what these tools make.
    inputs: dict[str, str]  # The digest of each file that it read, by the name that it used.
    output: str
    digest: str  # Of the output. This is how a later command's input is known to be its work.
    source: str = ""  # Of a compile, if the command has several.
    name: str = ""  # If its output outlived the build: that file's path from the build's top.
    aliases: tuple[str, ...] = ()  # The names of symbolic links to it, in its folder.
    driver: tuple[str, ...] = ()  # Of a link: the command of the Clang that started it, if any.
    order: int = 0  # Rises with the time at which it ended.
    sides: dict[str, str] = field(default_factory=dict)  # Other outputs, such as a link's map.
    copies: tuple[str, ...] = ()  # The names of other files with its output's content.
    is_image: bool = False  # Its named output is a program in a form that cannot be measured.
    fault: str = ""  # Why its named output cannot be made again with other code.
    # Of a step: a fingerprint of each other file that it reads, by its path. See `in_place`.
    in_place: dict[str, str] = field(default_factory=dict)
    is_pinned: bool = False  # Something that cannot be repeated uses its output, which must stay.
    is_private: bool = False  # Not every user could read its named output.

    @property
    def lto(self) -> str:
        """Of a compile: "thin", "full" or ""."""
        return lto_of(self.argv)

    @property
    def is_piped(self) -> bool:
        """Of a compile: it printed its output, which nobody kept. Its digest is made up."""
        return os.path.basename(self.output).startswith(PRINTED)

    @property
    def is_partial(self) -> bool:
        """Whether it is a link that gives an object for a later one."""
        return not {"-r", "--relocatable"}.isdisjoint(self.argv)


class Part(NamedTuple):
    """An input of a link, or a member of one."""

    archive: str  # Empty if it is the input itself.
    name: str
    digest: str


@dataclass(frozen=True)
class Recording:
    root: Path
    compiler: str  # The first line of `clang --version`.
    compiles: list[Command]
    links: list[Command]  # In the order in which they ended.
    unseen: list[str]  # Objects by Clang that were linked, but not compiled while recording.
    rewritten: list[str] = field(default_factory=list)  # In version 1: edited by wasm-opt.
    steps: list[Command] = field(default_factory=list)  # One for each output that is needed.
    # Not stored: the jobs that the build left running, and that had to be ended.
    ended: list[str] = field(default_factory=list)

    @property
    def commands(self) -> list[Command]:
        return [*self.compiles, *self.links, *self.steps]

    @property
    def after_compiles(self) -> list[Command]:
        return sorted([*self.links, *self.steps], key=lambda each: each.order)

    @functools.cached_property
    def linked(self) -> frozenset[Command]:
        return frozenset(self.links)

    @functools.cached_property
    def _makers(self) -> dict[str, list[Command]]:
        found: dict[str, list[Command]] = {}
        for command in sorted(self.commands, key=lambda each: each.order):
            for digest in (command.digest, *command.sides.values()):
                found.setdefault(digest, []).append(command)
        for step in self.steps:  # One that edits an archive is the maker of the new members.
            for _, digest, _ in self._members(step.digest):
                found.setdefault(digest, [step])
        return found

    def _members(self, digest: str) -> list[tuple[str, str, bool]]:
        with contextlib.suppress(ValueError):  # A step's file may only begin like an archive.
            if self.magic(digest).startswith(archives.REGULAR):
                return _contents(self.file(digest))
        return []

    def makers_of_inputs(self, command: Command) -> list[Command]:
        """With those of the members of each archive."""
        read = list(command.inputs.items())
        if command in self._after_compiles:
            read += [row[:2] for digest in command.inputs.values() for row in self._members(digest)]
        return [found for each in read if (found := self.maker(*each, command))]

    @functools.cached_property
    def _after_compiles(self) -> frozenset[Command]:
        return frozenset(self.after_compiles)

    def maker(self, name: str, digest: str, reader: Command | None = None) -> Command | None:
        """The last command that gave this file, before `reader` ran.

        Two commands that gave equal files may differ under a policy, so the name counts.
        """
        found = [c for c in self._makers.get(digest, ()) if not reader or c.order < reader.order]
        named = [c for c in found if os.path.basename(c.output) == os.path.basename(name)]
        return next(reversed(named or found), None)

    def link_of(self, command: Command) -> Command | None:
        """The link whose output the command gives, or edits."""
        if command in self.linked:
            return command
        makers = (self.maker(name, digest, command) for name, digest in command.inputs.items())
        links = (self.link_of(each) for each in makers if each in self._after_compiles and each)
        return next(filter(None, links), None)

    def file(self, digest: str) -> Path:
        return self.root / "files" / digest

    def keep(self, content: bytes) -> str:
        if not (file := self.file(digest := digest_of(content))).exists():
            file.parent.mkdir(files.PRIVATE_FOLDER, exist_ok=True)
            files.put(file, content, files.PRIVATE)
        return digest

    def magic(self, digest: str) -> bytes:
        """Empty if it does not hold the file."""
        with contextlib.suppress(FileNotFoundError), self.file(digest).open("rb") as stream:
            return stream.read(18)
        return b""

    def parts(self, link: Command) -> Iterator[Part]:
        """What a link read, in order, with each archive's members in its place."""
        listed = set()
        for name, digest in link.inputs.items():
            if (magic := self.magic(digest)).startswith(archives.REGULAR):
                yield from (Part(name, *row[:2]) for row in _contents(self.file(digest)))
            elif magic.startswith(archives.THIN):
                for path in thin_members(name, self.file(digest).read_bytes()):
                    if path in link.inputs:
                        listed.add(os.path.normpath(path))
                        yield Part(name, path, link.inputs[path])
            elif os.path.normpath(name) not in listed:
                yield Part("", name, digest)

    def is_by_clang(self, link: Command, part: Part) -> bool:
        if self.file(part.digest).exists():
            return _by_clang(self.file(part.digest).read_bytes())
        rows = _contents(self.file(link.inputs[part.archive]))
        return (part.name, part.digest, True) in rows

    def relocated(self, old: str, new: str) -> "Recording":
        """The same build, as it would have run in the folder `new` and not in `old`."""
        folder = re.compile(re.escape(old) + r"(?![\w.+-])")

        def moved(text: str) -> str:
            return folder.sub(lambda _: new, text)

        @functools.cache
        def rewritten(digest: str) -> str:
            if not self.file(digest).exists():  # An object that only an archive holds.
                return digest
            content = self.file(digest).read_bytes()
            if b"\0" in content or content.startswith(archives.THIN):
                return digest
            return self.keep(os.fsencode(moved(os.fsdecode(content))))

        def relocate(command: Command) -> Command:
            program = moved(command.argv[0]) if command in self.steps else command.argv[0]
            return replace(
                command,
                argv=[program, *map(moved, command.argv[1:])],
                driver=tuple(map(moved, command.driver)),
                inputs={moved(name): rewritten(each) for name, each in command.inputs.items()},
                directory=moved(command.directory),
                output=moved(command.output),
                source=moved(command.source),
                sides={moved(name): rewritten(each) for name, each in command.sides.items()},
                digest=rewritten(command.digest),
            )

        kinds = self.compiles, self.links, self.steps
        compiles, links, steps = (list(map(relocate, each)) for each in kinds)
        return replace(self, compiles=compiles, links=links, steps=steps)

    @functools.cached_property
    def finals(self) -> dict[str, Command]:
        """The last command of each program."""
        named = (each for each in self.after_compiles if each.name and not each.is_image)
        return {each.name: each for each in named if not (each in self.linked and each.is_partial)}

    @functools.cached_property
    def program_links(self) -> dict[str, Command]:
        """The link of each program, which steps may follow."""
        return {name: link for name, each in self.finals.items() if (link := self.link_of(each))}

    @property
    def programs(self) -> list[str]:
        return sorted(self.finals)

    @property
    def digests(self) -> set[str]:
        """Of all the files that it must hold.

        A step's output may hold anything that the step read, so it is among them only if it is a
        program, or if a compiler or a linker reads it.
        """
        held = {each for one in (*self.compiles, *self.links) for each in one.inputs.values()}
        held |= {each.digest for each in (*self.links, *self.finals.values())}
        held |= {each for link in self.links for each in link.sides.values()}
        held |= {each.digest for each in self.compiles if each.is_pinned}
        by_steps = {each.digest for each in self.steps}
        held |= {each for step in self.steps for each in step.inputs.values()} - by_steps
        return held - {each.digest for each in self.compiles if each.is_piped}

    def save(self) -> None:
        """Write the index, and drop the files that it does not name."""
        for stray in {path.name for path in self.root.glob("files/*")} - self.digests:
            self.file(stray).unlink()

        def row(command: Command) -> dict[str, object]:
            return vars(command) | {"inputs": list(command.inputs.items())}

        commands = {kind: list(map(row, getattr(self, kind))) for kind in _KINDS}
        facts = {"compiler": self.compiler, "unseen": self.unseen}
        files.write_json(self.root / INDEX, {**FORMAT.stamp, **facts, **commands}, files.PRIVATE)


def thin_members(name: str, content: bytes) -> list[str]:
    return [os.path.join(os.path.dirname(name), each.name) for each in archives.members(content)]


def _by_clang(content: bytes) -> bool:
    is_object = content.startswith(b"\x7fELF") and content[16:18] in (b"\1\0", b"\0\1")
    if content.startswith(symbols.WASM):
        return b"clang" in content.rpartition(b"\x0cprocessed-by")[2][:64]
    return content.startswith(b"BC\xc0\xde") or (is_object and b"clang version" in content)


@functools.cache
def _contents(archive: Path) -> list[tuple[str, str, bool]]:
    found = archives.members(archive.read_bytes())
    return [(name, digest_of(content), _by_clang(content)) for name, content in found]


def is_recording(path: Path) -> bool:
    return (path / INDEX).is_file()


def load(root: Path) -> Recording:
    """Raises MlinlineError if it is missing or damaged."""
    if not is_recording(root := root.resolve()):
        raise MlinlineError(f"{root} has no {INDEX}. Make a recording with `mlinline record`.")
    with FORMAT.reading(root):
        FORMAT.check(index := limits.read_json(limits.member(root, INDEX)), root)
        if index[FORMAT.key] == 1:
            index = _from_version_1(index)
        if index[FORMAT.key] < 3:  # Its steps have all their inputs as copies.
            added = {"in_place": {}, "is_pinned": False, "is_private": False}
            index |= {kind: [row | added for row in index[kind]] for kind in _KINDS}
        index = _in_locale(index)
        compiles, links, steps = (list(map(_command, index[kind])) for kind in _KINDS)
        facts = index["compiler"], index["unseen"], index.get("rewritten", [])
        compiler, unseen, rewritten = msgspec.convert(facts, tuple[str, list[str], list[str]])
        found = Recording(root, compiler, compiles, links, unseen, rewritten, steps)
        if not compiles:
            raise ValueError("it has no compile")
        for command in found.commands:
            named = (command.digest, *command.inputs.values(), *command.sides.values())
            if not all(re.fullmatch("[0-9a-f]{64}", each) for each in named):
                raise ValueError("a digest is not a SHA-256")
        for digest in sorted(found.digests):
            if digest_of(limits.member(root, f"files/{digest}").read_bytes()) != digest:
                raise ValueError(f"the checksum of files/{digest} does not match")
        if found.finals.keys() != found.program_links.keys():
            raise ValueError("a program has no link")
    return found


def _from_version_1(index: dict[str, Any]) -> dict[str, Any]:
    """It has no steps, and its compiles depend on no link."""
    orders, added = itertools.count(), {"sides": {}, "copies": [], "is_image": False, "fault": ""}
    rows = {
        kind: [row | added | {"order": next(orders)} for row in index[kind]] for kind in _KINDS[:2]
    }
    return index | rows | {"steps": []}


def _in_locale(value: Any) -> Any:
    """A JSON value, with text that reaches the system as the same bytes in any locale."""
    if isinstance(value, dict):
        return {_in_locale(key): _in_locale(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_in_locale, value))
    if not isinstance(value, str):
        return value
    if "\0" in value:
        raise ValueError(f"{value!r:.40} is not text")
    return os.fsdecode(value.encode(errors="surrogateescape"))


def _command(row: Mapping[str, Any]) -> Command:
    stored = {each.name: row[each.name] for each in fields(Command)}
    command = msgspec.convert(stored | {"inputs": dict(row["inputs"])}, Command)
    if not command.argv or not os.path.isabs(command.directory):
        raise ValueError("a command has no program or no folder")
    for name in (command.name, *command.aliases, *command.copies):
        if os.path.isabs(name) or ".." in name.split("/"):
            raise ValueError(f"{name} points outside its folder")
    return command
