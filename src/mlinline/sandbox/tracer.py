"""Runs a command under Linux's ptrace, to watch its processes or to keep them in a Layer.

Unlike a wrapper or a variable, this reaches every process of a build, whatever it does to PATH
and the environment. A seccomp filter stops them only where they name a file.
"""

import contextlib
import ctypes
import os
import signal
from collections.abc import Mapping, Sequence
from typing import NoReturn, Protocol

from mlinline.errors import MlinlineError
from mlinline.sandbox import landlock, seal, syscalls
from mlinline.sandbox.layer import Layer
from mlinline.sandbox.leftovers import Leftovers
from mlinline.sandbox.redirect import Redirector
from mlinline.sandbox.seal import Seal
from mlinline.sandbox.syscalls import Use
from mlinline.sandbox.tracee import Tracee, ptrace

_TRACEME, _CONT, _UNTIL_RETURN, _SETOPTIONS, _GETEVENTMSG = 0, 7, 24, 0x4200, 0x4201
_FORK, _VFORK, _CLONE, _EXEC, _EXIT, _SECCOMP = 1, 2, 3, 4, 6, 7
_MARK_RETURNS, _KILL_WITH_US = 1, 1 << 20
_EVENTS = sum(1 << each for each in (_FORK, _VFORK, _CLONE, _EXEC, _EXIT, _SECCOMP))
_RETURNED = signal.SIGTRAP | 0x80
_ALL_OF_THIS_THREAD = 0x40000000 | 0x20000000  # __WALL and __WNOTHREAD.
_WATCHED = {
    name for name, call in syscalls.CALLS.items() if call.use in (Use.OPEN, Use.RENAME, Use.LINK)
}
_REFUSAL = (
    "this needs Linux 5.3 or later on x86-64 or AArch64, and the right to use ptrace. "
    "Leave any debugger, or start the container with --cap-add=SYS_PTRACE."
)


class Watcher(Protocol):
    """Each method runs while the process stands still.

    A thread, or a child that starts no program of its own, counts as the process that it is from.
    """

    def executes(self, pid: int, parent: int | None) -> None:
        """The process has started a program. It is its own `parent` if it ran another before."""

    def uses(self, pid: int, thread: Tracee) -> None:
        """It is about to open, rename or link a file, which may not exist."""

    def hides(self, pid: int) -> None:
        """It makes a call that we cannot read, and which may open any file."""

    def exits(self, pid: int, succeeded: bool, leaves_forks: bool) -> None:
        """With `leaves_forks`, children that count as this process go on without it."""


def _filter(layer: Layer | None, is_sealed: bool) -> bytes:
    traced = dict.fromkeys(syscalls.CALLS if layer else _WATCHED, syscalls.TRACE)
    if is_sealed:
        answers = seal.answers(syscalls.TRACE) | traced
        return syscalls.seccomp_filter(answers, syscalls.TRACE, syscalls.ABSENT)
    # A program that we cannot follow runs in a layer only where the kernel holds it in.
    foreign = syscalls.ABSENT if layer and not landlock.is_available() else syscalls.TRACE
    # A ring opens files unseen. Programs do without one, as they must in most containers.
    return syscalls.seccomp_filter(traced | {"io_uring_setup": syscalls.ABSENT}, foreign=foreign)


def _become(
    argv: Sequence[str],
    env: Mapping[str, str],
    output: int | None,
    layer: Layer | None,
    is_sealed: bool,
    told: int,
) -> NoReturn:
    """In the new process: run the command, or write to the descriptor `told` why not."""
    fault = _REFUSAL
    try:
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
            if number is not signal.SIGINT or callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        if output is not None:
            os.dup2(output, 1)
            os.dup2(output, 2)
            if is_sealed:
                _drop_inherited()
        if not ptrace(_TRACEME, 0, 0, 0):
            os.kill(os.getpid(), signal.SIGSTOP)  # Until the tracer has asked for its events.
            if layer and landlock.is_available():
                landlock.back_up_tracer([layer.root, *layer.own], is_sealed)
            syscalls.install(_filter(layer, is_sealed))
            try:
                os.execvpe(argv[0], list(argv), env)
            except OSError as error:
                fault = f"cannot run {argv[0]}: {error.strerror}. Check its name."
    finally:
        os.write(told, os.fsencode(fault))
        os._exit(127)


def _drop_inherited() -> None:
    """A descriptor that our own caller left open may lead anywhere."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            os.set_inheritable(number, number <= 2)


class _Family:
    """The processes and threads under trace."""

    def __init__(self, watcher: Watcher | None, layer: Layer | None, sealed: Seal | None) -> None:
        self._watcher, self._redirector, self._seal = watcher, layer and Redirector(layer), sealed
        self._former: set[int] = set()  # Those that have ended.
        self.owners: dict[int, int | None] = {}  # For each, the process whose program it runs.
        self._early: set[int] = set()  # Seen before their parents reported them.
        self._started: set[int] = set()
        self._threads: dict[int, Tracee] = {}
        self._number = ctypes.c_ulong()

    def ended(self, pid: int) -> None:
        self.owners.pop(pid, None)
        self._former.add(pid)
        self._started.discard(pid)
        self._forget_memory(pid)

    def stopped(self, pid: int, event: int, number: int) -> None:
        if pid not in self._started:  # Each starts with a stop that is meant for us.
            # Not simply the first to stop: an interrupted trace may have left a process behind.
            if self.owners.get(pid, 0) is None:
                ptrace(_SETOPTIONS, pid, 0, _EVENTS | _MARK_RETURNS | _KILL_WITH_US)
            self._started.add(pid)
            number = 0
            if pid not in self.owners:
                self._early.add(pid)
                return
        owner = self.owners.get(pid)
        if number == _RETURNED:
            number = 0
            with contextlib.suppress(OSError, KeyError):
                self._threads[pid].leave()
        elif event in (_FORK, _VFORK, _CLONE):
            self.owners[child := self._message(pid)] = owner
            if child in self._early:
                self._early.remove(child)
                ptrace(_CONT, child, 0, 0)
        elif event == _EXEC:
            self._forget_memory(pid)
            self.owners[pid] = pid
            if self._watcher:
                self._watcher.executes(pid, owner)
        elif event == _EXIT and owner == pid and self._watcher:
            others = (each for each, its in self.owners.items() if its == pid)
            leaves_forks = any(not os.path.exists(f"/proc/{pid}/task/{each}") for each in others)
            self._watcher.exits(pid, not self._message(pid), leaves_forks)
        ptrace(_CONT, pid, 0, 0 if event else number)

    def _is_inside(self, pid: int) -> bool:
        """One that has ended may still be a zombie, or give its number to a group."""
        if pid in self.owners or pid in self._early:
            return True
        try:
            with open(f"/proc/{pid}/stat", "rb") as stream:
                return pid in self._former and stream.read().rpartition(b") ")[2].startswith(b"Z")
        except OSError:
            return pid in self._former

    def _message(self, pid: int) -> int:
        ptrace(_GETEVENTMSG, pid, 0, ctypes.byref(self._number))
        return self._number.value

    def calls(self, pid: int) -> None:
        """Nearly all stops are of this kind, and the build waits for each."""
        try:
            if not (thread := self._threads.get(pid)):
                thread = self._threads[pid] = Tracee(pid)
            thread.enter()
            is_allowed = not self._seal or self._seal.allows(thread, self._is_inside)
        except PermissionError:  # It hides its memory.
            self._hides(pid)
            return
        except OSError:  # It has been killed.
            self._go_on_unseen(pid)
            return
        if not thread.name and not self._seal:  # It is of another kind, or has its own filter.
            self._hides(pid)
            return
        if self._seal and not is_allowed and self._seal.is_stuck:
            self._kill_all()
        if (
            self._watcher
            and is_allowed
            and thread.name in _WATCHED
            and (owner := self.owners.get(pid))
        ):
            self._watcher.uses(owner, thread)
        try:
            if self._redirector and is_allowed and thread.name in syscalls.CALLS:
                self._redirector.handle(thread)
        except OSError:
            self._go_on_unseen(pid)
            return
        ptrace(_UNTIL_RETURN if thread.must_leave else _CONT, pid, 0, 0)

    def _hides(self, pid: int) -> None:
        if self._watcher and (owner := self.owners.get(pid)):
            self._watcher.hides(owner)
        if self._seal:
            self._seal.note("hide its system calls")
        self._go_on_unseen(pid)

    def _go_on_unseen(self, pid: int) -> None:
        if self._seal or (self._redirector and not landlock.is_available()):
            with contextlib.suppress(ProcessLookupError):  # Nothing else would hold it in.
                os.kill(pid, signal.SIGKILL)
        ptrace(_CONT, pid, 0, 0)

    def _kill_all(self) -> None:
        for pid in self.owners:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _forget_memory(self, pid: int) -> None:
        if pid in self._threads:
            self._threads.pop(pid).close()


def run(
    argv: Sequence[str | os.PathLike[str]],
    env: Mapping[str, str],
    output: int | None,
    watcher: Watcher | None,
    layer: Layer | None = None,
    sealed: Seal | None = None,
    leftovers: Leftovers | None = None,
) -> int:
    """Return the command's exit code.

    Both its output streams go to the descriptor `output`, if there is one. What it leaves running
    cannot work untraced, so `leftovers` waits for that, and without it that is killed at once.
    """
    if not syscalls.IS_KNOWN:
        raise MlinlineError(_REFUSAL)
    family, (hear, tell) = _Family(watcher, layer, sealed), os.pipe()
    with open(hear, "rb") as faults:
        if not (root := os.fork()):
            _become([os.fspath(word) for word in argv], env, output, layer, bool(sealed), tell)
        family.owners[root] = None
        os.close(tell)
        code = _follow(root, family, leftovers)
        if fault := faults.read():
            raise MlinlineError(os.fsdecode(fault))
    return code


def _follow(root: int, family: _Family, leftovers: Leftovers | None) -> int:
    code = None
    try:
        while True:
            pid, status = os.waitpid(-1, _ALL_OF_THIS_THREAD)
            if status >> 16 == _SECCOMP:
                family.calls(pid)
            elif os.WIFSTOPPED(status):
                family.stopped(pid, status >> 16, os.WSTOPSIG(status))
            else:
                family.ended(pid)
                if pid == root and code is None:
                    code = os.waitstatus_to_exitcode(status)
                    if leftovers and family.owners:
                        leftovers.start(lambda: list(family.owners))
                if code is not None and not (leftovers and family.owners):
                    return code
    finally:
        if leftovers:
            leftovers.stop()
        # A signal may have come between a wait and its handling, and no wait tells a thing twice.
        for pid in list(family.owners):
            try:
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT | _ALL_OF_THIS_THREAD)
                os.kill(pid, signal.SIGKILL)
                ptrace(_CONT, pid, 0, 0)
            except (ChildProcessError, ProcessLookupError):
                family.ended(pid)
        with contextlib.suppress(ChildProcessError):
            while family.owners:
                pid, status = os.waitpid(-1, _ALL_OF_THIS_THREAD)
                if os.WIFSTOPPED(status):
                    os.kill(pid, signal.SIGKILL)
                    ptrace(_CONT, pid, 0, 0)
                else:
                    family.ended(pid)
