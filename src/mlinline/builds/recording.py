"""A recording on disk: a build's compiles and links, and each file that they read, by digest."""

import functools
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from mlinline.builds import archives
from mlinline.support import Format, MlinlineError, files, limits
from mlinline.toolchain import symbols

INDEX = "mlinline-recording.json"
FORMAT = Format("recording", "Record the build again with `mlinline record`.")

_SYSTEM = re.compile(
    r"/(proc|sys|dev|etc|bin|lib\w*|usr/(local/)?(include|share|bin|lib\w*|\w+-\w+-[\w-]+))(/|$)|/$"
)


@functools.cache
def is_installed(path: str, program: str) -> bool:
    """Whether an absolute path is the system's or the tool's own, which a recording leaves out."""
    normal, prefix = os.path.normpath(path), _prefix(program)
    own = (f"{prefix}/lib/", f"{prefix}/include/", f"{files.cache_root()}/plugins/")
    return bool(_SYSTEM.match(normal)) or f"{normal}/".startswith(own)


@functools.cache
def _prefix(program: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.realpath(program)))


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True, eq=False)
class Command:
    """A run of Clang's driver or of a linker."""

    argv: list[str]  # From the program's absolute path on, with response files read.
    directory: str
    env: dict[str, str]  # Only the variables that change what these tools make.
    inputs: dict[str, str]  # The digest of each file that it read, by the name that it used.
    output: str
    digest: str  # Of the output. This is how a later command's input is known to be its work.
    source: str = ""  # Of a compile, if the command has several.
    name: str = ""  # Of a link whose output outlived the build: its path from the build's top.
    aliases: tuple[str, ...] = ()  # The names of symbolic links to it, in its folder.
    driver: tuple[str, ...] = ()  # Of a link: the command of the Clang that started it, if any.

    @property
    def lto(self) -> str:
        """Of a compile: "thin", "full" or ""."""
        modes = [word for word in self.argv if re.match("-f(no-)?lto(=|$)", word)] or ["-fno-lto"]
        return {"-fno-lto": "", "-flto=thin": "thin"}.get(modes[-1], "full")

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
    rewritten: list[str] = field(default_factory=list)  # Programs that wasm-opt then changed.

    def file(self, digest: str) -> Path:
        return self.root / "files" / digest

    def keep(self, content: bytes) -> str:
        if not (file := self.file(digest := digest_of(content))).exists():
            file.parent.mkdir(exist_ok=True)
            files.put(file, content)
        return digest

    def magic(self, digest: str) -> bytes:
        with self.file(digest).open("rb") as stream:
            return stream.read(18)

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
            content = self.file(digest).read_bytes()
            if b"\0" in content or content.startswith(archives.THIN):
                return digest
            return self.keep(os.fsencode(moved(os.fsdecode(content))))

        def relocate(command: Command) -> Command:
            return replace(
                command,
                argv=[command.argv[0], *map(moved, command.argv[1:])],
                driver=tuple(map(moved, command.driver)),
                inputs={moved(name): rewritten(each) for name, each in command.inputs.items()},
                directory=moved(command.directory),
                output=moved(command.output),
                source=moved(command.source),
            )

        compiles, links = (list(map(relocate, each)) for each in (self.compiles, self.links))
        return replace(self, compiles=compiles, links=links)

    @property
    def programs(self) -> list[str]:
        return sorted(link.name for link in self.links if link.name and not link.is_partial)

    @property
    def digests(self) -> set[str]:
        """Of all the files that it must hold."""
        read = {each for one in (*self.compiles, *self.links) for each in one.inputs.values()}
        return read | {link.digest for link in self.links}

    def save(self) -> None:
        """Write the index, and drop the files that it does not name."""
        for stray in {path.name for path in self.root.glob("files/*")} - self.digests:
            self.file(stray).unlink()

        def row(command: Command) -> dict[str, object]:
            return vars(command) | {"inputs": list(command.inputs.items())}

        commands = {"compiles": list(map(row, self.compiles)), "links": list(map(row, self.links))}
        facts = {"compiler": self.compiler, "unseen": self.unseen, "rewritten": self.rewritten}
        files.write_json(self.root / INDEX, {**FORMAT.stamp, **facts, **commands})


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
        compiles, links = (list(map(_command, index[key])) for key in ("compiles", "links"))
        gaps = _texts(index["unseen"]), _texts(index.get("rewritten", []))
        found = Recording(root, _text(index["compiler"]), compiles, links, *gaps)
        if not compiles:
            raise ValueError("it has no compile")
        for digest in sorted(found.digests):
            if digest_of(limits.member(root, f"files/{digest}").read_bytes()) != digest:
                raise ValueError(f"the checksum of files/{digest} does not match")
    return found


def _text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"{value!r:.40} is not text")
    return os.fsdecode(value.encode(errors="surrogateescape"))  # The same bytes in any locale.


def _texts(values: Any) -> list[str]:
    return list(map(_text, list.copy(values)))


def _pairs(values: Any) -> dict[str, str]:
    return {_text(key): _text(value) for key, value in dict(values).items()}


def _command(row: Mapping[str, Any]) -> Command:
    words = {key: _text(row[key]) for key in ("directory", "output", "digest", "source", "name")}
    aliases, driver = (tuple(_texts(row[key])) for key in ("aliases", "driver"))
    command = Command(
        _texts(row["argv"]),
        env=_pairs(row["env"]),
        inputs=_pairs(row["inputs"]),
        aliases=aliases,
        driver=driver,
        source=words["source"],
        name=words["name"],
        directory=words["directory"],
        output=words["output"],
        digest=words["digest"],
    )
    if not command.argv or not os.path.isabs(command.directory):
        raise ValueError("a command has no program or no folder")
    for name in (command.name, *aliases):
        if os.path.isabs(name) or ".." in name.split("/"):
            raise ValueError(f"{name} points outside its folder")
    return command
