"""Shows a real run as it happens: a tree of steps with their output, and a fuller log on disk."""

import contextlib
import os
import re
import sys
from typing import TextIO

_MARKS = {
    "SUCCESS": ("ok", 32),
    "WARNING": ("WARNING", 33),
    "FAILURE": ("FAILED", 31),
    "EXCEPTION": ("ERROR", 35),
    "CANCELED": ("CANCELED", 35),
}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


class Console:
    def __init__(self, log: TextIO) -> None:
        self._log = log
        self._colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
        self._open: list[str] = []
        self._announced = 0
        self._mid_line = False

    def begin(self, name: str) -> None:
        self._open.append(name)

    def announce(self, depth: int | None = None) -> None:
        """Shows the open steps. That is put off, so that a quick, quiet one takes one line."""
        for name in self._open[self._announced : depth]:
            self._show(f"{'  ' * self._announced}> {name}\n")
            self._announced += 1

    def output(self, text: str) -> None:
        """Shows a piece of the innermost step's output, which need not be whole lines."""
        self.announce()
        margin = "  " * len(self._open) + "| "
        for line in re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text):
            self._show(line if self._mid_line else margin + line)
            self._mid_line = not line.endswith(("\r", "\n"))

    def end(self, status: str, seconds: float, text: str) -> None:
        if self._mid_line:
            self.output("\n")
        depth = len(self._open) - 1
        self.announce(depth)
        self._announced = depth
        indent, (mark, colour) = "  " * depth, _MARKS[status]
        text = text.strip().replace("\n", f"\n{indent}    ")
        rest = f" {self._open.pop()} ({duration(seconds)}){text and ': '}{text}\n"
        self._show(indent + mark + rest, f"{indent}\x1b[{colour}m{mark}\x1b[0m{rest}")

    def note(self, text: str) -> None:
        if self._mid_line:
            self.output("\n")
        self._show(f"{text}\n")

    def record(self, text: str) -> None:
        """Adds to the log on disk alone."""
        self._write(self._log, f"{text}\n")

    def _show(self, plain: str, coloured: str | None = None) -> None:
        self._write(sys.stderr, coloured if coloured and self._colour else plain)
        self._write(self._log, plain)

    @staticmethod
    def _write(stream: TextIO, text: str) -> None:
        # A closed terminal or a full disk must not keep a step from being ended in order.
        with contextlib.suppress(OSError):
            stream.write(text)
            stream.flush()
