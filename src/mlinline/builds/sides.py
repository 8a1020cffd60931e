"""The folders below --out that hold the two sides of a comparison."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from mlinline.record.recording import Command
from mlinline.support import MlinlineError, files, outputs

_MARK = ".mlinline-replay"  # Lists what we and the check have left there, once we are done.


def _is_ours(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (_MARK, "mlinline-build.json"))


def _contents(folder: Path) -> set[str]:
    return {
        os.path.relpath(os.path.join(parent, name), folder)
        for parent, folders, names in os.walk(folder)
        for name in names + [each for each in folders if os.path.islink(f"{parent}/{each}")]
    }


class Side:
    """A file that the user puts into it between two commands stays."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._is_used = folder, False
        listed = (folder / _MARK).read_bytes() if (folder / _MARK).is_file() else b""
        kind, *names = os.fsdecode(listed).split("\0")
        found = _contents(folder) - {_MARK}
        # While a command runs, the list is of the others' files, in case it is killed.
        self._others = found - {*names} if kind == "ours" else found & {*names}

    def _mark(self, kind: str, names: set[str]) -> None:
        files.write_bytes(self.folder / _MARK, os.fsencode("\0".join([kind, *sorted(names)])))

    def cleared(self) -> "Side":
        outputs.require_replaceable(self.folder, _is_ours, "a build that mlinline made")
        self._mark("others", self._others)
        self._is_used = True
        for name in _contents(self.folder) - self._others - {_MARK}:
            (self.folder / name).unlink()
        for parent, _, _ in os.walk(self.folder, topdown=False):
            with contextlib.suppress(OSError):  # It holds something of the user's.
                os.rmdir(parent)
        return self

    def _place(self, name: str) -> Path:
        is_behind_link = not (self.folder / name).parent.resolve().is_relative_to(self.folder)
        if name in self._others or is_behind_link:
            raise MlinlineError(
                f"{self.folder / name} is not a file that mlinline wrote. Move it out."
            )
        return self.folder / name

    def put(self, maker: Command, content: bytes) -> None:
        """Write a command's output under each name that it has in the build."""
        for path in map(self._place, (maker.name, *maker.copies)):
            files.write_bytes(path, content, 0o700 if maker.is_private else 0o755)
        for alias in map(self._place(maker.name).with_name, maker.aliases):
            if not alias.is_symlink():
                alias.symlink_to(os.path.basename(maker.name))

    def remove(self, maker: Command) -> None:
        for path in map(self._place, (maker.name, *maker.copies)):
            path.unlink(missing_ok=True)

    def close(self) -> None:
        if self._is_used and self.folder.is_dir():
            self._mark("ours", _contents(self.folder) - self._others - {_MARK})


class Sides(NamedTuple):
    before: Side
    after: Side
