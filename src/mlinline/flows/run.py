"""From a build to its report: `run` and `evaluate`."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.builds import cmake
from mlinline.compile import following, workers
from mlinline.corpus import Corpus, Skipped, extract, objects
from mlinline.flows import training
from mlinline.gate import evaluate as evaluation
from mlinline.gate.evaluate import Gate
from mlinline.gate.verdict import Size, Verdict
from mlinline.model import POLICY_FILE, Policy
from mlinline.report import departures, page
from mlinline.support import MlinlineError, files
from mlinline.toolchain import Context
from mlinline.train.summary import Summary


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    brief: dict[str, object]  # The stored report, without its long tables.


def report(
    verdict: Verdict,
    model: Policy,
    corpus: Corpus | None,
    out: Path,
    context: Context,
    **more: object,
) -> Outcome:
    """Write the report, with what the policy does on `corpus`."""
    if corpus:
        unlinked, toolchain = verdict.functions is None, context.toolchain
        with workers.start(context) as pool:
            found = departures.survey(corpus, model, toolchain, pool, context.progress, unlinked)
        more["departures"], sizes = found
        if unlinked:
            verdict = replace(verdict, functions=evaluation.function_sizes(toolchain, "", *sizes))
    content = verdict.as_json() | more | {"provenance": dict(model.provenance)}
    return Outcome(verdict, page.write(content, out))


def given(
    judge: Callable[[Policy], Verdict],
    file: Path | None,
    corpus: Path | None,
    out: Path,
    context: Context,
) -> Outcome:
    """Judge the policy in `file`, or the shipped one, and report."""
    policy = Policy.load(file) if file else Policy.shipped(plugin_features=True)
    surveyed = extract.load(corpus, context.toolchain) if corpus else None
    name = file.absolute() if file else "shipped"
    return report(judge(policy), policy, surveyed, out, context, policy=name)


def trained(
    modules: Callable[[Path], tuple[Corpus, Skipped]],
    judge: Callable[[Policy, Summary], Verdict],
    plan: training.Plan,
    out: Path,
    context: Context,
) -> Outcome:
    """Extract a corpus, train on it, judge the policy, and report."""
    with files.claimed(out / "corpus"):
        corpus, skipped = modules(out / "corpus")
    summary = training.train(corpus, out / POLICY_FILE, plan, context)
    policy = Policy.load(summary.policy)
    more = {"policy": summary.policy, "training": summary, "skipped": dict(skipped.counts)}
    return report(judge(policy, summary), policy, corpus, out, context, **more)


def evaluate(
    folder: Path, file: Path | None, corpus: Path | None, gate: Gate, out: Path, context: Context
) -> Outcome:
    def judge(policy: Policy) -> Verdict:
        return evaluation.evaluate(cmake.CMakeBuild(folder, out, context), policy, gate, context)

    return given(judge, file, corpus, out, context)


def run(source: Path, plan: training.Plan, gate: Gate, out: Path, context: Context) -> Outcome:
    """For an input that cannot be linked again, the verdict is on training's estimate."""
    folder = source.resolve().parent if source.is_file() else source
    if cmake.is_cmake_build(folder) and source.suffix not in objects.SUFFIXES:
        build = cmake.CMakeBuild(folder, out, context)
        evaluation.baseline(build, gate)

        def linked(policy: Policy, _: Summary) -> Verdict:
            return evaluation.evaluate(build, policy, gate, context)

        return trained(build.extract, linked, plan, out, context)
    if gate.binaries or gate.check:
        raise MlinlineError(
            f"{folder} is not a CMake build folder, so mlinline cannot link the program again. "
            "Leave out --binary and --check, then rebuild with the flags that the run prints."
        )

    def modules(root: Path) -> tuple[Corpus, Skipped]:
        return extract.extract([source], root, context, cmake.link_flags)

    def estimated(policy: Policy, summary: Summary) -> Verdict:
        size = Size("the program", summary.estimate.baseline_bytes, summary.estimate.policy_bytes)
        flags = shlex.join(following(context.toolchain, policy).line)
        return Verdict("estimate", [size], gate.min_gain_percent, flags)

    return trained(modules, estimated, plan, out, context)
