"""A step's process, together with every process that it starts."""

import codecs
import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from typing import IO

import psutil

_POLL_S = 0.05


class Job:
    """Runs in a session of its own.

    A process group would not do: ninja, for one, gives each compiler a new group.
    """

    def __init__(
        self,
        argv: list[str],
        cwd: str,
        env: Mapping[str, str],
        files: Mapping[str, IO[bytes]],
        on_output: Callable[[str], None],
    ) -> None:
        """`files` redirects "stdin", "stdout" and "stderr". Other output goes to `on_output`."""
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._known: set[psutil.Process] = set()
        reader, writer = os.pipe()
        self._pipe = os.fdopen(reader, "rb", buffering=0)
        try:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=files.get("stdin", subprocess.DEVNULL),
                stdout=files.get("stdout", writer),
                stderr=files.get("stderr", writer),
                start_new_session=True,
            )
        finally:
            os.close(writer)

    @property
    def returncode(self) -> int | None:
        return self._process.poll()

    def wait_briefly(self) -> None:
        """Passes on output. Returns when there was some, when the job ends, or after a moment."""
        if self._pipe.closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_S)
        else:
            self._read(_POLL_S)

    def finish(self) -> bool:
        """Passes on the last output, and returns whether the job left processes running."""
        # Bounded, because one of those may never stop writing.
        until = time.monotonic() + 1
        while not self._pipe.closed and self._read(0) and time.monotonic() < until:
            pass
        self._pipe.close()
        return bool(self._members(session_is_ours=True))

    def stop(self, grace_s: float, hurry: Callable[[], bool]) -> None:
        """Asks every process to end, then kills what is left after `grace_s`, or once `hurry()`."""
        _send(self._members(), signal.SIGTERM)
        until = time.monotonic() + grace_s
        while self._members() and time.monotonic() < until and not hurry():
            if self._pipe.closed:
                time.sleep(_POLL_S)
            else:
                self._read(_POLL_S)
        # Repeated, since a process may start another just before it is killed.
        until = time.monotonic() + grace_s
        while (members := self._members()) and time.monotonic() < until:
            _send(members, signal.SIGKILL)
            time.sleep(_POLL_S)

    def _read(self, timeout_s: float) -> bool:
        if not select.select([self._pipe], [], [], timeout_s)[0]:
            return False
        data = self._pipe.read(65536)
        if text := self._decoder.decode(data, final=not data):
            self._on_output(text)
        if not data:
            self._pipe.close()
        return True

    def _members(self, session_is_ours: bool = False) -> set[psutil.Process]:
        """Returns the live processes of the session, and their descendants in any session."""
        session = self._process.pid
        # Once a session is empty its number may go to a stranger, so it needs a witness.
        witnesses = (_session_of(each.pid) == session for each in self._known if each.is_running())
        found = set(self._known)
        if session_is_ours or self.returncode is None or any(witnesses):
            for pid in psutil.pids():
                if _session_of(pid) == session:
                    with contextlib.suppress(psutil.Error):
                        found.add(psutil.Process(pid))
        for process in list(found):
            with contextlib.suppress(psutil.Error):
                found.update(process.children(recursive=True))
        self._known = set(filter(_is_alive, found))
        return self._known


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)
