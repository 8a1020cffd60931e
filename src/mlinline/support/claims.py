"""Keeps two commands from writing one output."""

import contextlib
import fcntl
import hashlib
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

_RANGE = struct.Struct("hhqqi4x")  # struct flock


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:7])


def _is_alone(folder: int, key: int) -> bool:
    """Lock one byte of an open folder. That can only be a shared lock, so look for another."""
    fcntl.fcntl(folder, fcntl.F_OFD_SETLK, _RANGE.pack(fcntl.F_RDLCK, 0, key, 1, 0))
    other = fcntl.fcntl(folder, fcntl.F_OFD_GETLK, _RANGE.pack(fcntl.F_WRLCK, 0, key, 1, 0))
    return bool(_RANGE.unpack(other)[0] == fcntl.F_UNLCK)


@contextlib.contextmanager
def alone_at(path: Path) -> Iterator[bool]:
    """Hold a claim on `path`, and yield whether no other process has one.

    The locks are on the folders that lead to it, each for the rest of the way. So they need no
    file, die with us, and hold between containers, whichever of those folders both have mounted.
    """
    with contextlib.ExitStack() as held:
        if sys.platform != "linux":
            from filelock import FileLock, Timeout

            lock = FileLock(Path("/tmp", f"mlinline-{_key(str(path)):x}"))
            with contextlib.suppress(Timeout):
                held.enter_context(lock.acquire(blocking=False))
            yield lock.is_locked
            return
        is_alone = True
        for folder in (path, *path.parents):
            with contextlib.suppress(OSError):  # It is not made yet, or we may not read it.
                held.callback(os.close, handle := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
                is_alone &= _is_alone(handle, _key(str(path.relative_to(folder))))
            if os.path.ismount(folder):  # Above it, one path can mean another place to others.
                break
        yield is_alone
