"""Bounds on what one compile may take, and on the files that users hand us."""

import contextlib
import json
import os
import resource
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlinline.errors import MlinlineError

SECONDS_VARIABLE = "MLINLINE_COMPILE_SECONDS"
MEMORY_VARIABLE = "MLINLINE_COMPILE_MB"
MAX_FILE_BYTES = 1 << 30


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory_mb: float

    @staticmethod
    def chosen(budget_s: float | None = None) -> "Limits":
        """The user's limits, else ours. No single compile may use up a search's budget."""
        seconds = min(600, max(20, budget_s / 3)) if budget_s else 600
        return Limits(_setting(SECONDS_VARIABLE, seconds), _setting(MEMORY_VARIABLE, 4096))

    def confine(self, pid: int) -> None:
        """Bound the memory of a process that has just started, and of its children."""
        if hasattr(resource, "prlimit"):
            # It may have ended already, or be under a lower limit.
            with contextlib.suppress(OSError, ValueError):
                resource.prlimit(pid, resource.RLIMIT_DATA, (int(self.memory_mb * 2**20),) * 2)

    @property
    def too_slow(self) -> str:
        return f"took over {self.seconds:g} s ({SECONDS_VARIABLE})"

    def exhausted(self, said: str) -> str:
        """How a compile that printed `said` ran out of memory, or "" if it did not."""
        require_space(said)
        if "out of memory" in said or "bad_alloc" in said:
            return f"needed over {self.memory_mb:g} MB ({MEMORY_VARIABLE})"
        return ""


class DiskFull(MlinlineError):
    pass


def require_space(said: str) -> None:
    """Raises MlinlineError if a tool has `said` that the disk is full: no fault of its input."""
    if "No space left on device" in said or "Disk quota exceeded" in said:
        raise DiskFull(
            "the disk is full. Free some space, or point TMPDIR or --out at another disk, "
            "and run the same command again."
        )


def _setting(name: str, default: float) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (value := float(os.environ.get(name) or default)) <= 1e6:
            return value
    raise MlinlineError(f"{name} is {os.environ[name]!r}. Set it to a number from 1 to 1000000.")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """Raises ValueError, before reading, if the file is past the limit."""
    require_size(path, limit)
    return path.read_bytes()


def require_size(path: Path, limit: int = MAX_FILE_BYTES) -> None:
    if path.stat().st_size > limit:
        raise ValueError(f"{path.name} is larger than the limit of {limit >> 20:,} MiB")


def read_json(path: Path) -> Any:
    """Raises ValueError if the file is too large, too deeply nested or not JSON."""
    try:
        # Given bytes, the parser recognises UTF-16 and byte order marks.
        return json.loads(read_bytes(path))
    except RecursionError:
        raise ValueError(f"{path.name} is nested too deeply") from None


def member(root: Path, name: str) -> Path:
    """The file `name` of the folder `root`. Raises ValueError if it is missing or lies outside."""
    path = root / name
    if (
        os.path.isabs(name)
        or ".." in name.split("/")
        or not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))
    ):
        raise ValueError(f"{name} points outside its folder")
    if not path.is_file():
        raise ValueError(f"{name} is missing")
    require_size(path)
    return path
