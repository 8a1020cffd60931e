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
from mlinline.sandbox.boundary import Boundary
from mlinline.support.limits import Limits, require_space

TIMED_OUT = 124
_CANNOT_START = 127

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
    line = shlex.join(map(str, argv))
    return f"cd {shlex.quote(str(cwd))} && {line}" if cwd else line


def response_file(words: Iterable[str | Path]) -> bytes:
    """What LLVM's and GNU's tools read as these arguments, from `@FILE`."""
    escaped = (str(word).replace("\\", "\\\\").replace('"', '\\"') for word in words)
    return os.fsencode(" ".join(f'"{word}"' for word in escaped))


def attempt(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
    limits: Limits | None = None,
    quiet: bool = False,
    within: Boundary | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a program with both output streams in `stdout`. `env` adds to the environment.

    With `quiet`, that is its standard output if it succeeds, and its errors if not.
    A program that cannot start or runs out of time gets the shell's exit code for that.
    A command that is made from the user's must run `within` a boundary.
    """
    timeout_s = limits.seconds if limits else timeout_s

    def once(boundary: Boundary | None) -> subprocess.CompletedProcess[str]:
        start = boundary.start if boundary else subprocess.Popen
        try:
            child = start(
                argv,
                cwd=cwd,
                env={**os.environ, **env} if env else None,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if quiet else subprocess.STDOUT,
                encoding=sys.getfilesystemencoding(),
                errors="surrogateescape",
            )
        except (OSError, ValueError) as error:  # The second is for a NUL in an argument.
            return subprocess.CompletedProcess(argv, _CANNOT_START, f"error: {error}")
        _running[threading.get_ident()] = child
        try:
            if limits:
                limits.confine(child.pid)
            said, errors = child.communicate(timeout=timeout_s)
            code = child.returncode
            return subprocess.CompletedProcess(argv, code, errors if quiet and code else said)
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(
                argv, TIMED_OUT, f"error: no result after {timeout_s:g} s"
            )
        finally:
            del _running[threading.get_ident()]
            end(child)

    return until_unhindered(once, within)


def until_unhindered(
    run: Callable[[Boundary | None], subprocess.CompletedProcess[str]], within: Boundary | None
) -> subprocess.CompletedProcess[str]:
    """A command that fails may have been refused a write, so it gets a second try in a layer."""
    done = run(within)
    if not within or within.is_layered or done.returncode <= 0 or done.returncode == TIMED_OUT:
        return done
    again = run(within.with_layer())
    return done if again.returncode == _CANNOT_START else again


def kill_tree(pid: int) -> None:
    """Kill a process's descendants, and unless it is this one, the process too.

    They may have left its process group, as Ninja's do.
    """
    with contextlib.suppress(psutil.Error):
        root, is_other = psutil.Process(pid), pid != os.getpid()
        if is_other:
            root.suspend()
        for member in root.children(recursive=True):
            with contextlib.suppress(psutil.Error, OSError):
                if os.getpgid(member.pid) == member.pid:
                    os.killpg(member.pid, signal.SIGKILL)  # With any child that it is just forking.
                member.kill()
        if is_other:
            root.kill()


def end(child: "subprocess.Popen[Any]") -> None:
    """Kill a child that still runs, close its pipes, and reap it."""
    with contextlib.suppress(BrokenPipeError), child:
        if child.poll() is None:
            kill_tree(child.pid)


def run(
    argv: Sequence[str | Path],
    failure: str,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    quiet: bool = False,
    within: Boundary | None = None,
) -> str:
    """Run a program and return its output, or raise MlinlineError starting with `failure`."""
    done = attempt(argv, cwd=cwd, env=env, quiet=quiet, within=within)
    if done.returncode:
        require_space(done.stdout)
        raise MlinlineError(f"{failure}\n  $ {command_line(argv)}\n{tail(done.stdout)}")
    return done.stdout


_thread = threading.local()


def in_parallel(
    work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int
) -> Iterator[_Result]:
    """Yield `work(item)` in order. The threads mostly wait on the processes that they start."""
    threads: list[int] = []
    crews = [*getattr(_thread, "crews", ()), threads]

    def enlist() -> None:
        """In the outer calls too, since only those hear of an interruption."""
        _thread.crews = crews
        for crew in crews:
            crew.append(threading.get_ident())

    pool = ThreadPoolExecutor(jobs, initializer=enlist)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for child in filter(None, map(_running.get, threads)):
            kill_tree(child.pid)
        pool.shutdown()
