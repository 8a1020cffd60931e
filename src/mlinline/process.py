"""Running outside programs, one at a time or on all cores."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from mlinline.errors import MlinlineError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def default_jobs() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def tail(text: str, lines: int = 25) -> str:
    """The end of a tool's output, indented to stand under an error message."""
    return "\n".join(f"  {line}" for line in text.strip().splitlines()[-lines:])


def attempt(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a program with both output streams in `stdout`. `env` adds to the environment.

    A program that cannot start or runs out of time gets the shell's exit code for that.
    """
    try:
        return subprocess.run(
            argv,
            cwd=cwd,
            env={**os.environ, **env} if env else None,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding=sys.getfilesystemencoding(),
            errors="surrogateescape",
            timeout=timeout_s,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, 124, f"error: no result after {timeout_s:g} s")
    except (OSError, ValueError) as error:  # The second is for a NUL in an argument.
        return subprocess.CompletedProcess(argv, 127, f"error: {error}")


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
        raise MlinlineError(f"{failure}\n  $ {shlex.join(map(str, argv))}\n{tail(done.stdout)}")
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
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
