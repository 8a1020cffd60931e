"""Linux's system calls that name a file, and seccomp filters that pick them out."""

import ctypes
import enum
import os
import struct
import sys
from collections.abc import Mapping
from typing import NamedTuple

MACHINE = os.uname().machine
IS_KNOWN = sys.platform == "linux" and MACHINE in ("x86_64", "aarch64")
IS_X86 = MACHINE == "x86_64"
ALLOW, TRACE, FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000  # A filter's answers. FAIL takes an errno.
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


class Call(NamedTuple):
    """Each number is the position of an argument."""

    use: Use
    path: int | None  # None if `folder` is the file itself.
    folder: int | None = None  # The descriptor that the path starts from.
    flags: int | None = None
    follows: bool = True  # A symbolic link at the end of the path, unless the flags say otherwise.
    to_path: int | None = None
    to_folder: int | None = None


# Each has its number on x86-64, and on AArch64 if it exists there.
_TABLE = {
    "open": (2, None, Call(Use.OPEN, 0, flags=1)),
    "creat": (85, None, Call(Use.OPEN, 0)),
    "openat": (257, 56, Call(Use.OPEN, 1, 0, 2)),
    "stat": (4, None, Call(Use.READ, 0)),
    "lstat": (6, None, Call(Use.READ, 0, follows=False)),
    "fstatat": (262, 79, Call(Use.READ, 1, 0, 3)),
    "statx": (332, 291, Call(Use.READ, 1, 0, 2)),
    "statfs": (137, 43, Call(Use.READ, 0)),
    "access": (21, None, Call(Use.READ, 0)),
    "faccessat": (269, 48, Call(Use.READ, 1, 0)),
    "faccessat2": (439, 439, Call(Use.READ, 1, 0, 3)),
    "readlink": (89, None, Call(Use.READ, 0, follows=False)),
    "readlinkat": (267, 78, Call(Use.READ, 1, 0, follows=False)),
    "chdir": (80, 49, Call(Use.READ, 0)),
    "execve": (59, 221, Call(Use.READ, 0)),
    "execveat": (322, 281, Call(Use.READ, 1, 0, 4)),
    "getxattr": (191, 8, Call(Use.READ, 0)),
    "lgetxattr": (192, 9, Call(Use.READ, 0, follows=False)),
    "listxattr": (194, 11, Call(Use.READ, 0)),
    "llistxattr": (195, 12, Call(Use.READ, 0, follows=False)),
    "truncate": (76, 45, Call(Use.CHANGE, 0)),
    "chmod": (90, None, Call(Use.CHANGE, 0)),
    "fchmod": (91, 52, Call(Use.CHANGE, None, 0)),
    "fchmodat": (268, 53, Call(Use.CHANGE, 1, 0)),
    "fchmodat2": (452, 452, Call(Use.CHANGE, 1, 0, 3)),
    "chown": (92, None, Call(Use.CHANGE, 0)),
    "fchown": (93, 55, Call(Use.CHANGE, None, 0)),
    "lchown": (94, None, Call(Use.CHANGE, 0, follows=False)),
    "fchownat": (260, 54, Call(Use.CHANGE, 1, 0, 4)),
    "utime": (132, None, Call(Use.CHANGE, 0)),
    "utimes": (235, None, Call(Use.CHANGE, 0)),
    "futimesat": (261, None, Call(Use.CHANGE, 1, 0)),
    "utimensat": (280, 88, Call(Use.CHANGE, 1, 0, 3)),
    "setxattr": (188, 5, Call(Use.CHANGE, 0)),
    "lsetxattr": (189, 6, Call(Use.CHANGE, 0, follows=False)),
    "fsetxattr": (190, 7, Call(Use.CHANGE, None, 0)),
    "removexattr": (197, 14, Call(Use.CHANGE, 0)),
    "lremovexattr": (198, 15, Call(Use.CHANGE, 0, follows=False)),
    "fremovexattr": (199, 16, Call(Use.CHANGE, None, 0)),
    "mkdir": (83, None, Call(Use.MAKE_FOLDER, 0, follows=False)),
    "mkdirat": (258, 34, Call(Use.MAKE_FOLDER, 1, 0, follows=False)),
    "mknod": (133, None, Call(Use.MAKE, 0, follows=False)),
    "mknodat": (259, 33, Call(Use.MAKE, 1, 0, follows=False)),
    "symlink": (88, None, Call(Use.MAKE, 1, follows=False)),
    "symlinkat": (266, 36, Call(Use.MAKE, 2, 1, follows=False)),
    "unlink": (87, None, Call(Use.REMOVE, 0, follows=False)),
    "unlinkat": (263, 35, Call(Use.REMOVE, 1, 0, 2, False)),
    "rmdir": (84, None, Call(Use.REMOVE_FOLDER, 0, follows=False)),
    "rename": (82, None, Call(Use.RENAME, 0, None, None, False, 1)),
    "renameat": (264, 38, Call(Use.RENAME, 1, 0, None, False, 3, 2)),
    "renameat2": (316, 276, Call(Use.RENAME, 1, 0, 4, False, 3, 2)),
    "link": (86, None, Call(Use.LINK, 0, None, None, False, 1)),
    "linkat": (265, 37, Call(Use.LINK, 1, 0, 4, False, 3, 2)),
    "getdents64": (217, 61, Call(Use.LIST, None, 0)),
}
CALLS: dict[int, Call] = {
    number: call for x86, arm, call in _TABLE.values() if (number := x86 if IS_X86 else arm)
}
# io_uring_setup and openat2 hide their paths in structures, and later calls we do not know.
# Programs do without them, as they must on an older kernel.
OPAQUE = (425, 437, *range(463, 512))


def seccomp_filter(answers: Mapping[int, int], foreign: int = ALLOW) -> bytes:
    """Allows every call but those in `answers`. A 32-bit program's calls all get `foreign`."""
    load, equal, at_least, answer = 0x20, 0x15, 0x35, 0x06
    machine, first_of_x32 = 0xC000003E if IS_X86 else 0xC00000B7, 0x40000000
    program = [(load, 0, 0, 4), (equal, 1, 0, machine), (answer, 0, 0, foreign)]
    program += [(load, 0, 0, 0), (at_least, 0, 1, first_of_x32), (answer, 0, 0, foreign)]
    for number, value in answers.items():
        program += [(equal, 0, 1, number), (answer, 0, 0, value)]
    return b"".join(struct.pack("HBBI", *row) for row in [*program, (answer, 0, 0, ALLOW)])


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
