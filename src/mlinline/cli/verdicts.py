"""Verdicts, as text for a terminal."""

from dataclasses import astuple

from mlinline.cli.common import Result
from mlinline.flows.reporting import Outcome
from mlinline.gate import view
from mlinline.gate.advice import Advice
from mlinline.gate.candidate import IN_USE, Facts
from mlinline.gate.verdict import Verdict, gain_percent


def change(before: int, after: int) -> str:
    gain = gain_percent(before, after)
    return f"{before:,} -> {after:,} bytes, {abs(gain):.2f}% {'larger' if gain < 0 else 'smaller'}"


def _sizes(verdict: Verdict) -> list[str]:
    measure = "linked" if verdict.measure == "linked" else "an estimate of the link"
    lines, memory = [], {row.binary: row for row in view.memory(verdict)}
    for size in view.binaries(verdict) if verdict.subject.programs else ():
        lines.append(f"{size.name}: {change(size.baseline_bytes, size.policy_bytes)} ({measure})")
        if row := memory.get(size.name):
            lines.append("  flash {1:,} -> {2:,}, RAM {3:,} -> {4:,}".format(*astuple(row)))
    return lines


def _table(verdict: Verdict) -> list[str]:
    held = ", ".join(each.name for each in verdict.code_bases if each.held_out) or "all code bases"
    lines = [
        f"Candidates, with their mean gain on {held}:" if verdict.code_bases else "Candidates:"
    ]
    for each in verdict.candidates:
        size, gain = f"{each.bytes:,}" if each.programs else "none", verdict.gain_of(each)
        share = "" if gain is None else f"{gain:z.2f}%"
        failures = verdict.failures_of(each) if each.competes or each.name == IN_USE else []
        outcome = "wins" if each is verdict.winner else "".join(failures[:1]).partition("\n")[0]
        lines.append(f"  {each.name:<12}{size:>12}{share:>9}  {outcome:.100}".rstrip())
    return lines


def flag_lines(found: Advice | Facts) -> list[str]:
    lines = [f"Compile flags: {found.compile_flags or 'none'}"]
    lines.append(f"Link flags:    {found.link_flags or 'none'}")
    if found.lld_flags:
        lines.append("This build does not find lld through Clang. For such a link, give")
        lines.append(f"  ld.lld itself: {found.lld_flags}")
        lines.append(f"  g++, or Clang with --ld-path: {found.other_driver_flags}")
    return lines


def rechecked(verdict: Verdict, failures: list[str]) -> Result:
    used, lines = verdict.find(IN_USE), _table(verdict)
    assert used
    if sites := used.facts.sites:
        lines.append(f"{sites.matched:,} of {sites.total:,} tuned call sites still match the code")
    lines += [f"FAILED: {each}" for each in failures]
    lines.append("Train it again, with `mlinline run`." if failures else "The policy still pays.")
    data = {"passed": not failures, "failures": failures, "gain_percent": verdict.gain_of(used)}
    table = view.as_json(verdict)["candidates"]
    return Result(data | {"candidates": table}, "\n".join(lines), not failures)


def _brief(name: str) -> str:
    """A template's arguments can fill a screen, and its function's name comes after them."""
    return name if len(name) <= 80 else f"{name[:30]}...{name[-47:]}"


def judged(outcome: Outcome) -> Result:
    verdict, brief, subject = outcome.verdict, outcome.brief, outcome.verdict.subject
    lines, facts = _sizes(verdict), subject.facts
    lines += [
        f"Stack frame grew: {row.baseline_bytes:,} -> {row.policy_bytes:,} bytes in "
        + _brief(row.name)
        for row in (subject.grown_frames or [])[:3]
    ]
    if saved := verdict.split:
        lines.append(
            f"Saved: {saved.by_policy:,} by inlining and {saved.by_other_flags:,} with no "
            f"model; {saved.in_code:,} in code and {saved.in_tables:,} in tables and constants"
        )
    packaged = subject.as_package.items()
    lines += [f"In {where}: {each.bytes:,} bytes" for where, each in packaged if each.programs]
    if sites := facts.sites:
        lines.append(f"{sites.matched:,} of {sites.total:,} tuned call sites still match the code")
    lines += [
        f"  {row.name:<20}{row.bytes:>12,} bytes{row.median_s:>10.3f} s"
        for row in facts.variants or ()
    ]
    is_contest = len(verdict.rivals) > 1 or verdict.code_bases or verdict.find(IN_USE)
    lines += _table(verdict) if is_contest else []
    if again := view.retraining(verdict):
        sizes = f"{again.in_use_bytes:,} -> {again.policy_bytes:,} bytes"
        lines.append(f"Against the policy in use: {sizes}, a gain of {again.gain_percent:z.2f}%")
    lines += [f"Note: {warning}" for warning in verdict.warnings]
    lines += [f"FAILED: {failure}" for failure in verdict.failures]
    if facts.training_compiler:
        lines += [f"Built with {facts.compiler}", f"Trained with {facts.training_compiler}"]
    shown = ("check", "policy", "report", "launcher" if facts.launcher else "flags")
    lines += [f"{name.title() + ':':<7} {brief[name]}" for name in shown if brief.get(name)]
    if facts.lld_flags or (
        facts.compile_flags and facts.link_flags not in ("", facts.compile_flags)
    ):
        lines += flag_lines(facts)
    return Result(brief, "\n".join(lines), verdict.passed)
