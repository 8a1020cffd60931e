"""From a build to its report: `run` and `evaluate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mlinline.builds import cmake, kinds
from mlinline.builds.build import Build, Needs
from mlinline.compile import Flags, WorkerPool, following, workers
from mlinline.corpus import Corpus, Skipped, extract
from mlinline.flows import training, two_steps
from mlinline.gate import choice, ladder
from mlinline.gate import evaluate as evaluation
from mlinline.gate.evaluate import Gate
from mlinline.gate.verdict import Size, Verdict
from mlinline.inlining import risks
from mlinline.model import POLICY_FILE, Policy
from mlinline.model.policy import heuristic, is_embeddable, planned
from mlinline.report import departures, page
from mlinline.support import MlinlineError, files
from mlinline.toolchain import Context, symbols
from mlinline.train.summary import Summary

_RECORD = "Record the build with `mlinline record --out DIR -- COMMAND`"
_ESTIMATE = (
    "this estimate takes all modules for one program, and can be far off if the build links "
    f"several. {_RECORD} to get each one's linked size"
)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    brief: dict[str, object]  # The stored report, without its long tables.


def _with_risks(
    verdict: Verdict, policy: Policy, corpus: Corpus, pool: WorkerPool, context: Context
) -> Verdict:
    """An embeddable policy may be used where the plugin's safety rules do not run."""
    if not is_embeddable(policy):
        return verdict
    if not (found := risks.calls_at_risk(corpus, policy, pool, context.progress)):
        return replace(verdict, calls_at_risk=[])
    readable = symbols.demangled(context.toolchain, [found[0].caller, found[0].callee])
    warning = (
        f"a safety rule overrules the policy on {len(found):,} calls, such as from "
        f"{readable[found[0].caller]:.80} to {readable[found[0].callee]:.80} ({found[0].rule}). "
        "An unmodified LLVM has no such rules: use the plugin, the launcher or `mlinline embed`"
    )
    return replace(verdict, calls_at_risk=found, warnings=[*verdict.warnings, warning])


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
            verdict = _with_risks(verdict, model, corpus, pool, context)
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
    shipped: Policy | None = None,
) -> Outcome:
    """Judge the policy in `file`, or else a shipped one, and report."""
    policy = Policy.load(file) if file else shipped or Policy.shipped(plugin_features=True)
    surveyed = extract.load(corpus, context.toolchain) if corpus else None
    name = file.absolute() if file else "shipped"
    return report(judge(policy), policy, surveyed, out, context, policy=name)


def trained(
    modules: Callable[[Path], tuple[Corpus, Skipped]],
    judge: Callable[[Policy, Summary], Verdict],
    settings: training.Settings,
    out: Path,
    context: Context,
) -> Outcome:
    """Extract a corpus, train on it, judge the policy, and report."""
    with files.claimed(out / "corpus"):
        corpus, skipped = modules(out / "corpus")
    summary = training.train(corpus, out / POLICY_FILE, settings, context)
    more = {"policy": summary.policy, "training": summary, "skipped": dict(skipped.counts)}
    verdict = judge(Policy.load(summary.policy), summary)
    verdict = replace(verdict, warnings=verdict.warnings + summary.warnings)
    return report(verdict, Policy.load(summary.policy), corpus, out, context, **more)


def evaluate(
    folder: Path, file: Path | None, corpus: Path | None, gate: Gate, out: Path, context: Context
) -> Outcome:
    if file:
        Policy.load(file)  # A damaged one is refused before the build.
    with kinds.opened(folder, out, context, Needs(gate.binaries)) as build:
        shipped = choice.shipped(build, evaluation.chosen(build, gate.binaries))
        judge = partial(evaluation.evaluate, build, gate=gate)
        return given(judge, file, corpus, out, build.context, shipped)


def _never_larger(build: Build, policy: Policy, start: Policy, gate: Gate, file: Path) -> Verdict:
    """Training goes by an estimate. If the real link disagrees, put a safer policy in `file`."""
    names, route = evaluation.chosen(build, gate.binaries), build.host.route
    own = build.size(names, Flags())
    fallbacks = {"": policy, "the one that training started from": planned(start, policy.plan)}
    if route.has_advisor:
        fallbacks["Clang's own heuristic: keep your build as it is"] = heuristic()
    safe = (row for row in fallbacks.items() if build.size(names, route.following(row[1])) <= own)
    what, policy = next(safe, ("", policy))
    verdict = evaluation.evaluate(build, policy, gate)
    if not what:
        return verdict
    policy.save(file)
    warning = f"the trained policy made the real link larger, so the policy is {what}"
    return replace(verdict, warnings=[*verdict.warnings, warning])


def run(
    source: Path,
    settings: training.Settings,
    gate: Gate,
    out: Path,
    context: Context,
    choose: bool = True,
) -> Outcome:
    """With `choose`, the plan is the best in real links, and not the build's default.

    For an input that cannot be linked again, the verdict is on training's estimate.
    """
    if folder := kinds.folder_of(source):
        with kinds.opened(folder, out, context, Needs(gate.binaries, to_train=True)) as build:
            build.baseline(names := evaluation.chosen(build, gate.binaries))
            if settings.plugin_features and not build.host.route.has_advisor:
                context.progress.note("Leaving out --plugin-features: this build has no plugin")
                settings = replace(settings, plugin_features=False)
            lto = build.plans(names)[0].lto
            start = Policy.shipped(plugin_features=settings.plugin_features, lto=lto)
            if choose and two_steps.applies(build, names, settings):
                supply, settings = two_steps.train_compiles(
                    build, names, settings, out / "compiles"
                )
            else:
                supply = choice.best_supply(build, names, (lambda _: start) if choose else None)
            return trained(
                lambda root: extract.extract([supply], root, build.context),
                lambda policy, summary: _never_larger(build, policy, start, gate, summary.policy),
                settings,
                out,
                build.context,
            )
    if gate.binaries or gate.check or gate.max_stack_growth_bytes is not None:
        raise MlinlineError(
            f"{source} is neither a recording nor a CMake build folder, so mlinline cannot link "
            f"the program again. {_RECORD}, or leave out --binary, --check and --max-stack-growth."
        )

    def modules(root: Path) -> tuple[Corpus, Skipped]:
        return extract.extract([source], root, context, cmake.link_flags)

    def estimated(policy: Policy, summary: Summary) -> Verdict:
        size = Size("the program", summary.estimate.baseline_bytes, summary.estimate.policy_bytes)
        flags = following(context.toolchain, policy).text
        return Verdict("estimate", [size], gate.min_gain_percent, flags, warnings=[_ESTIMATE])

    return trained(modules, estimated, settings, out, context)


def advise(folder: Path, binaries: Sequence[str], context: Context) -> ladder.Ladder:
    with kinds.opened(folder, None, context, Needs(binaries)) as build:
        return ladder.measure(build, evaluation.chosen(build, binaries))
