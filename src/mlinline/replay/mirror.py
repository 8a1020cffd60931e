"""A scratch copy of the files that one recorded command read, in which it can run again."""

import filecmp
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from mlinline.corpus.command import PROFILE_FLAGS
from mlinline.record import recording
from mlinline.record.recording import Command
from mlinline.sandbox import Boundary
from mlinline.support import MlinlineError, files


class Mirror:
    """Each file stands at its absolute path below `root`, so relative names work as they are."""

    def __init__(self, root: Path, command: Command, contents: Mapping[str, Path]) -> None:
        self.root, self._command, self.contents = root / "root", command, contents
        self.directory = self.place(command.directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            if not (path := self.place(name)).is_symlink():
                path.symlink_to(content)

    @property
    def boundary(self) -> Boundary:
        """As a layer, it shows each file at its old absolute path, and takes stray outputs."""
        return Boundary(self.root.parent, layer=self.root)

    @property
    def differs_from_disk(self) -> bool:
        """Whether a file that is named by its absolute path is now gone from there, or changed."""
        return not all(
            os.path.isfile(name) and filecmp.cmp(name, content, shallow=False)
            for name, content in self.contents.items()
            if name.startswith("/")
        )

    def place(self, name: str) -> Path:
        """Where a name leads, with every folder made that it passes through."""
        *folders, last = Path(self._command.directory, name, "" if name else ".").parts[1:] or [""]
        path = self.root
        for part in folders:
            path = path.parent if part == ".." and path != self.root else path / part
            if not path.is_dir():
                path.mkdir(parents=True, exist_ok=True)
        place = Path(os.path.normpath(path / last))
        if not place.is_relative_to(self.root):
            raise MlinlineError(f"{name} leads above the root folder. Give the build a plain path.")
        return place

    def write(self, name: str, content: bytes) -> Path:
        """Replace a file, but not what it is a link to."""
        (path := self.place(name)).unlink(missing_ok=True)
        files.put(path, content)
        return path

    def inside(self, path: str) -> str:
        """An absolute path as the command must now say it."""
        if recording.is_installed(path, self._command.argv[0]):
            return path
        self.place(path)
        return f"{self.root}{path}"

    def if_kept(self, path: str) -> str:
        """The same, for a path that may be an output, or no path at all."""
        kept = any(os.path.lexists(f"{self.root}{path}{end}") for end in ("", ".pch", ".gch"))
        return f"{self.root}{path}" if kept and path.strip("/") else path

    def original(self, word: str) -> str:
        return word.replace(str(self.root), "")

    def overlay(self) -> Path:
        """A file for Clang's -ivfsoverlay, which shows it each file at its old absolute path."""
        roots = {
            re.sub("^/+", "/", os.path.normpath(name)): str(content)
            for name, content in self.contents.items()
            if name.startswith("/")
        }
        rows = [{"type": "file", "name": n, "external-contents": c} for n, c in roots.items()]
        text = json.dumps(
            {"version": 0, "use-external-names": False, "roots": rows}, ensure_ascii=False
        )
        files.put(file := self.root.with_name("overlay.json"), os.fsencode(text))
        return file

    def with_profile_kept(self, word: str) -> str:
        """A flag that names a profile, with the path of the recording's copy."""
        flag, _, name = word.partition("=")
        is_kept = word.startswith(PROFILE_FLAGS) and name in self.contents
        return f"{flag}={self.contents[name]}" if is_kept else word
