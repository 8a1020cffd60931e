"""A verdict as the report and `--json` have it: the subject in full, and the table in brief."""

from dataclasses import dataclass

from mlinline.compile.routes import BUILT_IN, IN_SLOT
from mlinline.gate.candidate import IN_USE, Size
from mlinline.gate.verdict import Verdict, gain_percent
from mlinline.support import plain


@dataclass(frozen=True)
class Memory:
    """What a program takes on a device, without and with the policy."""

    binary: str
    baseline_flash_bytes: int
    policy_flash_bytes: int
    baseline_ram_bytes: int
    policy_ram_bytes: int


@dataclass(frozen=True)
class Retraining:
    """The subject against the policy in use."""

    in_use_bytes: int
    policy_bytes: int
    gain_percent: float


def retraining(verdict: Verdict) -> Retraining | None:
    used, subject = verdict.find(IN_USE), verdict.subject
    if not used or verdict.gain_of(used) is None or verdict.gain_of(subject) is None:
        return None
    gain = gain_percent(verdict.ratio(used), verdict.ratio(subject))
    return Retraining(used.bytes, subject.bytes, gain)


def binaries(verdict: Verdict) -> list[Size]:
    after = verdict.subject.programs
    return [
        Size(name, old.bytes, after.get(name, old).bytes)
        for name, old in verdict.baseline.programs.items()
    ]


def memory(verdict: Verdict) -> list[Memory]:
    after = verdict.subject.programs
    return [
        Memory(name, old.flash_bytes, new.flash_bytes, old.ram_bytes, new.ram_bytes)
        for name, old in verdict.baseline.programs.items()
        if (new := after.get(name)) and old.flash_bytes
    ]


def as_json(verdict: Verdict) -> dict[str, object]:
    (before, after), subject = verdict.totals, verdict.subject
    packaged = {where: each.bytes for where, each in subject.as_package.items() if each.programs}
    table = [
        {
            "name": each.name,
            "bytes": each.bytes if each.programs else None,
            "programs": {name: cell.bytes for name, cell in each.programs.items()},
            "gain_percent": verdict.gain_of(each),
            "failures": verdict.failures_of(each) if each.competes or each.name == IN_USE else [],
        }
        for each in verdict.candidates
    ]
    if_known = {
        "winner": verdict.winner and verdict.winner.name,
        "code_bases": verdict.code_bases or None,
        "mean_gain_percent": verdict.gain_of(subject) if verdict.code_bases else None,
        "replaces": verdict.replaces if verdict.find(IN_USE) else None,
        "retraining": retraining(verdict),
        "split": verdict.split,
        "memory": memory(verdict) or None,
        "stack_frames": subject.grown_frames,
        "max_stack_growth_bytes": verdict.marks.max_stack_growth_bytes,
        "package_bytes": packaged.get(BUILT_IN),
        "slot_bytes": packaged.get(IN_SLOT),
        "decisions": subject.decisions,
        "speed": subject.speed,
    }
    return {
        "passed": verdict.passed,
        "failures": verdict.failures,
        "baseline_bytes": before,
        "policy_bytes": after,
        "gain_percent": gain_percent(before, after),
        "measure": verdict.measure,
        "binaries": binaries(verdict),
        "candidates": table,
        "max_growth_percent": verdict.marks.max_growth_percent,
        "min_gain_percent": verdict.marks.min_gain_percent,
        "check": subject.check,
        "warnings": list(verdict.warnings),
        **{key: value for key, value in if_known.items() if value is not None},
        **plain(subject.facts),
    }
