"""Leaves no process and no scratch file behind, even if ours is killed outright.

A small second process waits for ours to end. Unless it was dismissed first, it then kills all that
we started, which it knows by a variable in their environment, and removes our scratch folder.
"""

import atexit
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator

_MARK = "MLINLINE_RUN_"
_AFTER_TERM_S = 2


def unmarked_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_MARK)}


@contextlib.contextmanager
def watching(scratch: str) -> Iterator[dict[str, str]]:
    """Watch during the block. Yields the variable that marks each process to be ended."""
    mark = f"{_MARK}{uuid.uuid4().hex}"
    # A shell does the waiting, since it starts in no time and is nearly always dismissed.
    script = 'read -r dismissed || exec "$@"'
    argv = ["/bin/sh", "-c", script, "sh", sys.executable, "-P", __file__, mark, scratch]
    # Without the marks of others, who would end it before it has done its work.
    env = unmarked_environment()
    silent, pipe = subprocess.DEVNULL, subprocess.PIPE
    waiting = subprocess.Popen(
        argv, stdin=pipe, stdout=silent, stderr=silent, env=env, start_new_session=True
    )
    try:
        yield {mark: "1"}
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        waiting.communicate(b"\n")


def start() -> None:
    """Watch until this process exits. Call it before starting a process or making a file."""
    scratch = ""
    with contextlib.suppress(OSError):  # Not every command needs one.
        scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="mlinline-")
    until_exit = contextlib.ExitStack()
    os.environ.update(until_exit.enter_context(watching(scratch)))
    atexit.register(until_exit.close)


def _clean_up(mark: str, scratch: str) -> None:
    import psutil

    end = psutil.Process.terminate  # At first, so that a compiler removes its half-written output.
    while True:  # One of them may just have been starting another.
        found = [
            each
            for each in psutil.process_iter(["environ"])
            if mark in (each.info["environ"] or ())
        ]
        if not found:
            break
        for each in found:
            with contextlib.suppress(psutil.Error):
                end(each)
        psutil.wait_procs(found, _AFTER_TERM_S)
        end = psutil.Process.kill
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _clean_up(*sys.argv[1:])
