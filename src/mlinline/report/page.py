"""Writes a report as JSON, and as one HTML file that needs nothing else."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from mlinline.support import Format, files, limits, plain

JSON_FILE, HTML_FILE = "report.json", "report.html"
_FORMAT = Format("report", "Give one that `run` or `evaluate` wrote.")

# Too long for a terminal or a build's log.
_DETAILS = ("sections", "functions", "departures", "calls_at_risk")


def write(
    content: Mapping[str, object], out: Path, beside: Mapping[str, bytes] = {}
) -> dict[str, object]:
    """Write both files into `out`, and return the report without its long tables.

    The files `beside` it are those that it speaks of. No other report ever stands next to them.
    """
    report = json.loads(json.dumps({**_FORMAT.stamp, **content}, default=plain))
    page = render(report).encode(errors="replace")
    drafts = {out / name: out / f".{name}.new" for name in (*beside, HTML_FILE, JSON_FILE)}
    try:
        for name, data in {**beside, HTML_FILE: page}.items():
            files.write_bytes(drafts[out / name], data)
        files.write_json(drafts[out / JSON_FILE], report)
        try:
            _put_in_place(drafts, first_remove=bool(beside))
        except KeyboardInterrupt:  # All is written, so finish.
            _put_in_place(drafts, first_remove=False)
            raise
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    brief = {key: value for key, value in report.items() if key not in _DETAILS}
    return brief | {"report": str((out / HTML_FILE).absolute())}


def _put_in_place(drafts: Mapping[Path, Path], first_remove: bool) -> None:
    """A kill between two renames may leave no report, but never one on other files."""
    for path in drafts:
        if first_remove and path.name in (HTML_FILE, JSON_FILE):
            path.unlink(missing_ok=True)
    for path, draft in drafts.items():
        if draft.exists():
            draft.replace(path)


def rewrite(file: Path, out: Path) -> Path:
    """Write a stored report again, and return its page."""
    with _FORMAT.reading(file, jinja2.TemplateError):
        _FORMAT.check(stored := limits.read_json(file), file)
        render(stored)
    write(stored, out)
    return (out / HTML_FILE).absolute()


def render(report: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"bytes": "{:,}".format, "change": _change}
    environment.globals |= {"plot": _plot}
    provenance = dict(report.get("provenance", {}))
    curve = provenance.pop("curve", [])
    provenance.pop("settings", None)  # Too many for the page. The JSON has them.
    series = {
        "All modules": [(row[0], 100 * (1 - row[2] / row[1])) for row in curve if row[1]],
        "Held out": [(row[0], 100 * (1 - row[4] / row[3])) for row in curve if row[3]],
    }
    functions = [
        (row["name"], row["binary"], row["baseline_bytes"], row["policy_bytes"])
        for row in report.get("functions", ())
    ]
    return environment.get_template("page.html.jinja").render(
        report=report,
        provenance=provenance,
        curve={name: points for name, points in series.items() if points},
        functions=functions,
        table=_table(report),
    )


def _table(report: Mapping[str, Any]) -> dict[str, Any]:
    """Each program's gain by each candidate, and the axis on which those are drawn."""
    baseline, *columns = report.get("candidates") or [{"programs": {}}]
    groups = report.get("code_bases", ())
    held = {name for each in groups if each["held_out"] for name in each["programs"]}
    rows = []
    for name, before in sorted(baseline["programs"].items(), key=lambda row: row[0] not in held):
        sizes = [each["programs"].get(name) for each in columns]
        gains = [size and before and 100 * (1 - size / before) for size in sizes]
        cells = list(zip(sizes, gains, strict=True))
        rows.append({"name": name, "held_out": name in held, "bytes": before, "cells": cells})
    ticks = _ticks([0, *(gain for row in rows for _, gain in row["cells"] if gain)], 0.1)
    return {"columns": columns, "rows": rows, "ticks": ticks}


def _change(row: Mapping[str, int]) -> str:
    before, after = row["baseline_bytes"], row["policy_bytes"]
    share = f" ({after / before - 1:+.2%})" if before else ""
    return f"{after - before:+,}{share}".replace("-", "\N{MINUS SIGN}") if after != before else "0"


def _ticks(values: Sequence[float], least_step: float) -> list[float]:
    """Round numbers that span the values and zero."""
    low, high = min(0, *values), max(least_step, *values)
    rough = max(least_step, (high - low) / 6)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
    return [step * i for i in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _plot(series: Mapping[str, Sequence[tuple[float, float]]]) -> dict[str, object]:
    """Each series and each axis's ticks, placed between 0 and 1."""
    points = [point for each in series.values() for point in each]
    xs, ys = _ticks([x for x, _ in points], 1), _ticks([y for _, y in points], 0.1)

    def place(value: float, ticks: list[float]) -> float:
        return (value - ticks[0]) / (ticks[-1] - ticks[0])

    return {
        "x": [(place(tick, xs), f"{tick:,.10g}") for tick in xs],
        "y": [(place(tick, ys), f"{tick:,.10g}") for tick in ys],
        "series": {
            name: [(place(x, xs), place(y, ys), x, y) for x, y in each]
            for name, each in series.items()
        },
    }
