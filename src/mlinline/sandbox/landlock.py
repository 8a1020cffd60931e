"""Has the kernel refuse a thread, and all that it starts, any write outside some folders."""

import errno
import functools
import glob
import os
import struct
from collections.abc import Iterable

from mlinline.sandbox import seal, syscalls
from mlinline.sandbox.syscalls import Only, Use

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _READ_FILE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 14
# Removing and making each kind of file, and moving one to another folder.
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
_WITH_MOVES, _WITH_TRUNCATE, _WITH_SCOPES = 2, 3, 6  # The versions that brought each.
_TERMINALS = ("/dev/tty", "/dev/ptmx", "/dev/pts")


@functools.cache
def version() -> int:
    try:
        return syscalls.invoke(_CREATE_RULESET, None, 0, 1) if syscalls.IS_KNOWN else 0
    except OSError:
        return 0


def is_available() -> bool:
    """From Linux 5.19, unless it is turned off. The first version forbade all moves of files."""
    return version() >= _WITH_MOVES


def back_up_tracer(own: Iterable[str], is_sealed: bool) -> None:
    """Leave only these folders and files writable, for a tracer that decides all else."""
    _restrict(own, dict.fromkeys((*seal.DEVICES, *_TERMINALS), _WRITE_FILE), is_sealed)


def hold_in(own: Iterable[str]) -> None:
    """With no tracer: refuse all that is not known to stay within these folders and files."""
    # Even to open a device for reading can act on it, as on a serial port.
    readable = [each for each in glob.glob("/*", include_hidden=True) if each != "/dev"]
    rights = dict.fromkeys([*readable, "/dev/shm"], _READ_FILE)
    _restrict(own, rights | dict.fromkeys(seal.DEVICES, _READ_FILE | _WRITE_FILE), True)
    syscalls.install(_filter(version()))


def _restrict(own: Iterable[str], others: dict[str, int], is_sealed: bool) -> None:
    """`others` has the rights on more paths. Raises OSError."""
    on_file = _WRITE_FILE | (_TRUNCATE if version() >= _WITH_TRUNCATE else 0)
    on_file |= _READ_FILE if _READ_FILE in others.values() else 0
    everything = on_file | _CHANGE_FOLDER
    rights = others | {path: everything if os.path.isdir(path) else on_file for path in own}
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if is_sealed and version() >= _WITH_SCOPES else 0
    rules = syscalls.invoke(_CREATE_RULESET, struct.pack("3Q", everything, 0, scopes), 24, 0)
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
def _filter(landlock_version: int) -> bytes:
    """Allows what is harmless, and what Landlock guards. It guards no mode, owner or time."""
    refused = syscalls.FAIL | errno.EPERM
    answers = seal.answers(refused) | {"socket": refused}
    for name, call in syscalls.CALLS.items():
        answers[name] = refused if call.use is Use.CHANGE else syscalls.ALLOW
    # Early versions let a file that is opened only for reading be emptied. openat2 hides its flags.
    writing = (os.O_WRONLY, os.O_RDWR)
    harmless = (os.O_RDONLY, *writing, *(mode | os.O_TRUNC for mode in writing))
    for name, flags in (("open", 1), ("openat", 2)):
        answers[name] = Only(flags, harmless, refused, os.O_ACCMODE | os.O_TRUNC)
    answers["openat2"] = syscalls.ABSENT
    # Before Landlock could keep signals in, only those by which a program aborts itself may pass.
    signals = seal.SIGNALS if landlock_version >= _WITH_SCOPES else ("tkill", "tgkill")
    answers |= dict.fromkeys(signals, syscalls.ALLOW)
    return syscalls.seccomp_filter(answers, syscalls.ABSENT, syscalls.ABSENT)
