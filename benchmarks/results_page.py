"""Turns measurements into Markdown tables, and puts those into docs/results.md."""

import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stock import Sizes

from mlinline.support import files

PAGE = Path(__file__).resolve().parents[1] / "docs/results.md"
TRAINED = "Trained for"  # How the title of such a column starts.


@dataclass(frozen=True)
class Row:
    """One program in one kind of build."""

    title: str
    commit: str
    policy: str
    stock: Sizes
    ours: Sizes
    no_model: Sizes
    link_time: float | None = None  # As a multiple of the stock link's.
    instructions: tuple[int, int] | None = None  # Of the stock build, and of ours.
    others: dict[str, Sizes] = field(default_factory=dict)  # By column.

    def gains(self, part: Callable[[Sizes], int]) -> dict[str, float]:
        """By column. The model's is in points of the gain."""
        before = part(self.stock)
        found = {"Gain": 1 - part(self.ours) / before}
        found["The model's part"] = (part(self.no_model) - part(self.ours)) / before
        return found | {name: 1 - part(sizes) / before for name, sizes in self.others.items()}


def _markdown(lines: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(lines[0]) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (lines[0], rule, *lines[1:]))


def _mean(gains: Iterable[float]) -> float:
    return 1 - statistics.geometric_mean(1 - each for each in gains)


def _costs(row: Row) -> dict[str, str]:
    found = {"Link time": f"{row.link_time:.2f}x"} if row.link_time else {}
    if row.instructions:
        before, after = row.instructions
        found["Instructions"] = f"{after / before - 1:+z.1%} of {before / 1e9:.1f} billion"
    return found


def _summary(
    gains: Sequence[Mapping[str, float]], average: Callable[[list[float]], float]
) -> dict[str, str]:
    """The shipped policy competes in a training, so it stands in for one that was not run."""
    cells = {}
    for name in {name for each in gains for name in each}:
        is_whole = all(name in each for each in gains)
        if is_whole or name.startswith(TRAINED):
            found = average([each.get(name, each["Gain"]) for each in gains])
            cells[name] = f"{'' if is_whole else 'at least '}{found:z.1%}"
    return cells


def table(rows: Sequence[Row], in_code: bool) -> str:
    """Gains are in code or else in the whole size, and one column has the other."""
    main, other = (lambda sizes: sizes.code), (lambda sizes: sizes.whole)
    main, other = (main, other) if in_code else (other, main)
    stock_title = "Stock code" if in_code else "Stock bytes"
    other_title = "Whole size" if in_code else "In code"
    gains = [row.gains(main) | {other_title: row.gains(other)["Gain"]} for row in rows]
    cells: list[Mapping[str, str]] = [
        {"Program": row.title, stock_title: f"{main(row.stock):,}"}
        | {column: f"{gain:z.1%}" for column, gain in own.items()}
        | _costs(row)
        for row, own in zip(rows, gains, strict=True)
    ]
    averages: dict[str, Callable[[list[float]], float]]
    averages = {"**Median**": statistics.median, "Geometric mean": _mean}
    cells += [{"Program": title} | _summary(gains, each) for title, each in averages.items()]
    groups = [["Program", stock_title], *sorted(gains, key=len, reverse=True), *map(_costs, rows)]
    columns = list(dict.fromkeys(column for group in groups for column in group))
    commits, policies = (
        ", ".join(dict.fromkeys(words))
        for words in ([row.commit for row in rows], [row.policy for row in rows])
    )
    lines = [columns, *([each.get(column, "") for column in columns] for each in cells)]
    return f"{_markdown(lines)}\n\nCommit {commits}, policy {policies}."


def write(kind: str, text: str, page: Path = PAGE) -> None:
    """Replace what stands between the kind's two comments. Exits if the page has none."""
    start, end = f"<!-- {kind} -->\n", f"<!-- /{kind} -->"
    pattern = f"(?s){re.escape(start)}.*?{re.escape(end)}"
    changed, count = re.subn(pattern, lambda _: f"{start}{text}\n{end}", page.read_text())
    if not count:
        raise SystemExit(
            f"{page} has no place for {kind}. Add the lines {start.strip()} and {end}."
        )
    files.write_bytes(page, changed.encode())
