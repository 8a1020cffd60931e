"""The gate: make a build's binaries again with a policy, compare sizes, and run its check."""

import shlex
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.builds.build import Build
from mlinline.compile import Flags, following
from mlinline.gate.verdict import Size, Verdict
from mlinline.model import Policy
from mlinline.support import MlinlineError, process
from mlinline.toolchain import Context, Toolchain, symbols

CHECK_TIMEOUT_S = 3600


@dataclass(frozen=True)
class Gate:
    binaries: Sequence[str] = ()  # Relative to the build folder. None listed: all that it links.
    check: Sequence[str] = ()  # `{build}` stands for the rebuilt folder, where the command runs.
    min_gain_percent: float = 0.0


def baseline(build: Build, gate: Gate) -> tuple[Path, list[str]]:
    """Return the folder of the build without a policy, and the binaries to measure in it."""
    folder, linked = build.baseline()
    for name in gate.binaries:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise MlinlineError(
                f"the build makes no {name}. Give a path relative to the build folder; "
                f"it links: {', '.join(linked) or 'nothing'}."
            )
    if not gate.binaries and not linked:
        raise MlinlineError(
            "the build links no program or shared library, so there is no linked size to "
            "compare. Turn one on with a CMake option, such as -DBUILD_SHARED_LIBS=ON."
        )
    return folder, list(gate.binaries or linked)


def evaluate(
    build: Build, policy: Policy, gate: Gate, context: Context, also: Sequence[str] = ()
) -> Verdict:
    """Judge the build with the policy, and `also` these compile flags, against the build alone."""
    toolchain = context.toolchain
    before, names = baseline(build, gate)
    flags = Flags(tuple(also)) + following(toolchain, policy, context.progress)
    with tempfile.NamedTemporaryFile("r", prefix="mlinline-") as audit:
        after = build.remake(flags, {"MLINLINE_AUDIT": audit.name})
        decisions = sum(int(n) for digest, n in map(str.split, audit) if digest == policy.digest)
    sizes, sections, functions = [], [], []
    for name in names:
        sides = before / name, after / name
        old, new = (symbols.text_bytes(toolchain, side) for side in sides)
        sizes.append(Size(name, old, new))
        parts, changed = (symbols.section_bytes(toolchain, side) for side in sides)
        sections += [
            Size(n, parts[n], changed[n], name) for n, _ in (parts | changed).most_common()
        ]
        parts, changed = (symbols.function_bytes(toolchain, side) for side in sides)
        functions += function_sizes(toolchain, name, parts, changed)
    silent = "the policy took no decision: is the project built with -Oz, by Clang?"
    verdict = Verdict(
        "linked",
        sizes,
        gate.min_gain_percent,
        shlex.join(flags.line),
        faults=[] if decisions else [silent],
        decisions=decisions,
        policy_digest=policy.digest,
        compiler=toolchain.banner,
        sections=sections,
        functions=functions,
    )
    return _checked(verdict, gate.check, after, context) if gate.check else verdict


def function_sizes(
    toolchain: Toolchain, binary: str, before: Counter[str], after: Counter[str]
) -> list[Size]:
    readable = symbols.demangled(toolchain, sorted(before | after))
    return [Size(name, before[symbol], after[symbol], binary) for symbol, name in readable.items()]


def _checked(verdict: Verdict, check: Sequence[str], folder: Path, context: Context) -> Verdict:
    argv = [word.replace("{build}", str(folder)) for word in check]
    context.progress.note(f"Checking: {shlex.join(argv)}")
    done = process.attempt(argv, cwd=folder, timeout_s=CHECK_TIMEOUT_S)
    if not done.returncode:
        return replace(verdict, check="passed")
    fault = f"the check exited with {done.returncode}\n{process.tail(done.stdout)}".rstrip()
    return replace(verdict, check="failed", faults=[*verdict.faults, fault])
