"""Sees whether a check or a workload really ran the programs that were made anew.

The kernel's inotify tells which files were opened, whether to run them, to load them or to send
them to a board. Unlike a tracer, it does not get in the way of a debugger or a sanitizer.
"""

import contextlib
import ctypes
import errno
import filecmp
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from mlinline.builds.build import Build
from mlinline.support import MlinlineError

_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_EVENT = struct.Struct("iIII")  # A watch on a file gives no name after this.

_T = TypeVar("_T")


def watching(build: Build, folder: Path, run: Callable[[], _T]) -> tuple[_T, str]:
    """Call `run`. Also return why that says nothing of the programs in `folder`, or else "".

    The reason goes on from a subject such as "the check".
    """
    new = {folder / name for name in build.counterparts if (folder / name).is_file()}
    old = {
        own: folder / name
        for name, files in build.counterparts.items()
        for own in files
        if os.path.isfile(own) and not own.resolve().is_relative_to(folder)
    }
    stamps = {file: _stamp(file) for file in (*new, *old)}
    with _opened(stamps) as opened:
        result = run()
    for own in sorted(opened & old.keys()):
        # It may have put the new program there first.
        if not (_stamp(own) != stamps[own] and _are_equal(own, old[own])):
            return result, (
                f"opened your build's own {own}, which has the old code. Have it use the new "
                f"{old[own].relative_to(folder)} in the folder where it runs, which {{build}} "
                "names, or copy that over the old one first"
            )
    for name in build.programs:
        if _stamp(folder / name) not in (None, stamps.get(folder / name)):
            return result, (
                f"wrote {name} anew, so it may have run other code. Have it build nothing, and "
                "edit only a copy of a program"
            )
    if not opened & new:
        return result, (
            f"opened none of the programs that were made again, such as {build.programs[0]}. Have "
            "it run one from the folder where it runs, which {build} names"
        )
    return result, ""


def _stamp(file: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        return (facts := file.stat()).st_ino, facts.st_mtime_ns
    return None


def _are_equal(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


@contextlib.contextmanager
def _opened(files: Iterable[Path]) -> Iterator[set[Path]]:
    """Once the block has ended, the set has those of the files that any process opened in it."""
    libc, found = ctypes.CDLL(None, use_errno=True), set[Path]()

    def checked(result: int) -> int:
        if result < 0:
            raise MlinlineError(
                f"cannot watch which programs are run: {os.strerror(ctypes.get_errno())}. Raise "
                "fs.inotify.max_user_instances and fs.inotify.max_user_watches with sysctl."
            )
        return result

    with open(checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)), "rb", 0) as events:
        watches: dict[int, list[Path]] = {}  # Two names of one file share a watch.
        for file in files:
            mask = ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT)
            watch = libc.inotify_add_watch(events.fileno(), os.fsencode(file), mask)
            if watch >= 0 or ctypes.get_errno() not in (errno.EACCES, errno.ENOENT):
                watches.setdefault(checked(watch), []).append(file)
        yield found
        while chunk := events.read(_EVENT.size * 4096):
            for watch, mask, _, _ in _EVENT.iter_unpack(chunk):
                found.update(watches.get(watch, ()) if mask & _IN_OPEN else ())
