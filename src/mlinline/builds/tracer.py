"""Runs a command under Linux's ptrace, and tells a watcher what its processes run and read.

Unlike a wrapper or a variable, this reaches every process of a build, whatever it does to PATH
and the environment. A seccomp filter stops them only where they open a file.
"""

import contextlib
import ctypes
import os
import platform
import signal
import struct
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from mlinline.support import MlinlineError

_TRACEME, _CONT, _SETOPTIONS, _GETEVENTMSG, _GET_SYSCALL_INFO = 0, 7, 0x4200, 0x4201, 0x420E
_FORK, _VFORK, _CLONE, _EXEC, _EXIT, _SECCOMP = 1, 2, 3, 4, 6, 7
_KILL_WITH_US = 1 << 20
_OPTIONS = _KILL_WITH_US | sum(1 << e for e in (_FORK, _VFORK, _CLONE, _EXEC, _EXIT, _SECCOMP))
_ALL_OF_THIS_THREAD = 0x40000000 | 0x20000000  # __WALL and __WNOTHREAD.
# Each machine's audit number, and for each call that opens a file, which argument names it.
_OPENS = {"x86_64": (0xC000003E, {2: 0, 257: 1}), "aarch64": (0xC00000B7, {56: 1})}
_CALL = struct.Struct("32x6QI")  # Its arguments, and the filter's answer.

_libc = ctypes.PyDLL(None)  # None of these calls blocks, so they need not let other threads run.
_ptrace = _libc.ptrace
_ptrace.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p


class Watcher(Protocol):
    """`executes` and `exits` run while the process stands still."""

    def executes(self, pid: int, parent: int | None) -> bool:
        """The process has started a program. Returns whether that is a tool to follow.

        `parent` is the followed process that it descends from, if any.
        """

    def reads(self, pid: int, path: str) -> None:
        """The followed process, or something that it started, opens a file, which may not exist."""

    def exits(self, pid: int, succeeded: bool) -> None: ...


def _filter() -> bytes:
    """Stops where a file is opened for reading, and says which argument names it."""
    load, equal, any_of, answer, allow, trace = 0x20, 0x15, 0x45, 0x06, 0x7FFF0000, 0x7FF00000
    machine, calls = _OPENS[platform.machine()]
    program = [(load, 0, 0, 4), (equal, 1, 0, machine), (answer, 0, 0, allow), (load, 0, 0, 0)]
    for number, argument in calls.items():
        flags_at = 16 + 8 * (argument + 1)
        program += [(equal, 0, 4, number), (load, 0, 0, flags_at)]
        program += [(any_of, 1, 0, os.O_ACCMODE | os.O_DIRECTORY)]
        program += [(answer, 0, 0, trace | argument), (answer, 0, 0, allow)]
    return b"".join(struct.pack("HBBI", *row) for row in [*program, (answer, 0, 0, allow)])


def _start(
    argv: Sequence[str], env: Mapping[str, str], output: IO[bytes] | int
) -> "subprocess.Popen[bytes]":
    refusal = MlinlineError(
        "recording needs Linux 5.3 or later on x86-64 or AArch64, and the right to use ptrace. "
        "Leave any debugger, or start the container with --cap-add=SYS_PTRACE."
    )
    if platform.system() != "Linux" or platform.machine() not in _OPENS:
        raise refusal
    rules = ctypes.create_string_buffer(code := _filter(), len(code))
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(rules))
    no_new_privileges = [ctypes.c_long(value) for value in (38, 1, 0, 0, 0)]

    def submit() -> None:
        if _ptrace(_TRACEME, 0, 0, 0) or _libc.prctl(*no_new_privileges):
            raise OSError
        if _libc.prctl(22, ctypes.c_long(2), program):
            raise OSError

    try:
        return subprocess.Popen(argv, env=env, stdout=output, stderr=output, preexec_fn=submit)
    except subprocess.SubprocessError as error:
        raise refusal from error
    except OSError as error:
        raise MlinlineError(f"cannot run {argv[0]}: {error.strerror}. Check its name.") from error


class _Family:
    """The processes and threads under trace."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.tools: dict[int, int | None] = {}  # For each one, the followed process that it serves.
        self._early: set[int] = set()  # Seen before their parents reported them.
        self._started: set[int] = set()
        self._memories: dict[int, int] = {}
        self._number = ctypes.c_ulong()
        self._call = ctypes.create_string_buffer(_CALL.size)

    def begin(self, pid: int) -> None:
        self.tools[pid] = None
        self._started.add(pid)
        _ptrace(_SETOPTIONS, pid, 0, _OPTIONS)
        self.stopped(pid, _EXEC, signal.SIGTRAP)

    def ended(self, pid: int) -> None:
        self.tools.pop(pid, None)
        self._started.discard(pid)
        self._forget_memory(pid)

    def stopped(self, pid: int, event: int, number: int) -> None:
        if pid not in self._started:  # Each starts with a stop that is meant for us.
            self._started.add(pid)
            number = 0
            if pid not in self.tools:
                self._early.add(pid)
                return
        tool = self.tools.get(pid)
        if event in (_FORK, _VFORK, _CLONE):
            self.tools[child := self._message(pid)] = tool
            if child in self._early:
                self._early.remove(child)
                _ptrace(_CONT, child, 0, 0)
        elif event == _EXEC:
            self._forget_memory(pid)
            if self._watcher.executes(pid, tool):
                self.tools[pid] = pid
        elif event == _EXIT and tool == pid:
            self._watcher.exits(pid, not self._message(pid))
        _ptrace(_CONT, pid, 0, 0 if event else number)

    def _message(self, pid: int) -> int:
        _ptrace(_GETEVENTMSG, pid, 0, ctypes.byref(self._number))
        return self._number.value

    def opens(self, pid: int) -> None:
        """Nearly all stops are of this kind, and the build waits for each."""
        tool, name = self.tools.get(pid), b""
        if tool and _ptrace(_GET_SYSCALL_INFO, pid, _CALL.size, self._call) > 0:
            fields = _CALL.unpack(self._call)
            try:
                if pid not in self._memories:
                    self._memories[pid] = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
                name = os.pread(self._memories[pid], 256, fields[fields[-1]])
                if b"\0" not in name:
                    name = os.pread(self._memories[pid], 4096, fields[fields[-1]])
            except OSError:
                pass  # It has been killed, or gave no name.
        _ptrace(_CONT, pid, 0, 0)
        if tool and name:
            self._watcher.reads(tool, os.fsdecode(name[: name.find(0)]))

    def _forget_memory(self, pid: int) -> None:
        if pid in self._memories:
            os.close(self._memories.pop(pid))


def run(
    argv: Sequence[str | Path], env: Mapping[str, str], output: IO[bytes] | int, watcher: Watcher
) -> int:
    """Return the command's exit code. What it leaves running is killed: it cannot work untraced."""
    root, family = _start(list(map(str, argv)), env, output), _Family(watcher)
    try:
        os.waitpid(root.pid, 0)
        family.begin(root.pid)
        while root.returncode is None:
            pid, status = os.waitpid(-1, _ALL_OF_THIS_THREAD)
            if status >> 16 == _SECCOMP:
                family.opens(pid)
                continue
            if os.WIFSTOPPED(status):
                family.stopped(pid, status >> 16, os.WSTOPSIG(status))
                continue
            family.ended(pid)
            if pid == root.pid:
                root.returncode = os.waitstatus_to_exitcode(status)
        return root.returncode
    finally:
        # A signal may have come between a wait and its handling, and no wait tells a thing twice.
        for pid in list(family.tools):
            try:
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT | _ALL_OF_THIS_THREAD)
                os.kill(pid, signal.SIGKILL)
                _ptrace(_CONT, pid, 0, 0)
            except (ChildProcessError, ProcessLookupError):
                family.ended(pid)
        with contextlib.suppress(ChildProcessError):
            while family.tools:
                pid, status = os.waitpid(-1, _ALL_OF_THIS_THREAD)
                if os.WIFSTOPPED(status):
                    os.kill(pid, signal.SIGKILL)
                    _ptrace(_CONT, pid, 0, 0)
                else:
                    family.ended(pid)
