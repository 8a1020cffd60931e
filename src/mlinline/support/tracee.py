"""A thread that stands still in a system call, under ptrace."""

import ctypes
import os
import struct

from mlinline.support import syscalls

_GETREGSET, _SETREGSET, _GET_SYSCALL_INFO = 0x4204, 0x4205, 0x420E
_GENERAL_REGISTERS, _ARM_SYSTEM_CALL = 1, 0x404
_INFO = struct.Struct("8x9Q")  # Where it is, its stack, the call's number, and its arguments.
# Positions among the general registers.
_ARGUMENTS = (14, 13, 12, 7, 9, 8) if syscalls.IS_X86 else (0, 1, 2, 3, 4, 5)
_RESULT, _X86_NUMBER = 10 if syscalls.IS_X86 else 0, 15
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
        """Read the call at which it has stopped."""
        if ptrace(_GET_SYSCALL_INFO, self.tid, _INFO.size, self._info) <= 0:
            raise ProcessLookupError
        self.address, stack, number, *self.arguments = _INFO.unpack(self._info)
        self.call = syscalls.CALLS[number]
        self._free = stack - _RED_ZONE
        self._replaced = {}

    @property
    def flags(self) -> int:
        if self.call.flags is not None:
            return int(self.arguments[self.call.flags])
        return os.O_CREAT | os.O_WRONLY | os.O_TRUNC if self.call.use is syscalls.Use.OPEN else 0

    def text(self, argument: int | None) -> str:
        if argument is None or not (address := self.arguments[argument]):
            return ""
        data = os.pread(self._memory, 256, address)
        if b"\0" not in data:
            data = os.pread(self._memory, 4096, address)
        return os.fsdecode(data.partition(b"\0")[0])

    def folder(self, argument: int | None) -> str:
        """The path of a descriptor, or of the current folder."""
        number = None if argument is None else ctypes.c_int(self.arguments[argument]).value
        link = "cwd" if number in (None, syscalls.AT_FDCWD) else f"fd/{number}"
        return os.readlink(f"/proc/{self.tid}/{link}")

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._memory, data, address)

    def replace(self, argument: int, path: str) -> None:
        """Have the call take another path. `leave` must follow when the call returns."""
        data = os.fsencode(path) + b"\0"
        self._free = (self._free - len(data)) & ~15
        self.write(self._free, data)
        self._replaced[_ARGUMENTS[argument]] = self.arguments[argument]
        self._set({_ARGUMENTS[argument]: self._free})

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
        self._transfer(_GETREGSET, _GENERAL_REGISTERS, registers)
        for at, value in values.items():
            registers[at] = value
        self._transfer(_SETREGSET, _GENERAL_REGISTERS, registers)

    def _transfer(self, request: int, kind: int, buffer: ctypes.Array) -> None:
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), ctypes.sizeof(buffer))
        if ptrace(request, self.tid, kind, vector):
            raise ProcessLookupError
