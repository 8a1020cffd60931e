"""Reads a verdict's table from a file, for sizes that another build system has measured."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlinline.gate.candidate import BASELINE, Candidate, Cell, Facts
from mlinline.gate.verdict import Marks, Verdict
from mlinline.support import Format, limits

FORMAT = Format("table of sizes", "See docs/formats.md for its fields.")


def _bytes(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r:.40} is not a number of bytes")
    return value


def _cell(stored: Any) -> Cell:
    if not isinstance(stored, dict):
        return Cell(_bytes(stored))
    parts = {name: _bytes(each) for name, each in stored.items()}
    return Cell(sum(parts.values()), parts=parts)


def _candidate(row: Mapping[str, Any]) -> Candidate:
    found = Candidate(
        str(row["name"]),
        {name: _cell(each) for name, each in row["programs"].items()},
        competes=row["name"] != BASELINE and row.get("competes") is not False,
        faults=list(map(str, list.copy(row.get("failures", [])))),
        facts=Facts(flags=str(row.get("flags", ""))),
    )
    if not found.programs and not (found.name != BASELINE and found.faults):
        raise ValueError(f"the candidate {found.name} has no program")
    return found


def load(file: Path, marks: Marks) -> Verdict:
    """Raises MlinlineError if it is missing or damaged."""
    with FORMAT.reading(file):
        FORMAT.check(stored := limits.read_json(file), file)
        candidates = list(map(_candidate, list.copy(stored["candidates"])))
        names = [each.name for each in candidates]
        if (
            BASELINE not in names
            or not any(each.competes for each in candidates)
            or len(set(names)) < len(names)
        ):
            raise ValueError(f"it needs a {BASELINE} and other candidates, each under its own name")
    return Verdict(candidates, marks)
