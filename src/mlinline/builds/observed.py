"""A build's processes and files, as the recorder sees them while they stand still."""

import os
import shutil
import stat
import time
from dataclasses import dataclass
from pathlib import Path

from mlinline.builds import recording
from mlinline.builds.recording import Recording
from mlinline.support.layer import Layer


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

    def __init__(self, store: Recording, top: Path, layer: Layer | None) -> None:
        self.store, self.top, self._layer = store, top, layer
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

    def keep(self, real: str) -> str:
        """The digest of the file, which is now in the recording, or "" if there is none."""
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
        digest = self.store.keep(Path(real).read_bytes())
        if is_settled:
            self._digests[key] = digest
        return digest
