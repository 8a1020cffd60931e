"""Has the kernel refuse a thread, and all that it starts, any write outside some folders."""

import errno
import functools
import os
import struct
from collections.abc import Iterable

from mlinline.support import syscalls
from mlinline.support.syscalls import Use

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE = 1 << 1
# Removing and making each kind of file, and moving one to another folder.
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts")


@functools.cache
def is_available() -> bool:
    """From Linux 5.19, unless it is turned off. The first version forbade all moves of files."""
    try:
        return syscalls.IS_KNOWN and syscalls.invoke(_CREATE_RULESET, None, 0, 1) >= 2
    except OSError:
        return False


def restrict(own: Iterable[str]) -> None:
    """Leave only these folders and files writable. Raises OSError."""
    everything = _WRITE_FILE | _CHANGE_FOLDER
    rights = {path: everything if os.path.isdir(path) else _WRITE_FILE for path in own}
    rights |= dict.fromkeys(_DEVICES, _WRITE_FILE)
    rules = syscalls.invoke(_CREATE_RULESET, struct.pack("Q", everything), 8, 0)
    try:
        for path in filter(os.path.exists, rights):
            handle = os.open(path, os.O_PATH)
            try:
                syscalls.invoke(_ADD_RULE, rules, 1, struct.pack("=Qi", rights[path], handle), 0)
            finally:
                os.close(handle)
        syscalls.forgo_privileges()
        syscalls.invoke(_RESTRICT_SELF, rules, 0)
    finally:
        os.close(rules)


@functools.cache
def _other_changes() -> bytes:
    changes = [number for number, call in syscalls.CALLS.items() if call.use is Use.CHANGE]
    answers = dict.fromkeys(changes, syscalls.FAIL | errno.EPERM)
    answers |= dict.fromkeys(syscalls.OPAQUE, syscalls.FAIL | errno.ENOSYS)
    return syscalls.seccomp_filter(answers)


def refuse_other_changes() -> None:
    """Landlock does not guard a file's mode, owner or times, so refuse those calls everywhere."""
    syscalls.install(_other_changes())
