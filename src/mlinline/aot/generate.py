"""Compiles a model for several platforms, verifies each package, and only then writes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlinline.aot import header, lowering, package, verify
from mlinline.aot.platforms import Platform
from mlinline.aot.sources import Function, Model
from mlinline.errors import MlinlineError
from mlinline.support import files, process
from mlinline.support.outputs import publish, require_replaceable
from mlinline.support.progress import SILENT, Progress
from mlinline.toolchain import companions
from mlinline.toolchain.llvm import Toolchain

INTERMEDIATES = "intermediates"


@dataclass(frozen=True)
class Generated:
    platform: str
    path: Path | None  # None if any platform failed.
    bytes: int
    verified: str
    detail: str


def generate(
    model: Model,
    out: Path,
    targets: Sequence[Platform],
    toolchain: Toolchain,
    jobs: int,
    progress: Progress = SILENT,
    keep_intermediates: bool = False,
) -> list[Generated]:
    """Write `out`/<platform>/ for each target, or for none if any fails. Returns a row for each."""
    for platform in targets:
        require_replaceable(out / platform.name, package.is_package, "a package", package.FILES)
    if keep_intermediates:
        require_replaceable(
            out / INTERMEDIATES, lambda old: (old / ".mlinline").exists(), "from `generate`"
        )
    with files.scratch() as scratch:
        (scratch / INTERMEDIATES).mkdir()
        try:
            verdicts = _build(model, scratch, targets, toolchain, jobs, progress)
            for platform in targets if keep_intermediates and model.function else ():
                lowering.to_listings(toolchain, platform, scratch / INTERMEDIATES)
        finally:
            # They are wanted most when something has gone wrong.
            if keep_intermediates:
                (scratch / INTERMEDIATES / ".mlinline").touch()
                publish(scratch / INTERMEDIATES, out / INTERMEDIATES)
        passed = all(verdict.verified != "failed" for verdict in verdicts)
        return [
            Generated(
                platform.name,
                publish(scratch / platform.name, out / platform.name) if passed else None,
                package.bytes_without_reference(scratch / platform.name),
                **vars(verdict),
            )
            for platform, verdict in zip(targets, verdicts, strict=True)
        ]


def _build(
    model: Model,
    scratch: Path,
    targets: Sequence[Platform],
    toolchain: Toolchain,
    jobs: int,
    progress: Progress,
) -> list[verify.Verdict]:
    work, followed, function = scratch / INTERMEDIATES, model.followed, model.function
    shared, tools, lld = package.for_advisor(followed), {"clang": toolchain.banner}, None
    if function:
        lowered = _lowered(function, work, toolchain, progress)
        shared |= package.for_slot(lowered.outputs, function.reference.to_bytes())
        tools["mlir"], lld = lowered.mlir_version, companions.lld(toolchain, progress)
    if function and not followed.is_compiled:
        text, rows = header.text(followed.policy.bare), function.reference.features
        decided = header.decisions(text, rows, scratch, toolchain)
        if wrong := int((decided != followed.policy.bare.decide(rows)).sum()):
            failed = verify.Verdict("failed", f"{header.FILE} is wrong in {wrong} rows")
            return [failed] * len(targets)
        shared[header.FILE] = text

    def build_one(platform: Platform) -> verify.Verdict:
        (root := scratch / platform.name).mkdir()
        contents = dict(shared)
        if lld:
            lowering.to_object(toolchain, platform, work, root / package.OBJECT)
            contents[package.OBJECT] = (root / package.OBJECT).read_bytes()
        origin = {"model": model.provenance, "tools": tools}
        package.write(root, platform, contents, followed, origin)
        found = verify.carries(root, platform, toolchain, followed.policy)
        if found.verified == "failed" or not lld:
            return found
        return verify.verify(root, platform, toolchain, lld)

    progress.status(f"Compiling and verifying {len(targets)} packages")
    return list(process.in_parallel(build_one, targets, jobs))


def _lowered(
    function: Function, work: Path, toolchain: Toolchain, progress: Progress
) -> lowering.Lowered:
    files.put(work / lowering.SOURCE, function.mlir)
    lowered = lowering.to_llvm_ir(companions.mlir_folder(toolchain, progress), work, function.title)
    if lowered.outputs != (expected := function.reference.outputs.shape[1]):
        raise MlinlineError(
            f"{function.title} returns {lowered.outputs} values for a row, and its reference has "
            f"{expected}. Give the reference of this model."
        )
    return lowered
