"""A thread that stands still in a system call, under ptrace."""

import ctypes
import errno
import os
import struct

from mlinline.sandbox import syscalls

_GETREGS, _SETREGS, _GETREGSET, _SETREGSET, _GET_SYSCALL_INFO = 12, 13, 0x4204, 0x4205, 0x420E
_GENERAL_REGISTERS, _ARM_SYSTEM_CALL = 1, 0x404
# The kind of program, where it is, its stack, the call's number, and its arguments.
_INFO = struct.Struct("4xI9Q")
# Positions among the general registers.
_ARGUMENTS = {
    syscalls.X86_64: (14, 13, 12, 7, 9, 8),
    syscalls.I386: (5, 11, 12, 13, 14, 4),
    syscalls.AARCH64: (0, 1, 2, 3, 4, 5),
}
_RESULT, _X86_NUMBER = 10 if syscalls.IS_X86 else 0, 15
# What i386's one call for all sockets stands for, by its first argument.
_SOCKET_CALLS = (
    *("", "socket", "bind", "connect", "listen", "accept", "getsockname", "getpeername"),
    *("socketpair", "write", "read", "sendto", "recvfrom", "shutdown", "setsockopt"),
    *("getsockopt", "sendmsg", "recvmsg", "accept4", "recvmmsg"),
)
_RESOLVE_IN_ROOT = 0x10
_RED_ZONE = 128  # What a function may use below its stack pointer.

# None of these calls blocks, so they need not let other threads run.
ptrace = ctypes.PyDLL(None).ptrace
ptrace.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p


class Tracee:
    """Its methods raise OSError if the thread has been killed, or gave a bad address."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self._memory = os.open(f"/proc/{tid}/mem", os.O_RDWR)
        self._info = ctypes.create_string_buffer(_INFO.size)
        self._replaced: dict[int, int] = {}

    def close(self) -> None:
        os.close(self._memory)

    def enter(self) -> None:
        """Read the call at which it has stopped. Its `name` is empty if we do not know it."""
        if ptrace(_GET_SYSCALL_INFO, self.tid, _INFO.size, self._info) <= 0:
            raise ProcessLookupError
        self._machine, self.address, stack, self.number, *self.arguments = _INFO.unpack(self._info)
        self.name = syscalls.NAMES.get(self._machine, {}).get(self.number, "")
        self.word_bytes = 4 if self._machine == syscalls.I386 else 8
        self._free = stack - _RED_ZONE
        self._replaced = {}
        if self.name == "socketcall":
            self.name = "".join(_SOCKET_CALLS[self.arguments[0] :][:1])
            given = self.read(self.arguments[1], 24).ljust(24, b"\0")
            self.arguments = list(struct.unpack("6I", given))

    @property
    def call(self) -> syscalls.Call:
        """Only of a call that is among syscalls.CALLS."""
        return syscalls.CALLS[self.name]

    @property
    def flags(self) -> int:
        if self.name == "openat2":
            return self.field(self.arguments[2], 0)
        if (call := self.call).flags is not None:
            return int(self.arguments[call.flags])
        return os.O_CREAT | os.O_WRONLY | os.O_TRUNC if call.use is syscalls.Use.OPEN else 0

    def integer(self, argument: int) -> int:
        return ctypes.c_int(self.arguments[argument]).value

    def read(self, address: int, count: int) -> bytes:
        if address >> 63:
            raise OSError(errno.EFAULT, "bad address")
        return os.pread(self._memory, count, address)

    def field(self, address: int, offset: int, size: int = 4) -> int:
        """A number in a structure."""
        return int.from_bytes(self.read(address + offset, size), "little")

    def text(self, argument: int | None) -> str:
        if argument is None or not (address := self.arguments[argument]):
            return ""
        data = self.read(address, 256)
        if b"\0" not in data:
            data = self.read(address, 4096)
        return os.fsdecode(data.partition(b"\0")[0])

    def folder(self, argument: int | None) -> str:
        """The path of a descriptor, or of the current folder."""
        number = None if argument is None else self.integer(argument)
        link = "cwd" if number in (None, syscalls.AT_FDCWD) else f"fd/{number}"
        return os.readlink(f"/proc/{self.tid}/{link}")

    def path(self) -> str:
        """The absolute path that the call names, or "" if it names only a descriptor."""
        name = self.text(self.call.path)
        if self.name == "openat2" and self.field(self.arguments[2], 16) & _RESOLVE_IN_ROOT:
            name = f".{name}" if name.startswith("/") else name
        return name if name[:1] in ("", "/") else f"{self.folder(self.call.folder)}/{name}"

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._memory, data, address)

    def replace(self, argument: int, value: str | bytes) -> None:
        """Have the call take another path or structure. `leave` must follow when it returns."""
        data, register = os.fsencode(value) + b"\0", _ARGUMENTS[self._machine][argument]
        self._free = (self._free - len(data)) & ~15
        self.write(self._free, data)
        self._replaced[register] = self.arguments[argument]
        self._set({register: self._free})

    @property
    def must_leave(self) -> bool:
        return bool(self._replaced)

    def leave(self) -> None:
        """A program counts on finding its arguments still in their registers."""
        self._set({at: value for at, value in self._replaced.items() if at != _RESULT})
        self._replaced = {}

    def answer(self, result: int) -> None:
        """Skip the call, and give it this result, or this negated errno."""
        if syscalls.IS_X86:
            self._set({_X86_NUMBER: -1, _RESULT: result})
        else:
            self._transfer(_SETREGSET, _ARM_SYSTEM_CALL, (ctypes.c_int * 1)(-1))
            self._set({_RESULT: result})

    def _set(self, values: dict[int, int]) -> None:
        registers = (ctypes.c_uint64 * (27 if syscalls.IS_X86 else 34))()
        self._move_registers(_GETREGS, _GETREGSET, registers)
        for at, value in values.items():
            registers[at] = value
        self._move_registers(_SETREGS, _SETREGSET, registers)

    def _move_registers(self, on_x86: int, elsewhere: int, registers: ctypes.Array) -> None:
        """x86's own requests have one layout for programs of 32 and of 64 bits."""
        if not syscalls.IS_X86:
            self._transfer(elsewhere, _GENERAL_REGISTERS, registers)
        elif ptrace(on_x86, self.tid, 0, registers):
            raise ProcessLookupError

    def _transfer(self, request: int, kind: int, buffer: ctypes.Array) -> None:
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), ctypes.sizeof(buffer))
        if ptrace(request, self.tid, kind, vector):
            raise ProcessLookupError
