"""Times commands against each other, fairly."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlinline.errors import MlinlineError
from mlinline.support import process

_TIMEOUT_S = 3600


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    directory: Path
    env: dict[str, str] | None = None

    def run(self) -> float:
        """Return the seconds that it took. Raises MlinlineError if it fails."""
        began = time.perf_counter()
        done = process.attempt(self.argv, cwd=self.directory, env=self.env, timeout_s=_TIMEOUT_S)
        seconds = time.perf_counter() - began
        if done.returncode:
            again = f"  $ {process.command_line(self.argv, self.directory)}"
            fault = f"the workload exited with {done.returncode}. It must exit with 0."
            raise MlinlineError("\n".join([fault, again, process.tail(done.stdout)]).rstrip())
        return seconds


def interleaved(
    commands: Sequence[Command], repeats: int, tick: Callable[[int], None] = lambda done: None
) -> list[list[float]]:
    """Each command's seconds. After one run to warm up, the order reverses with each repeat."""
    for command in commands:
        command.run()
    seconds: list[list[float]] = [[] for _ in commands]
    for repeat in range(repeats):
        tick(repeat)
        for number in range(len(commands))[:: -1 if repeat % 2 else 1]:
            seconds[number].append(commands[number].run())
    return seconds
