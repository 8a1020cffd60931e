"""Linux's system calls, what each does with a file, and seccomp filters that pick them out."""

import ctypes
import enum
import errno
import os
import struct
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MACHINE = os.uname().machine
IS_KNOWN = sys.platform == "linux" and MACHINE in ("x86_64", "aarch64")
IS_X86 = MACHINE == "x86_64"
ALLOW, TRACE, FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000  # A filter's answers. FAIL takes an errno.
ABSENT = FAIL | errno.ENOSYS
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW = -100, 0x100, 0x200, 0x400

libc = ctypes.CDLL(None, use_errno=True)


class Use(enum.Enum):
    """What a call does with the file that it names."""

    OPEN = enum.auto()
    READ = enum.auto()
    CHANGE = enum.auto()  # Its length, mode, owner, times or attributes.
    MAKE = enum.auto()
    MAKE_FOLDER = enum.auto()
    REMOVE = enum.auto()
    REMOVE_FOLDER = enum.auto()
    RENAME = enum.auto()
    LINK = enum.auto()
    LIST = enum.auto()
    TELL_FOLDER = enum.auto()  # The current one.


class Call(NamedTuple):
    """Each number is the position of an argument."""

    use: Use
    path: int | None  # None if `folder` is the file itself.
    folder: int | None = None  # The descriptor that the path starts from.
    flags: int | None = None
    follows: bool = True  # A symbolic link at the end of the path, unless the flags say otherwise.
    to_path: int | None = None
    to_folder: int | None = None


CALLS = {
    "open": Call(Use.OPEN, 0, flags=1),
    "creat": Call(Use.OPEN, 0),
    "openat": Call(Use.OPEN, 1, 0, 2),
    "openat2": Call(Use.OPEN, 1, 0, 2),  # Its flags begin the structure that is given there.
    "stat": Call(Use.READ, 0),
    "lstat": Call(Use.READ, 0, follows=False),
    "newfstatat": Call(Use.READ, 1, 0, 3),
    "statx": Call(Use.READ, 1, 0, 2),
    "statfs": Call(Use.READ, 0),
    "access": Call(Use.READ, 0),
    "faccessat": Call(Use.READ, 1, 0),
    "faccessat2": Call(Use.READ, 1, 0, 3),
    "readlink": Call(Use.READ, 0, follows=False),
    "readlinkat": Call(Use.READ, 1, 0, follows=False),
    "chdir": Call(Use.READ, 0),
    "getcwd": Call(Use.TELL_FOLDER, None),
    "execve": Call(Use.READ, 0),
    "execveat": Call(Use.READ, 1, 0, 4),
    "getxattr": Call(Use.READ, 0),
    "lgetxattr": Call(Use.READ, 0, follows=False),
    "listxattr": Call(Use.READ, 0),
    "llistxattr": Call(Use.READ, 0, follows=False),
    "truncate": Call(Use.CHANGE, 0),
    "chmod": Call(Use.CHANGE, 0),
    "fchmod": Call(Use.CHANGE, None, 0),
    "fchmodat": Call(Use.CHANGE, 1, 0),
    "fchmodat2": Call(Use.CHANGE, 1, 0, 3),
    "chown": Call(Use.CHANGE, 0),
    "fchown": Call(Use.CHANGE, None, 0),
    "lchown": Call(Use.CHANGE, 0, follows=False),
    "fchownat": Call(Use.CHANGE, 1, 0, 4),
    "utime": Call(Use.CHANGE, 0),
    "utimes": Call(Use.CHANGE, 0),
    "futimesat": Call(Use.CHANGE, 1, 0),
    "utimensat": Call(Use.CHANGE, 1, 0, 3),
    "setxattr": Call(Use.CHANGE, 0),
    "lsetxattr": Call(Use.CHANGE, 0, follows=False),
    "fsetxattr": Call(Use.CHANGE, None, 0),
    "removexattr": Call(Use.CHANGE, 0),
    "lremovexattr": Call(Use.CHANGE, 0, follows=False),
    "fremovexattr": Call(Use.CHANGE, None, 0),
    "mkdir": Call(Use.MAKE_FOLDER, 0, follows=False),
    "mkdirat": Call(Use.MAKE_FOLDER, 1, 0, follows=False),
    "mknod": Call(Use.MAKE, 0, follows=False),
    "mknodat": Call(Use.MAKE, 1, 0, follows=False),
    "symlink": Call(Use.MAKE, 1, follows=False),
    "symlinkat": Call(Use.MAKE, 2, 1, follows=False),
    "unlink": Call(Use.REMOVE, 0, follows=False),
    "unlinkat": Call(Use.REMOVE, 1, 0, 2, False),
    "rmdir": Call(Use.REMOVE_FOLDER, 0, follows=False),
    "rename": Call(Use.RENAME, 0, None, None, False, 1),
    "renameat": Call(Use.RENAME, 1, 0, None, False, 3, 2),
    "renameat2": Call(Use.RENAME, 1, 0, 4, False, 3, 2),
    "link": Call(Use.LINK, 0, None, None, False, 1),
    "linkat": Call(Use.LINK, 1, 0, 4, False, 3, 2),
    "getdents64": Call(Use.LIST, None, 0),
}
# The forms that a 32-bit program uses.
CALLS |= {f"{name}64": CALLS[name] for name in ("stat", "lstat", "statfs", "truncate")}
CALLS |= {f"{name}32": CALLS[name] for name in ("chown", "fchown", "lchown")}
CALLS |= {"fstatat64": CALLS["newfstatat"], "utimensat_time64": CALLS["utimensat"]}

X86_64, I386, AARCH64 = 0xC000003E, 0x40000003, 0xC00000B7  # As the kernel names them.
_FIRST_NEW, _LAST_NEW = 463, 511  # Calls that are newer than our table. Those of x32 come after.


def _read_table() -> tuple[dict[int, dict[int, str]], list[str]]:
    names: dict[int, dict[int, str]] = {X86_64: {}, I386: {}, AARCH64: {}}
    harmless, section = [], ""
    with open(os.path.join(os.path.dirname(__file__), "syscalls.txt")) as table:
        rows = [line.split() for line in table if line.strip() and not line.startswith("#")]
    for name, *numbers in rows:
        if not numbers:
            section = name
            continue
        if section == "[harmless]":
            harmless.append(name)
        for machine, number in zip(names, numbers, strict=True):
            if number != "-":
                names[machine][int(number)] = name
    return {each: names[each] for each in ((X86_64, I386) if IS_X86 else (AARCH64,))}, harmless


# Each call's name by its number, for each kind of program that we can follow on this machine.
NAMES, HARMLESS = _read_table()


class Only(NamedTuple):
    """A filter's answer that allows a call only if an argument, under a mask, has a given value."""

    argument: int
    values: Sequence[int]
    otherwise: int
    mask: int = 0xFFFFFFFF


_LOAD, _AND, _EQUAL, _ABOVE, _JUMP, _ANSWER = 0x20, 0x54, 0x15, 0x25, 0x05, 0x06
# Its code, how far it jumps if true and if false, a value.
_Instruction = tuple[int, int, int, int]


def _answering(answer: int | Only) -> list[_Instruction]:
    if not isinstance(answer, Only):
        return [(_ANSWER, 0, 0, answer)]
    code = [(_LOAD, 0, 0, 16 + 8 * answer.argument), (_AND, 0, 0, answer.mask)]
    code += [(_EQUAL, len(answer.values) - at, 0, each) for at, each in enumerate(answer.values)]
    return [*code, (_ANSWER, 0, 0, answer.otherwise), (_ANSWER, 0, 0, ALLOW)]


def seccomp_filter(
    answers: Mapping[Any, int | Only],
    otherwise: int = ALLOW,
    foreign: int = ALLOW,
) -> bytes:
    """`answers` is by a call's name, or by its number. A call that it lacks gets `otherwise`.

    Calls that are newer than our table seem absent, as on an older kernel, so programs do without
    them. Every call of a kind of program that we cannot follow gets `foreign`.
    """
    program: list[_Instruction] = [(_LOAD, 0, 0, 4)]
    for machine, names in NAMES.items():
        row = [answers.get(n, answers.get(names.get(n, ""), otherwise)) for n in range(_FIRST_NEW)]
        ends = [n for n, answer in enumerate(row) if row[n + 1 : n + 2] != [answer]]
        code: list[_Instruction] = [(_LOAD, 0, 0, 0)]
        for last, answer in [*((n, row[n]) for n in ends), (_LAST_NEW, ABSENT)]:
            body = _answering(answer)
            code += [(_ABOVE, len(body), 0, last), *body]
        code += _answering(foreign)
        program += [(_EQUAL, 1, 0, machine), (_JUMP, 0, 0, len(code)), *code]
    return b"".join(struct.pack("HBBI", *each) for each in [*program, *_answering(foreign)])


def invoke(number: int, *arguments: int | bytes | None) -> int:
    """Make a call that libc has no function for. Raises OSError."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := libc.syscall(ctypes.c_long(number), *words)) < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return int(result)


def forgo_privileges() -> None:
    """What a thread must do before it may restrict itself without being root."""
    prctl, no_new_privileges = 157 if IS_X86 else 167, 38
    invoke(prctl, no_new_privileges, 1, 0, 0, 0)


def install(code: bytes) -> None:
    """Put this thread, and all that it starts, under a filter. Raises OSError."""
    rules = ctypes.create_string_buffer(code, len(code))
    # Without the flag, older kernels turn on a defence against Spectre that slows a compile.
    seccomp, set_filter, allow_speculation = 317 if IS_X86 else 277, 1, 4
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(rules))
    forgo_privileges()
    invoke(seccomp, set_filter, allow_speculation, program)
