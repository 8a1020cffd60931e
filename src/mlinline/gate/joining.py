"""Joins what several code bases have measured of a candidate into one column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from mlinline.gate.candidate import Candidate, Size


def _sizes(parts: Iterable[tuple[str, Sequence[Size] | None]]) -> list[Size]:
    return [
        replace(row, binary=f"{name}/{row.binary}") for name, rows in parts for row in rows or ()
    ]


def joined(parts: Mapping[str, Candidate]) -> Candidate:
    """A program's name gets that of its code base in front. So does each sentence against it."""
    (name, first), *_ = rows = list(parts.items())
    if not name:
        return first
    if broken := [f"{name}: {each.error}" for name, each in rows if each.error]:
        return Candidate(first.name, error=broken[0], facts=replace(first.facts, sections=None))
    checks = {each.check for _, each in rows}
    frames = _sizes((name, each.grown_frames) for name, each in rows)
    speed = [replace(r, text=f"{name}: {r.text}") for name, each in rows for r in each.speed or ()]
    # A code base with a profile is not judged in LLVM's own slot, so then none has a say there.
    ways = [way for way in first.as_package if all(way in each.as_package for _, each in rows)]
    return replace(
        first,
        programs={f"{name}/{n}": cell for name, each in rows for n, cell in each.programs.items()},
        decisions=None if first.decisions is None else sum(each.decisions or 0 for _, each in rows),
        check="failed" if "failed" in checks else "passed" if "passed" in checks else "none",
        check_said="\n".join(
            f"{name}: {each.check_said}" for name, each in rows if each.check_said
        ),
        grown_frames=sorted(frames, key=lambda row: row.baseline_bytes - row.policy_bytes),
        speed=speed or None,
        as_package={way: joined({n: each.as_package[way] for n, each in rows}) for way in ways},
        faults=[f"{name}: {fault}" for name, each in rows for fault in each.faults],
        facts=replace(
            first.facts,
            sites=None,
            variants=None,
            sections=_sizes((name, each.facts.sections) for name, each in rows),
            functions=_sizes((name, each.facts.functions) for name, each in rows),
        ),
    )
