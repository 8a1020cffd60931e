"""The build's summary: Markdown that also reads well in a terminal."""

import re
from collections.abc import Iterator
from typing import Any

from PB.mlinline.training import Verdict
from RECIPE_MODULES.mlinline.infra.api import SUMMARY_BYTES, shorten

_OTHER_WINNERS = {"start": "the one that it started from", "shipped": "the shipped one"}
_MOST_ROWS, _MOST_PROGRAMS = 5, 60
_MOST_ROW_BYTES, _MOST_NAME_BYTES = 200, 60


def code(value: Any) -> str:
    """Quotes text, so that none of it is taken for markup."""
    text = " ".join(str(value).splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def outcome(release: Any, store: str) -> list[str]:
    """The lines that say what became of a release."""
    tag = code(release.tag)
    if not release.instances:
        whose = "this" if release.is_ours else "an earlier"
        return [f"Not published again: {store} already has {whose} model as {tag}."]
    if release.is_ours:
        line = f"Published {len(release.instances)} packages to {store} as {tag}."
    else:
        line = f"Completed an earlier run's release of {tag}. This run's model is not in it."
    return [line, release.about_latest] if release.about_latest else [line]


def brief(text: str) -> str:
    """Quotes the start of a text of any length."""
    return code(shorten(text, _MOST_ROW_BYTES))


def render(verdict: Verdict, model: Any, last_lines: list[str]) -> str:
    """The summary, with as many rows in each list as Buildbucket has room for."""
    for most_rows in range(_MOST_PROGRAMS, -1, -1):
        text = _render(verdict, model, last_lines, most_rows)
        if len(text.encode()) <= SUMMARY_BYTES:
            break
    return text


def _table(verdict: Verdict, most_rows: int) -> list[str]:
    """Each program by each candidate. Those held out come first, and then those that gain least."""
    baseline, *columns = verdict.candidates
    held = {name for each in verdict.code_bases if each.held_out for name in each.programs}
    subject = {
        size.name: size.policy_bytes / max(1, size.baseline_bytes) for size in verdict.binaries
    }
    names = sorted(baseline.programs, key=lambda n: (n not in held, -subject.get(n, 1), n))
    titles = ["latest" if each.name == "in use" else each.name for each in columns]
    rows = [["Program", "Bytes", *titles], ["-", *["-:"] * (1 + len(columns))]]
    for name in names[:most_rows]:
        before = max(1, baseline.programs[name])
        cells = [
            f"{1 - c.programs[name] / before:z.2%}" if c.programs else "fails" for c in columns
        ]
        label = code(shorten(name, _MOST_NAME_BYTES)).replace("|", "\\|")
        rows.append([f"{label} (held out)" if name in held else label, f"{before:,}", *cells])
    if names[most_rows:]:
        rows.append([f"and {len(names) - most_rows} more"])
    if verdict.code_bases:
        means = [f"{each.gain_percent:z.2f}%" if each.programs else "fails" for each in columns]
        rows.append(["Mean of those held out" if held else "Mean", "", *means])
    return ["Smaller by:", "", *(f"|{'|'.join(row)}|" for row in rows), ""]


def _render(verdict: Verdict, model: Any, last_lines: list[str], most_rows: int) -> str:
    lines = [f"Linked size: {_change(verdict)}.", ""]
    if verdict.candidates[2:] or (verdict.candidates and verdict.binaries[1:]):
        lines += _table(verdict, most_rows)
    if winner := _OTHER_WINNERS.get(verdict.winner):
        lines.append(f"- The new model lost to {winner}, which takes its place.")
    lines += [f"- {row}" for row in _breakdown(verdict)]
    most_rows = min(most_rows, _MOST_ROWS)
    for rows in (
        [f"Failed: {brief(failure)}" for failure in verdict.failures],
        [f"Note: {brief(warning)}" for warning in verdict.warnings],
    ):
        lines += [f"- {row}" for row in rows[:most_rows]]
        if len(rows) > most_rows:
            lines.append(f"- and {len(rows) - most_rows} more")
    if verdict.check != "none":
        lines.append(f"- The project's check {verdict.check}.")
    if verdict.report:
        is_link = verdict.report.startswith("https://")
        lines.append(
            f"- [Report]({verdict.report})" if is_link else f"- Report: {code(verdict.report)}"
        )
    lines.append(f"- Model: {code(model)}")
    if verdict.passed:
        lines.append(f"- Flags: {code(verdict.flags)}")
        if verdict.stage not in ("", "compile"):
            lines.append(
                f"- The policy's plan is {code(verdict.stage)}. Add its flags to both the compiles "
                "and the link of a build with that kind of LTO."
            )
    if verdict.package_bytes:
        lines.append(
            f"- As an LLVM that is built with the package runs it: {verdict.package_bytes:,} bytes."
        )
    if verdict.slot_bytes:
        lines.append(f"- As LLVM's own slot for a model runs it: {verdict.slot_bytes:,} bytes.")
    return "\n".join([*lines, *(f"- {line}" for line in last_lines)])


def _breakdown(verdict: Verdict) -> Iterator[str]:
    """Totals, so that their length does not depend on the number of binaries."""
    if verdict.HasField("split"):
        saved = verdict.split
        yield (
            f"Bytes saved: {saved.by_policy:,} by the policy and {saved.by_other_flags:,} by other "
            f"flags; {saved.in_code:,} in code and {saved.in_tables:,} in tables."
        )
    if rows := verdict.memory:
        yield (
            f"Flash: {sum(row.baseline_flash_bytes for row in rows):,} -> "
            f"{sum(row.policy_flash_bytes for row in rows):,} bytes. "
            f"RAM: {sum(row.baseline_ram_bytes for row in rows):,} -> "
            f"{sum(row.policy_ram_bytes for row in rows):,} bytes."
        )


def _change(size: Any) -> str:
    before, after = size.baseline_bytes, size.policy_bytes
    percent = 100 * abs(before - after) / max(before, 1)
    direction = "larger" if after > before else "smaller"
    return f"{before:,} -> {after:,} bytes, {percent:.2f}% {direction}"
