"""The results of `advise`, as text for a terminal."""

from mlinline.cli.common import Result
from mlinline.cli.verdicts import change, flag_lines
from mlinline.gate.advice import Advice, Measurement
from mlinline.support import Progress


def _lines(step: Measurement, remark: str = "") -> list[str]:
    size = "fails" if step.bytes is None else f"{step.bytes:,}"
    details = (("Flags", step.flags), ("Risk" if step.bytes else "Cause", step.risk))
    rows = (f"{'':16}{label}: {text}" for label, text in details if text)
    return [f"{size:>12}  {step.name}{remark}", *rows]


class Table:
    """Prints each step as soon as it has been measured, and then gives the rest of the text."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._shown: list[Measurement] = []

    def show(self, step: Measurement) -> None:
        lines = [] if self._shown else [f"{'Bytes':>12}  Step"]
        lines += _lines(step, "" if step.kept else " (not kept)")
        self._shown.append(step)
        self._progress.result("\n".join(lines))

    def advised(self, found: Advice) -> Result:
        pairs = zip(self._shown, found.rungs, strict=True)
        replaced = [first.name for first, last in pairs if first.kept and not last.kept]
        lines = [f"No longer needed after later steps: {', '.join(replaced)}"] if replaced else []
        if found.apart:
            lines.append(
                "Not recommended, since each may change behaviour. On top of the flags below:"
            )
            lines += [line for step in found.apart for line in _lines(step)]
        lines += [f"Note: {warning}" for warning in found.warnings]
        lines += [f"FAILED: {failure}" for failure in found.failures]
        lines.append(f"With Clang's own flags: {change(found.baseline_bytes, found.stock_bytes)}")
        if found.policy_bytes < found.stock_bytes:
            lines.append(
                f"With the shipped policy too: {change(found.baseline_bytes, found.policy_bytes)}"
            )
        unchecked = "none. Give --check to have each step tested"
        lines.append(f"Check: {unchecked if found.check == 'none' else found.check}")
        if found.flags:
            lines.append("Put these after your build's common flags.")
            lines += flag_lines(found)
        else:
            lines.append("Flags: none")
        if found.launcher:
            lines.append(f"Launcher: {found.launcher}")
        return Result(found, "\n".join(lines), not found.failures)
