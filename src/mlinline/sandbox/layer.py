"""The file system with a folder of ours laid over it, which takes every change.

A path's changed form stands at the same path below the layer's root. This is what overlayfs does,
but mounting that needs rights that a user or a container often lacks.
"""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterable

# A symbolic link with this target marks a file as deleted.
GONE = "/mlinline: deleted"
_MAX_LINKS = 40
_OF_A_PROCESS = re.compile(r"/proc/\d+(/task/\d+)?/(cwd|root|fd/\d+)")


def error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _is_below(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


class Layer:
    """Methods take the paths that a program sees, as `resolve` gives them, and raise OSError."""

    def __init__(self, root: str, own: Iterable[str]) -> None:
        """The folders and files that are our `own` are changed in place."""
        os.makedirs(root, exist_ok=True)
        os.chmod(root, 0o700)  # It holds copies of files, without the folders that guarded them.
        self.root, self.own = os.path.realpath(root), [os.path.realpath(each) for each in own]
        # The last part of each path that the layer changes, to let most other paths pass quickly.
        self._names: set[str] = set()
        self._is_plain: dict[str, bool] = {}  # For each folder, as a program spelled it.
        self._note_all("")

    def _note_all(self, folder: str) -> None:
        for parent, folders, files in os.walk(self.root + folder):
            self._names.update(files)
            for name in folders:
                upper = f"{parent}/{name}"
                if os.path.islink(upper) or not os.path.isdir(self.shown(upper)):
                    self._names.add(name)

    @property
    def is_empty(self) -> bool:
        return not self._names

    def may_change(self, path: str) -> bool:
        """If not, the disk alone says what reading it gives. This is quicker than `resolve`."""
        folder, _, name = path.rpartition("/")
        if name in self._names or name in ("", ".", "..") or path.startswith((self.root, "/proc/")):
            return True
        if folder not in self._is_plain:
            self._is_plain[folder] = self._is_as_on_disk(f"{folder}/")
        return not self._is_plain[folder] or os.path.islink(path)

    def _is_as_on_disk(self, folder: str) -> bool:
        if not self.exists(seen := self.resolve(folder)):
            return not os.path.exists(folder)
        return os.path.isdir(folder) and self.find(seen) == os.path.realpath(folder)

    def forget_folders(self) -> None:
        """Call it when a folder or a link may have come or gone."""
        self._is_plain.clear()

    def shown(self, real: str) -> str:
        """The path by which a program knows a file that may be in the layer."""
        return real[len(self.root) :] or "/" if _is_below(real, self.root) else real

    def is_own(self, path: str) -> bool:
        return any(_is_below(path, each) for each in self.own)

    def resolve(self, path: str, follows: bool = True, pid: int | None = None) -> str:
        """An absolute path without symbolic links, as the process `pid` means it."""
        done, links, pending = "", 0, path.split("/")[::-1]
        while pending:
            if (part := pending.pop()) in ("", "."):
                continue
            if part == "..":
                done = done.rpartition("/")[0]
                continue
            here = f"{done}/{part}"
            if here in ("/proc/self", "/proc/thread-self") and (pending or follows):
                here = f"/proc/{pid or os.getpid()}"
            target = self._link_at(here) if pending or follows else None
            if target is None:
                done = "" if here == self.root else here
            elif (links := links + 1) > _MAX_LINKS:
                raise error(errno.ELOOP)
            else:
                done = "" if target.startswith("/") else done
                pending += target.split("/")[::-1]
        return done or "/"

    def _link_at(self, path: str) -> str | None:
        if path.startswith("/proc/"):  # Its links may lead to pipes and to deleted files.
            target = _target(path) if _OF_A_PROCESS.fullmatch(path) else None
            return target if target and target[0] == "/" and os.path.exists(target) else None
        if not self.is_own(path) and os.path.lexists(upper := self.root + path):
            return None if (target := _target(upper)) == GONE else target
        return _target(path)

    def find(self, path: str) -> str:
        """Where the file really is, if it exists."""
        if self.is_own(path):
            return path
        if not os.path.lexists(upper := self.root + path):
            parent = path
            while parent := parent.rpartition("/")[0]:
                if _target(self.root + parent) == GONE:
                    raise error(errno.ENOENT)
            return path
        if _target(upper) == GONE:
            raise error(errno.ENOENT)
        return path if _is_folder(upper) and os.path.isdir(path) else upper

    def exists(self, path: str) -> bool:
        try:
            return os.path.lexists(self.find(path))
        except OSError:
            return False

    def entries(self, folder: str) -> dict[str, str] | None:
        """Where each file of a folder really is, or None if the layer adds nothing to it."""
        if folder == os.path.dirname(self.root):  # A walk through the root would cover the disk.
            found = {name: os.path.join(folder, name) for name in os.listdir(folder)}
            return {name: path for name, path in found.items() if path != self.root}
        if self.is_own(folder) or not (_is_folder(self.root + folder) and os.path.isdir(folder)):
            return None
        names = sorted({*os.listdir(folder), *os.listdir(self.root + folder)})
        paths = {name: os.path.join(folder, name) for name in names}
        return {name: self.find(path) for name, path in paths.items() if self.exists(path)}

    def _room_for(self, path: str) -> str:
        if not os.path.isdir(self.find(parent := os.path.dirname(path))):
            raise error(errno.ENOENT)
        os.makedirs(self.root + parent, exist_ok=True)
        self._names.add(os.path.basename(path))
        return self.root + path

    def to_change(self, path: str) -> str:
        """Where an existing file may be changed. A user's file is first copied to the layer."""
        real = self.find(path)
        if real != path or self.is_own(path):
            return real
        mode = os.lstat(real).st_mode
        upper = self._room_for(path)
        if stat.S_ISDIR(mode):
            os.makedirs(upper, exist_ok=True)
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            shutil.copy2(real, upper, follow_symlinks=False)
        else:
            raise error(errno.EPERM)
        return upper

    def to_make(self, path: str) -> str:
        """Where a new file may be made."""
        if self.is_own(path):
            return path
        if self.exists(path):
            raise error(errno.EEXIST)
        if _target(upper := self._room_for(path)) == GONE:
            os.unlink(upper)
        return upper

    def make_folder(self, path: str) -> None:
        os.mkdir(self.to_make(path))
        self._hide_old_content(path)

    def _hide_old_content(self, folder: str) -> None:
        """A new folder does not show the files of a deleted one."""
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if not os.path.lexists(self.root + (path := f"{folder}/{name}")):
                os.symlink(GONE, self._room_for(path))
            elif _is_folder(self.root + path):
                self._hide_old_content(path)

    def remove(self, path: str, is_folder: bool) -> None:
        real = self.find(path)
        if stat.S_ISDIR(os.lstat(real).st_mode) != is_folder:
            raise error(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder:
            merged = self.entries(path)
            if os.listdir(real) if merged is None else merged:
                raise error(errno.ENOTEMPTY)
        self.hide(path)

    def hide(self, path: str) -> None:
        if _is_folder(upper := self._room_for(path)):
            shutil.rmtree(upper)
        elif os.path.lexists(upper):
            os.unlink(upper)
        if os.path.lexists(path):
            os.symlink(GONE, upper)

    def rename(self, old: str, new: str) -> None:
        is_folder = stat.S_ISDIR(os.lstat(self.find(old)).st_mode)
        if old == new:
            return
        if is_folder and not self.is_own(old) and os.path.lexists(old):
            raise error(errno.EXDEV)  # As overlayfs says. Tools then copy it.
        if self.exists(new) and not self.is_own(new):
            self.remove(new, is_folder)
        source, place = self.to_change(old), self.to_make(new)
        try:
            os.rename(source, place)
        except OSError as fault:
            if fault.errno != errno.EXDEV:
                raise
            shutil.move(source, place)
        if not self.is_own(old):
            self.hide(old)
        if is_folder and not self.is_own(new):
            self._hide_old_content(new)
            self._note_all(new)
