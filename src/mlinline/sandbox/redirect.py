"""Turns each system call of a traced program into the same call on a Layer."""

import errno
import os
import stat
import struct

from mlinline.sandbox import syscalls
from mlinline.sandbox.layer import Layer, error
from mlinline.sandbox.syscalls import Use
from mlinline.sandbox.tracee import Tracee

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_RENAME_NOREPLACE = 1
_ENTRY = struct.Struct("=QqHB")  # struct linux_dirent64, before its name.


class Redirector:
    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        # What is still to be told of each folder that a thread is listing.
        self._listings: dict[tuple[int, str], list[bytes]] = {}

    def handle(self, thread: Tracee) -> None:
        """Whatever goes wrong becomes the call's own error, so it never runs unchecked."""
        try:
            result = self._handle(thread)
        except OSError as fault:
            result = -(fault.errno or errno.EIO)
        if result is not None:
            thread.answer(result)

    def _handle(self, thread: Tracee) -> int | None:
        """Returns the call's result, or None if the kernel is to run it."""
        layer, call, flags = self._layer, thread.call, thread.flags
        if call.use is Use.TELL_FOLDER:
            return self._tell(thread, thread.folder(None), 0, b"\0")
        only_reads = call.use is Use.READ or (call.use is Use.OPEN and not flags & _WRITES)
        if only_reads and layer.is_empty and not self._listings:
            return None
        if call.path is None or not (given := thread.path()):
            return None if call.use in (Use.READ, Use.OPEN) else self._by_descriptor(thread)
        lists = call.use is Use.OPEN and flags & os.O_DIRECTORY
        if lists and self._listings:
            self._listings.pop((thread.tid, layer.resolve(given, True, thread.tid)), None)
        if only_reads and not layer.may_change(given):
            return None
        if call.use not in (Use.READ, Use.OPEN):
            layer.forget_folders()
        follows = _follows(thread)
        path = layer.resolve(given if follows else given.rstrip("/"), follows, thread.tid)
        if call.to_path is not None:
            return self._move(thread, call.path, path, call.to_path)
        if thread.name.startswith("readlink") and path.startswith("/proc/"):
            return self._tell(thread, os.readlink(path), call.path + 1, b"")
        if only_reads or layer.is_own(path):
            place = layer.find(path)
        elif call.use is Use.OPEN:
            place = self._to_write(path, flags)
        elif call.use is Use.CHANGE:
            place = layer.to_change(path)
        elif call.use is Use.MAKE:
            place = layer.to_make(path)
        elif call.use is Use.MAKE_FOLDER:
            layer.make_folder(path)
            return 0
        else:
            layer.remove(path, call.use is Use.REMOVE_FOLDER or bool(flags & syscalls.AT_REMOVEDIR))
            return 0
        if place != given:
            thread.replace(call.path, f"{place}/" if given.endswith("/") else place)
            if thread.name == "openat2":  # Its limits on the lookup suit only the old path.
                how = thread.read(thread.arguments[2], 16)
                thread.replace(2, how.ljust(min(thread.arguments[3], 4096), b"\0"))
        return None

    def _tell(self, thread: Tracee, real: str, argument: int, ending: bytes) -> int | None:
        """Answer a call that asks where something is with the path by which the program knows it.

        The arguments from `argument` on are the buffer and its size.
        """
        if (shown := self._layer.shown(real)) == real:
            return None
        text, room = os.fsencode(shown) + ending, thread.arguments[argument + 1]
        if ending and len(text) > room:
            raise error(errno.ERANGE)
        thread.write(thread.arguments[argument], text[:room])
        return len(text[:room])

    def _to_write(self, path: str, flags: int) -> str:
        layer = self._layer
        if not layer.exists(path):
            if not flags & os.O_CREAT:
                raise error(errno.ENOENT)
            return layer.to_make(path)
        if flags & os.O_CREAT and flags & os.O_EXCL:
            raise error(errno.EEXIST)
        mode = os.lstat(real := layer.find(path)).st_mode
        is_descriptor = path.startswith("/proc/") and stat.S_ISLNK(mode)
        if is_descriptor or stat.S_ISCHR(mode) or stat.S_ISFIFO(mode):
            return real
        return layer.to_change(path)

    def _move(self, thread: Tracee, argument: int, old: str, to_argument: int) -> int | None:
        layer, name = self._layer, thread.text(to_argument)
        given = os.path.join(thread.folder(thread.call.to_folder), name)
        new = layer.resolve(given.rstrip("/"), False, thread.tid)
        if thread.call.use is Use.LINK:
            # A second name for the user's own file would be a way to change it.
            places = old if old.startswith("/proc/") else layer.to_change(old), layer.to_make(new)
        elif layer.is_own(old) and layer.is_own(new):
            places = old, new
        elif thread.flags & ~_RENAME_NOREPLACE:
            raise error(errno.EINVAL)
        elif thread.flags and layer.exists(new):
            raise error(errno.EEXIST)
        else:
            layer.rename(old, new)
            return 0
        thread.replace(argument, places[0])
        thread.replace(to_argument, places[1])
        return None

    def _by_descriptor(self, thread: Tracee) -> int | None:
        layer, call = self._layer, thread.call
        if call.use not in (Use.LIST, Use.CHANGE):
            raise error(errno.ENOENT)
        real = thread.folder(call.folder)
        if call.use is Use.LIST:
            return self._list(thread, layer.shown(real))
        # Even a file that is open only for reading can be given another mode or time.
        return None if real != layer.shown(real) or layer.is_own(real) else 0

    def _list(self, thread: Tracee, folder: str) -> int | None:
        if (key := (thread.tid, folder)) not in self._listings:
            if (entries := self._layer.entries(folder)) is None:
                return None
            entries = {".": folder, "..": os.path.dirname(folder), **entries}
            self._listings[key] = [_entry(*each) for each in reversed(entries.items())]
        pending, data = self._listings[key], b""
        address, room = thread.arguments[1], thread.arguments[2] & 0xFFFFFFFF
        while pending and len(data) + len(pending[-1]) <= room:
            data += pending.pop()
        if not data:
            del self._listings[key]
        thread.write(address, data)
        return len(data)


def _follows(thread: Tracee) -> bool:
    call, flags = thread.call, thread.flags
    if call.use is Use.OPEN:
        return not flags & os.O_NOFOLLOW and not (flags & os.O_CREAT and flags & os.O_EXCL)
    if call.use is Use.LINK:
        return bool(flags & syscalls.AT_SYMLINK_FOLLOW)
    if call.use is Use.READ and thread.text(call.path).endswith("/"):
        return True
    return call.follows and not flags & syscalls.AT_SYMLINK_NOFOLLOW


def _entry(name: str, real: str) -> bytes:
    facts, text = os.lstat(real), os.fsencode(name) + b"\0"
    size = (_ENTRY.size + len(text) + 7) & ~7
    kind = stat.S_IFMT(facts.st_mode) >> 12
    return (_ENTRY.pack(facts.st_ino, 1, size, kind) + text).ljust(size, b"\0")
