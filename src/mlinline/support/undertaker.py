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


def hire() -> None:
    """Call it before any other process is started, or any temporary file made."""
    mark, scratch = f"MLINLINE_RUN_{uuid.uuid4().hex}", ""
    with contextlib.suppress(OSError):  # Not every command needs one.
        scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="mlinline-")
    # A shell does the waiting, since it starts in no time and is nearly always dismissed.
    script = 'read -r dismissed || exec "$@"'
    argv = ["/bin/sh", "-c", script, "sh", sys.executable, "-P", __file__, mark, scratch]
    silent, pipe = subprocess.DEVNULL, subprocess.PIPE
    waiting = subprocess.Popen(
        argv, stdin=pipe, stdout=silent, stderr=silent, start_new_session=True
    )
    os.environ[mark] = "1"

    @atexit.register
    def dismiss() -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        waiting.communicate(b"\n")


def _bury(mark: str, scratch: str) -> None:
    import psutil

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
                each.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _bury(*sys.argv[1:])
