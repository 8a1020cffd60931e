"""The gate: make a build's binaries again with a policy, compare sizes, and run its check."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from mlinline.builds.build import Build, Needs, Remade
from mlinline.compile import Flags, launcher
from mlinline.corpus.skips import first_error
from mlinline.gate.verdict import Memory, Sites, Size, Verdict, gain_percent
from mlinline.model import Policy
from mlinline.model.policy import without_model
from mlinline.support import MlinlineError, process
from mlinline.toolchain import Context, Toolchain, symbols, unquoted

CHECK_TIMEOUT_S = 3600
_FRAMES = 20


@dataclass(frozen=True)
class Gate:
    binaries: Sequence[str] = ()  # Relative to the build folder. None listed: all that it links.
    check: Sequence[str] = ()  # `{build}` stands for the rebuilt folder, where the command runs.
    min_gain_percent: float = 0.0
    max_stack_growth_bytes: int | None = None  # Of any one function's frame.
    as_package: bool = False  # It must also pass in an unmodified LLVM, which has no safety rules.


def chosen(build: Build, wanted: Sequence[str]) -> list[str]:
    """The names of the programs to measure."""
    return Needs(wanted).require(build.programs)


def evaluate(build: Build, policy: Policy, gate: Gate, also: Sequence[str] = ()) -> Verdict:
    """Judge the build with the policy, and `also` these compile flags, against the build alone."""
    context, toolchain = build.context, build.context.toolchain
    before = build.baseline(names := chosen(build, gate.binaries))
    route, plan = build.host.route, policy.plan
    flags = Flags(tuple(also)) + route.following(policy)
    # First, so that the programs which stay in the output folder are those of the printed flags.
    package_bytes, in_package = (
        _as_package(build, names, flags, gate) if gate.as_package else (None, [])
    )
    context.progress.note("Replaying the build with the policy")
    after = build.remake(flags)
    audit = [line.split() for line in after.audit]
    decisions = sum(int(count) for digest, count in audit if digest == policy.digest)
    matched = {int(key) for kind, key in audit if kind == "site"} & policy.sites.keys()
    silent = "the policy took no decision: is the project built with -Oz or -Os, by Clang?"
    if plan.needs_link:
        silent = f"the policy took no decision: is the build for size, with -flto={plan.lto}?"
    warnings, lto = [*build.warnings, *policy.notes], build.plans(names)[0].lto
    if lto == "full" and plan.lto != lto:
        warnings.append("the build uses full LTO, and this policy was not made for that")
    # What the plan's passes and options give is not the network's merit.
    others = Flags(tuple(also)) + (route.following(without_model(plan)) if plan.passes else Flags())
    past_clang = plan.needs_link and build.links_past_clang
    unaided = build.size(names, others) if others != Flags() else None
    rows = [_compare(toolchain, name, before, after) for name in names]
    verdict = Verdict(
        "linked",
        [row.size for row in rows],
        gate.min_gain_percent,
        flags.text,
        faults=[*([] if decisions else [silent]), *in_package],
        package_bytes=package_bytes,
        warnings=warnings,
        other_flags_bytes=unaided,
        stage=plan.name,
        memory=[row.memory for row in rows],
        stack_frames=sorted(
            (frame for row in rows for frame in row.frames),
            key=lambda frame: frame.baseline_bytes - frame.policy_bytes,
        )[:_FRAMES],
        max_stack_growth_bytes=gate.max_stack_growth_bytes,
        sites=Sites(len(policy.sites), len(matched)) if policy.sites else None,
        decisions=decisions,
        policy_digest=policy.digest,
        compiler=build.host.banner,
        training_compiler=None if build.host.trains else toolchain.banner,
        lld_flags=unquoted.joined(flags.lld) if past_clang else None,
        other_driver_flags=unquoted.joined(flags.for_other_driver) if past_clang else None,
        launcher=shlex.join(launcher.command(flags.launched)) if flags.launched else None,
        sections=[section for row in rows for section in row.sections],
        functions=[function for row in rows for function in row.functions],
    )
    if not gate.check:
        return verdict
    if fault := _check_fault(gate.check, after.folder, build.runnable(flags), context):
        return replace(verdict, check="failed", faults=[*verdict.faults, fault])
    return replace(verdict, check="passed")


def _as_package(
    build: Build, names: Sequence[str], flags: Flags, gate: Gate
) -> tuple[int | None, list[str]]:
    """The linked bytes without the safety rules, and what fails there."""
    where, bare = (
        "in an unmodified LLVM, which has no safety rules,",
        replace(flags, without_rules=True),
    )
    build.context.progress.note("Replaying the build as an unmodified LLVM would run the policy")
    try:
        size = build.size(names, bare)
    except MlinlineError as error:
        return None, [f"{where} the program does not build: {first_error(str(error)).strip():.200}"]
    gain = gain_percent(own := build.size(names, Flags()), size)
    if size > own or gain < gate.min_gain_percent:
        return size, [f"{where} the gain is {gain}%, below the pass mark"]
    folder = build.remake(bare).folder
    fault = gate.check and _check_fault(gate.check, folder, build.runnable(bare), build.context)
    return size, [f"{where} {fault}"] if fault else []


class _Comparison(NamedTuple):
    size: Size
    memory: Memory
    sections: list[Size]
    functions: list[Size]
    frames: list[Size]


def _compare(toolchain: Toolchain, name: str, before: Remade, after: Remade) -> _Comparison:
    sides = before.folder / name, after.folder / name
    old, new = (symbols.memory(toolchain, side) for side in sides)
    flash, ram = (
        (old.text + old.data, new.text + new.data),
        (old.data + old.bss, new.data + new.bss),
    )
    parts, changed = (symbols.section_bytes(toolchain, side) for side in sides)
    sections = [
        Size(n.name, parts[n], changed[n], name, n.is_code)
        for n, _ in (parts | changed).most_common()
    ]
    code, new_code = (symbols.function_bytes(toolchain, side) for side in sides)
    # A stripped program does not say which functions the link dropped.
    frames, kept = before.frames[name], new_code or after.frames[name]
    grown = Counter(
        {n: size for n, size in after.frames[name].items() if size > frames[n] and n in kept}
    )
    return _Comparison(
        Size(name, old.text, new.text),
        Memory(name, *flash, *ram),
        sections,
        function_sizes(toolchain, name, code, new_code),
        function_sizes(toolchain, name, Counter({n: frames[n] for n in grown}), grown),
    )


def function_sizes(
    toolchain: Toolchain, binary: str, before: Counter[str], after: Counter[str]
) -> list[Size]:
    readable = symbols.demangled(toolchain, sorted(before | after))
    return [Size(name, before[symbol], after[symbol], binary) for symbol, name in readable.items()]


def _check_fault(
    check: Sequence[str], folder: Path, env: Mapping[str, str], context: Context
) -> str:
    argv = [word.replace("{build}", str(folder)) for word in check]
    context.progress.note(f"Checking: {shlex.join(argv)}")
    done = process.attempt(argv, cwd=folder, env=env, timeout_s=CHECK_TIMEOUT_S)
    fault = f"the check exited with {done.returncode}\n{process.tail(done.stdout)}".rstrip()
    return fault if done.returncode else ""
