"""Drives Clang's inliner through LLVM's own interactive channel, which needs no plugin.

Clang writes a line of JSON that lists its features. Then, for each call, it writes a line, the
features' raw values and a newline, and waits for one raw int64.
"""

import json
import os
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from mlinline.model import Policy
from mlinline.model.features import FEATURES, GROWTH_LIMIT
from mlinline.sandbox import Boundary
from mlinline.support import MlinlineError, process, watchdog

Decide = Callable[[bytes], bool]
Agent = Callable[[Sequence[str]], Decide]
"""Takes the names of Clang's features, and returns what decides from their raw values."""


class Follower:
    """The agent that answers as a policy's bare network does."""

    def __init__(self, policy: Policy) -> None:
        self._network, self._digest, self._decisions = policy.bare, policy.digest, 0

    def __call__(self, names: Sequence[str]) -> Decide:
        order = np.array([names.index(name) for name in FEATURES])

        def decide(values: bytes) -> bool:
            self._decisions += 1
            return bool(self._network.decide(np.frombuffer(values, np.int64)[order])[0])

        return decide

    @property
    def audit(self) -> str:
        """The line that the plugin would have written to MLINLINE_AUDIT."""
        return f"{self._digest} {self._decisions}"


def attempt(
    argv: Sequence[str],
    agent: Agent,
    cwd: Path,
    timeout_s: float,
    env: Mapping[str, str] | None = None,
    within: Boundary | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run the Clang command `argv`, with `agent` answering. Its messages are in `stdout`."""

    def once(boundary: Boundary | None) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryFile("w+", errors="replace") as messages:
            how = {"stdin": subprocess.DEVNULL, "stdout": messages, "stderr": messages, "cwd": cwd}
            code = _run(argv, agent, timeout_s, boundary, env={**os.environ, **(env or {})}, **how)
            messages.seek(0)
            return subprocess.CompletedProcess(argv, code, messages.read())

    return process.until_unhindered(once, within)


def run(argv: Sequence[str], agent: Agent, env: Mapping[str, str]) -> int:
    """Run it on our own standard streams, for as long as it takes, and return its exit code."""
    return _run(argv, agent, threading.TIMEOUT_MAX, None, env={**os.environ, **env})


def _run(
    argv: Sequence[str], agent: Agent, timeout_s: float, within: Boundary | None, **how: Any
) -> int:
    # If we are killed, Clang asks the closed channel for its answer for ever.
    with watchdog.watching(scratch := tempfile.mkdtemp(prefix="mlinline-")) as mark:
        how["env"] |= mark
        base = Path(scratch, "channel")
        for end in ("in", "out"):
            os.mkfifo(f"{base}.{end}")
        options = ["-enable-ml-inliner=release", f"-inliner-interactive-channel-base={base}"]
        if not any(GROWTH_LIMIT.partition("=")[0] in word for word in argv):
            options.append(GROWTH_LIMIT)
        argv = [*argv, *(word for option in options for word in ("-mllvm", option))]
        # Opened both ways, so that neither side waits for the other to open it.
        with (
            open(f"{base}.in", "r+b", buffering=0) as answers,
            open(f"{base}.out", "r+b", buffering=0) as held,
            open(f"{base}.out", "rb") as questions,
        ):
            # Clang holds a writing end from birth, so the questions end exactly when it does,
            # even if it never opens the channel.
            start = within.allowing(Path(scratch)).start if within else subprocess.Popen
            clang = start(argv, pass_fds=[held.fileno()], **how)
            held.close()
            timer = threading.Timer(timeout_s, process.kill_tree, [clang.pid])
            timer.start()
            try:
                _converse(questions, answers, agent, argv[0])
                return clang.wait()
            finally:
                timer.cancel()
                process.end(clang)


def _converse(questions: IO[bytes], answers: IO[bytes], agent: Agent, clang: str) -> None:
    while (line := questions.readline()).endswith(b"\n"):
        message = json.loads(line)
        if "features" in message:
            names = [feature["name"] for feature in message["features"]]
            _require_features(names, message["features"], clang)
            decide = agent(names)
        elif "observation" in message:
            values = questions.read(8 * len(names) + 1)
            if len(values) > 8 * len(names):
                answers.write(struct.pack("=q", decide(values[:-1])))


def _require_features(names: list[str], specs: list[dict[str, object]], clang: str) -> None:
    faults = [f"no {name}" for name in FEATURES if name not in names]
    faults += [
        f"{spec['name']} is not one int64"
        for spec in specs
        if (spec["type"], spec["shape"]) != ("int64_t", [1])
    ]
    if faults:
        raise MlinlineError(
            f"{clang} has other inlining features than the model ({', '.join(faults[:4])}). "
            "Use a Clang of the release that the model was trained with."
        )
