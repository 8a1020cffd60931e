"""The build's summary: Markdown that also reads well in a terminal."""

import re
from typing import Any

from PB.mlinline.training import Verdict

# Buildbucket rejects a summary of more than 4,000 bytes.
_MOST_ROWS = 5
_MOST_CHARACTERS = 200


def code(value: Any) -> str:
    """Quotes text, so that none of it is taken for markup."""
    text = " ".join(str(value).splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def outcome(release: Any, store: str) -> str:
    tag = code(release.tag)
    if not release.instances:
        whose = "this" if release.is_ours else "an earlier"
        return f"Not published again: {store} already has {whose} model as {tag}."
    if not release.is_ours:
        return f"Completed an earlier run's release of {tag}. This run's model is not in it."
    return f"Published {len(release.instances)} packages to {store} as {tag}."


def render(verdict: Verdict, model: Any, last_line: str) -> str:
    lines = [f"Linked size: {_change(verdict)}.", ""]
    if len(verdict.binaries) > 1:
        lines += _rows([f"{code(_cut(size.name))}: {_change(size)}" for size in verdict.binaries])
    lines += _rows([f"Failed: {code(_cut(failure))}" for failure in verdict.failures])
    lines += _rows([f"Note: {code(_cut(warning))}" for warning in verdict.warnings])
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
    return "\n".join([*lines, f"- {last_line}"])


def _change(size: Any) -> str:
    before, after = size.baseline_bytes, size.policy_bytes
    percent = 100 * abs(before - after) / max(before, 1)
    direction = "larger" if after > before else "smaller"
    return f"{before:,} -> {after:,} bytes, {percent:.2f}% {direction}"


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."


def _rows(rows: list[str]) -> list[str]:
    more = [f"and {len(rows) - _MOST_ROWS} more"] if len(rows) > _MOST_ROWS else []
    return [f"- {row}" for row in (*rows[:_MOST_ROWS], *more)]
