"""Lets the jobs that a build left running come to their end.

A process cannot outlive its tracer, since each call that the filter stops would then fail. So one
that does not end, such as a server, is ended, and the user is told.
"""

import contextlib
import os
import shlex
import signal
import threading
from collections.abc import Callable

IDLE_S = 15.0  # How long the jobs may take without working.
_MOST_ROUNDS = 40  # Of that length, for jobs that do work.
_BUSY_SHARE = 0.1  # Of one core.
_AFTER_TERM_S = 2.0


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as stream:
            return os.fsdecode(stream.read())
    except OSError:
        return ""


def _is_process(pid: int) -> bool:
    return f"\nTgid:\t{pid}\n" in _read(pid, "status")


def _cpu_s(pids: list[int]) -> float:
    """With that of their children which have ended."""
    fields = (_read(pid, "stat").rpartition(")")[2].split()[11:15] for pid in pids)
    return sum(int(ticks) for row in fields for ticks in row) / os.sysconf("SC_CLK_TCK")


def _command_lines(pids: list[int]) -> list[str]:
    lines = (shlex.join(_read(pid, "cmdline").split("\0")[:-1])[:200] for pid in pids)
    return list(dict.fromkeys(filter(None, lines)))


class Leftovers:
    """A thread keeps the time, while the tracer goes on serving the jobs."""

    def __init__(self, on_long_wait: Callable[[list[str]], None] = lambda _: None) -> None:
        self.ended: list[str] = []  # The command lines of those that had to be ended.
        self._on_long_wait, self._done = on_long_wait, threading.Event()

    def start(self, alive: Callable[[], list[int]]) -> None:
        """`alive` gives the processes and threads that are still traced."""
        threading.Thread(target=self._keep_time, args=[alive], daemon=True).start()

    def stop(self) -> None:
        self._done.set()

    def _keep_time(self, alive: Callable[[], list[int]]) -> None:
        def jobs() -> list[int]:
            return list(filter(_is_process, alive()))

        if self._done.wait(IDLE_S / 30):
            return
        self._on_long_wait(_command_lines(jobs()))
        for _ in range(_MOST_ROUNDS):
            before = _cpu_s(jobs())
            if self._done.wait(IDLE_S):
                return
            # The sum falls when a job that has worked ends.
            if abs(_cpu_s(jobs()) - before) < _BUSY_SHARE * IDLE_S:
                break
        self.ended = _command_lines(jobs())
        number = signal.SIGTERM
        while not self._done.is_set():
            for pid in jobs():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
            self._done.wait(_AFTER_TERM_S)
            number = signal.SIGKILL
