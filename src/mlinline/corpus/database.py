"""Reads a JSON compilation database."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from mlinline.support import MlinlineError, limits

FILE_NAME = "compile_commands.json"
_CURE = (
    "Have the build write one: `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, "
    "`ninja -t compdb` or `bear -- make`. Or give objects built with -Xclang -fembed-bitcode=all."
)


@dataclass(frozen=True)
class Entry:
    directory: Path
    file: str
    command: str | tuple[str, ...]

    @property
    def source(self) -> Path:
        return self.directory / self.file

    def argv(self) -> list[str]:
        """The command's words. Raises ValueError if its quoting is broken."""
        return shlex.split(self.command) if isinstance(self.command, str) else list(self.command)


def locate(path: Path) -> Path:
    """The database that `path` is or holds."""
    found = path / FILE_NAME if path.is_dir() else path
    if not found.is_file():
        raise MlinlineError(f"there is no compilation database at {found}. {_CURE}")
    return found


def _os(text: str) -> str:
    """The name that reaches the system as the text's UTF-8, whatever the locale."""
    return text if text.isascii() else os.fsdecode(text.encode(errors="surrogatepass"))


def read(path: Path) -> list[Entry]:
    try:
        if not isinstance(rows := limits.read_json(path), list):
            raise ValueError("it is not a JSON list")
        return [_entry(number, row, path.absolute().parent) for number, row in enumerate(rows, 1)]
    except ValueError as error:
        raise MlinlineError(f"{path} is not a compilation database: {error}. {_CURE}") from error


def _entry(number: int, row: object, home: Path) -> Entry:
    match row:
        case {"directory": str(directory), "file": str(file), "arguments": [*words]} if all(
            isinstance(word, str) for word in words
        ):
            return Entry(home / _os(directory), _os(file), tuple(map(_os, words)))
        case {"directory": str(directory), "file": str(file), "command": str(command)}:
            return Entry(home / _os(directory), _os(file), _os(command))
    raise ValueError(f'entry {number} needs "directory", "file", and a command')
