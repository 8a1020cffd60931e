"""The gate: rebuild and link with a policy, compare sizes, and run the project's check."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlinline import process, project
from mlinline.errors import MlinlineError
from mlinline.policy import Policy
from mlinline.progress import SILENT, Progress
from mlinline.report import details, page
from mlinline.toolchain import plugin
from mlinline.toolchain.llvm import Toolchain

CHECK_TIMEOUT_S = 3600


@dataclass(frozen=True)
class Gate:
    binaries: Sequence[str] = ()  # Relative to the build folder. None listed: all that it links.
    check: Sequence[str] = ()  # `{build}` stands for the rebuilt folder, where the command runs.
    min_gain_percent: float = 0.0


def gain_percent(baseline_bytes: float, policy_bytes: float) -> float:
    return round(100 * (1 - policy_bytes / baseline_bytes), 2) if baseline_bytes else 0.0


def text_bytes(toolchain: Toolchain, binary: Path) -> int:
    """The `text` column of llvm-size: code, read-only data and unwind tables."""
    table = process.run(
        [toolchain.tool("llvm-size"), "--format=berkeley", "--totals", binary],
        f"cannot measure {binary}. Name a linked program or library.",
    )
    return int(table.splitlines()[-1].split()[0])


def require_apart(out: Path, build: Path) -> None:
    if out.resolve().is_relative_to(build.resolve()):
        raise MlinlineError(
            f"{out} is inside the build tree {build}, which mlinline never changes. "
            "Give --out a folder elsewhere."
        )


def baseline(
    build: Path, out: Path, toolchain: Toolchain, gate: Gate, jobs: int, progress: Progress = SILENT
) -> tuple[Path, list[str]]:
    """Return a build without a policy, and the binaries to measure in it.

    A user's build tree may be stale or another compiler's, so it only gives the configuration.
    """
    require_apart(out, build)
    configured = project.Project.of_build(build)
    # "before" and "policy" are of one length, since a program may hold its build's path.
    folder = build if project.is_built_as(build, configured, toolchain) else out / "before"
    linked = project.build(configured, folder, toolchain, jobs, progress)
    for name in gate.binaries:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise MlinlineError(
                f"the build makes no {name}. Give a path relative to the build folder; "
                f"it links: {', '.join(linked) or 'nothing'}."
            )
    if not gate.binaries and not linked:
        raise MlinlineError(
            f"{configured.source} links no program or shared library, so there is no linked size "
            "to compare. Turn one on with a CMake option, such as -DBUILD_SHARED_LIBS=ON."
        )
    return folder, list(gate.binaries or linked)


def evaluate(
    build: Path,
    policy: Policy,
    out: Path,
    toolchain: Toolchain,
    gate: Gate,
    jobs: int,
    progress: Progress = SILENT,
    *,
    also: Sequence[str] = (),
) -> dict[str, Any]:
    """Rebuild the CMake build `build` below `out`, `also` with these flags. Return the report."""
    before, names = baseline(build, out, toolchain, gate, jobs, progress)
    after = out.resolve() / "policy"
    audit = after / "mlinline-audit.txt"
    flags = [*also, *plugin.flags(toolchain, policy, progress)]
    configured = project.Project.of_build(build)
    env = {"MLINLINE_AUDIT": str(audit)}
    project.build(configured, after, toolchain, jobs, progress, flags=flags, env=env)

    sizes = [
        (name, text_bytes(toolchain, before / name), text_bytes(toolchain, after / name))
        for name in names
    ]
    report = _compare(sizes, "linked", gate)
    failures = report["failures"]

    records = [line.split() for line in audit.read_text().splitlines()] if audit.exists() else []
    decisions = sum(int(count) for digest, count in records if digest == policy.digest)
    if not decisions:
        failures.append("the policy took no decision: is the project built with -Oz, by Clang?")

    check = "none"
    if gate.check:
        argv = [word.replace("{build}", str(after)) for word in gate.check]
        progress.note(f"Checking: {shlex.join(argv)}")
        done = process.attempt(argv, cwd=after, timeout_s=CHECK_TIMEOUT_S)
        check = "failed" if done.returncode else "passed"
        if done.returncode:
            said = process.tail(done.stdout)
            failures.append(f"the check exited with {done.returncode}\n{said}".rstrip())

    return report | {
        **details.of_binaries(toolchain, before, after, names),
        "passed": not failures,
        "decisions": decisions,
        "check": check,
        "flags": shlex.join(flags),
        "policy_digest": policy.digest,
        "compiler": toolchain.banner,
    }


def estimated(sizes: Mapping[str, int], gate: Gate) -> dict[str, Any]:
    """The report for a build that cannot be linked again, from training's estimate."""
    row = ("the program", sizes["baseline_bytes"], sizes["policy_bytes"])
    return _compare([row], "estimate", gate) | {"check": "none"}


def _compare(sizes: Sequence[tuple[str, int, int]], measure: str, gate: Gate) -> dict[str, Any]:
    baseline_bytes, policy_bytes = sum(row[1] for row in sizes), sum(row[2] for row in sizes)
    gain = gain_percent(baseline_bytes, policy_bytes)
    failures = [
        f"{name} grew from {old:,} to {new:,} bytes" for name, old, new in sizes if new > old
    ]
    if not failures and gain < gate.min_gain_percent:
        failures.append(f"the gain of {gain}% is below the pass mark, {gate.min_gain_percent:g}%")
    return {
        "format_version": page.FORMAT_VERSION,
        "passed": not failures,
        "failures": failures,
        "measure": measure,
        "binaries": [
            {"name": name, "baseline_bytes": old, "policy_bytes": new} for name, old, new in sizes
        ],
        "baseline_bytes": baseline_bytes,
        "policy_bytes": policy_bytes,
        "gain_percent": gain,
    }
