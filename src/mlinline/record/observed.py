"""A build's processes and files, as the recorder sees them while they stand still."""

import os
import re
import shutil
import stat
import time
from dataclasses import dataclass
from pathlib import Path

from mlinline.record import in_place, recording
from mlinline.record.recording import Recording
from mlinline.sandbox.layer import Layer
from mlinline.support import files

# Where CMake, Meson and Autoconf leave the programs with which they try a compiler.
PROBES = re.compile(
    r"/(CMakeFiles/[\d.]+/CompilerId\w+|CMakeTmp|CMakeScratch|meson-private)/|/conftest(\.\w+)?$"
)
_PACKAGES = re.compile(r"/((site|dist)-packages|node_modules)/")


@dataclass(frozen=True)
class Started:
    """A program, at the moment that a process starts it."""

    program: str  # The real path of the executable.
    argv: list[str]
    directory: str
    env: dict[str, str]

    @property
    def called(self) -> str:
        """The program's path by the name that it was called by, which many tools act on."""
        first = self.argv[0]
        found = first if "/" in first else shutil.which(first, path=self.env.get("PATH")) or ""
        path = os.path.join(self.directory, found)
        return path if os.path.realpath(path) == self.program else self.program


class Files:
    """Finds the files that processes name, and keeps them in a recording."""

    def __init__(self, store: Recording, top: Path, layer: Layer | None, is_copy: bool) -> None:
        """With `is_copy`, the build is one of ours, in folders that will not last."""
        self.store, self.top, self._layer, self._is_copy = store, top, layer, is_copy
        self.written: set[str] = set()
        self._digests: dict[tuple[int, ...], str] = {}

    def started(self, pid: int) -> Started:
        """Raises OSError if the process has been killed."""
        argv, lines = (
            os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()).split("\0")[:-1]
            for name in ("cmdline", "environ")
        )
        program, folder = (self.shown(os.readlink(f"/proc/{pid}/{n}")) for n in ("exe", "cwd"))
        env = dict(line.partition("=")[::2] for line in lines)
        return Started(program, argv or [program], folder, env)

    def shown(self, real: str) -> str:
        return self._layer.shown(real) if self._layer else real

    def resolved(self, path: str) -> str:
        return self._layer.resolve(path) if self._layer else os.path.realpath(path)

    def real(self, path: str, pid: int | None = None) -> str:
        """Where an absolute path leads. A sandboxed process has a file system of its own."""
        if not self._layer:
            return f"/proc/{pid}/root{path}" if pid else path
        try:
            return self._layer.find(self._layer.resolve(path))
        except (OSError, ValueError):
            return ""

    def is_below_top(self, path: str) -> bool:
        return self.top != self.top.parent and Path(os.path.normpath(path)).is_relative_to(self.top)

    def is_installed(self, path: str, program: str) -> bool:
        """Whatever its path looks like, the build's own folder and work are not the system's."""
        if not recording.is_installed(path, program) or os.path.normpath(path) in self.written:
            return False
        return not (recording.is_installed(str(self.top), program) and self.is_below_top(path))

    def belongs_to_tool(self, path: str, program: str) -> bool:
        """Whether a file that a step read is a part of an installed tool, and not of the build."""
        if self.is_installed(path, "/") or _PACKAGES.search(path):
            return True
        is_cached = Path(path).is_relative_to(files.cache_root())
        return not self.is_below_top(path) and (is_cached or recording.is_installed(path, program))

    def is_transient(self, path: str) -> bool:
        """Whether it is a file of our own copy of a build, which a replay will not find."""
        layer = self._layer
        return bool(self._is_copy and layer and (layer.is_own(path) or self.real(path) != path))

    def is_public(self, path: str) -> bool:
        try:
            return files.is_public(self.real(path))
        except OSError:
            return False

    def digest(self, real: str) -> str:
        """Of the file, or "" if there is none."""
        try:
            facts = os.stat(real)
        except (OSError, ValueError):
            return ""
        if not stat.S_ISREG(facts.st_mode):
            return ""
        key = facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
        if key in self._digests:
            return self._digests[key]
        is_settled = time.time() - facts.st_ctime > 0.05  # Else it can change and keep its times.
        digest = in_place.digest_at(real)
        if is_settled:
            self._digests[key] = digest
        return digest

    def keep(self, real: str) -> str:
        """The same, and the file is now in the recording."""
        if not (digest := self.digest(real)) or self.store.file(digest).exists():
            return digest
        return self.store.keep(Path(real).read_bytes())
