"""Which lines of the recipes and modules no test has run."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recipe_lite.errors import short_path


class LineCoverage:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._ran: dict[str, set[int]] = defaultdict(set)
        self._tracer: Any = None

    @contextlib.contextmanager
    def measure(self, *paths: Path) -> Iterator[None]:
        """Counts the lines that run in these files, and in those directly in these folders."""
        if not self._enabled:
            yield
            return
        import coverage

        files = [
            file for path in paths for file in (path.glob("*.py") if path.is_dir() else [path])
        ]
        # Only a wildcard can stand for the characters that are special in coverage's patterns.
        patterns = [os.path.realpath(f).translate(str.maketrans("[]*", "???")) for f in files]
        self._tracer = coverage.Coverage(data_file=None, config_file=False, include=patterns or "-")
        self._tracer.set_option("run:disable_warnings", ["no-data-collected"])
        # Newer releases of coverage excuse more by default than the one in LUCI's engine.
        self._tracer.set_option("report:exclude_lines", [r"(?i:#\s*pragma[:\s]?\s*no\s*cover)"])
        with self._tracer.collect():
            yield
        data = self._tracer.get_data()
        for name in data.measured_files():
            self._ran[name].update(data.lines(name) or ())

    def gaps(self) -> list[str]:
        """Returns a line for each file that has lines that never ran."""
        if not self._ran:
            return []
        self._tracer.get_data().add_lines(self._ran)
        missing = {name: self._tracer.analysis2(name)[-1] for name in sorted(self._ran)}
        return [f"{short_path(name)}: lines {lines}" for name, lines in missing.items() if lines]
