"""All stages in one go, as `mlinline run` does them."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mlinline import evaluate, files, project
from mlinline.corpus import extract, objects
from mlinline.corpus.store import Corpus
from mlinline.errors import MlinlineError
from mlinline.policy import POLICY_FILE, Policy
from mlinline.progress import SILENT, Progress
from mlinline.report import details, page
from mlinline.toolchain import plugin
from mlinline.toolchain.llvm import Toolchain


def run(
    source: Path,
    out: Path,
    toolchain: Toolchain,
    gate: evaluate.Gate,
    train: Callable[[Corpus, Path], dict[str, Any]],
    jobs: int,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Train on a compilation database or build folder, and return the report.

    `train` writes a policy for a corpus to a file, and returns its summary.
    Only a CMake build says how to link the program again. For others the report is an estimate.
    """
    found, build = source, source.resolve().parent if source.is_file() else source
    linkable = project.is_cmake_build(build) and source.suffix not in objects.SUFFIXES
    if linkable:
        # Training on our own baseline's database gives exactly the flags that will be judged.
        found = evaluate.baseline(build, out, toolchain, gate, jobs, progress)[0]
    elif gate.binaries or gate.check:
        raise MlinlineError(
            f"{build} is not a CMake build folder, so mlinline cannot link the program again. "
            "Leave out --binary and --check, then rebuild with the flags that the run prints."
        )
    with files.claimed(out / "corpus"):
        corpus, skipped = extract.extract([found], out / "corpus", toolchain, jobs, progress)
    training = train(corpus, out / POLICY_FILE)

    policy = Policy.load(out / POLICY_FILE)
    if linkable:
        report = evaluate.evaluate(build, policy, out, toolchain, gate, jobs, progress)
    else:
        flags = shlex.join(plugin.flags(toolchain, policy))
        report = evaluate.estimated(training["estimate"], gate) | {"flags": flags}
    report |= {"policy": training["policy"], "training": training, "skipped": dict(skipped.counts)}
    details.add_policy(report, policy, corpus, toolchain, jobs, progress)
    return page.write(report, out)
