"""Running outside programs, one at a time or on all cores."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import psutil

from mlinline.errors import MlinlineError
from mlinline.limits import Limits, require_space

TIMED_OUT = 124

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_running: dict[int, "subprocess.Popen[str]"] = {}  # By the thread that waits for each.


def default_jobs() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def tail(text: str, lines: int = 25) -> str:
    """The end of a tool's output, indented to stand under an error message."""
    return "\n".join(f"  {line}" for line in text.strip().splitlines()[-lines:])


def command_line(argv: Sequence[str | Path], cwd: Path | None = None) -> str:
    """What a user can paste into a shell."""
    return f"cd {shlex.quote(str(cwd))} && " * bool(cwd) + shlex.join(map(str, argv))


def attempt(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
    limits: Limits | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a program with both output streams in `stdout`. `env` adds to the environment.

    A program that cannot start or runs out of time gets the shell's exit code for that.
    """
    timeout_s = limits.seconds if limits else timeout_s
    try:
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**os.environ, **env} if env else None,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding=sys.getfilesystemencoding(),
            errors="surrogateescape",
        )
    except (OSError, ValueError) as error:  # The second is for a NUL in an argument.
        return subprocess.CompletedProcess(argv, 127, f"error: {error}")
    _running[threading.get_ident()] = child
    try:
        if limits:
            limits.confine(child.pid)
        said, _ = child.communicate(timeout=timeout_s)
        return subprocess.CompletedProcess(argv, child.returncode, said)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(
            argv, TIMED_OUT, f"error: no result after {timeout_s:g} s"
        )
    finally:
        del _running[threading.get_ident()]
        with child:
            kill_tree(child)


def kill_tree(child: "subprocess.Popen[Any]") -> None:
    """Its descendants go too, though they may have left its process group, as Ninja's do."""
    if child.poll() is None:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(child.pid)
            root.suspend()
            kill_descendants(root)
        child.kill()


def kill_descendants(root: psutil.Process) -> None:
    for member in root.children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(member.pid) == member.pid:
                os.killpg(member.pid, signal.SIGKILL)  # With any child that it is just forking.
            member.kill()


def run(
    argv: Sequence[str | Path],
    failure: str,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Run a program and return its output, or raise MlinlineError starting with `failure`."""
    done = attempt(argv, cwd=cwd, env=env)
    if done.returncode:
        require_space(done.stdout)
        raise MlinlineError(f"{failure}\n  $ {command_line(argv)}\n{tail(done.stdout)}")
    return done.stdout


def end_group(leader: "subprocess.Popen[Any]") -> None:
    """Kill a process that was started with `process_group=0`, with its children, and reap it."""
    if leader.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, signal.SIGKILL)
    with contextlib.suppress(BrokenPipeError), leader:
        pass


def in_parallel(
    work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int
) -> Iterator[_Result]:
    """Yield `work(item)` in order. The threads mostly wait on the processes that they start."""
    threads: list[int] = []
    pool = ThreadPoolExecutor(jobs, initializer=lambda: threads.append(threading.get_ident()))
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for child in filter(None, map(_running.get, threads)):
            kill_tree(child)
        pool.shutdown()
