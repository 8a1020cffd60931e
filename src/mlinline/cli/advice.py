"""The results of `advise`, as text for a terminal."""

from mlinline.cli.common import Result
from mlinline.gate.ladder import Advice, Rung
from mlinline.gate.verdict import gain_percent


def _rung(rung: Rung, remark: str = "") -> list[str]:
    size = "fails" if rung.bytes is None else f"{rung.bytes:,}"
    details = (("Flags", rung.flags), ("Risk" if rung.bytes else "Cause", rung.risk))
    rows = (f"{'':16}{label}: {text}" for label, text in details if text)
    return [f"{size:>12}  {rung.name}{remark}", *rows]


def advised(found: Advice) -> Result:
    lines = [f"{'Bytes':>12}  Rung"]
    for rung in found.rungs:
        lines += _rung(rung, "" if rung.kept else " (left out)")
    if found.apart:
        lines.append("Not recommended, since each may change behaviour. On top of the flags below:")
        lines += [line for rung in found.apart for line in _rung(rung)]
    lines += [f"Note: {warning}" for warning in found.warnings]
    lines += [f"FAILED: {failure}" for failure in found.failures]
    stock = gain_percent(found.baseline_bytes, found.stock_bytes)
    ours = gain_percent(found.stock_bytes, found.policy_bytes)
    more = f" With the shipped policy, untrained, it is {ours:.2f}% more." if ours else ""
    lines.append(f"Stock flags save {stock:.2f}%.{more}")
    unchecked = "none. Give --check to have each rung tested"
    lines.append(f"Check: {unchecked if found.check == 'none' else found.check}")
    if found.flags:
        lines.append("Put these after your build's common flags, in its compiles and its links.")
    lines.append(f"Flags: {found.flags or 'none'}")
    lines += [f"Launcher: {found.launcher}"] if found.launcher else []
    return Result(found, "\n".join(lines), not found.failures)
