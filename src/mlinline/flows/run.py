"""`run`: makes candidates, judges them, and publishes the winner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mlinline.builds import cmake, kinds
from mlinline.builds.build import Build, Needs
from mlinline.compile import following
from mlinline.corpus import Corpus, Skipped, extract
from mlinline.flows import training, two_steps
from mlinline.flows.reporting import Outcome, report
from mlinline.gate import choice
from mlinline.gate.candidate import BASELINE, NEW, NO_MODEL, START, Candidate, Cell, Facts
from mlinline.gate.evaluate import Examiner, Gate, Hearing, chosen
from mlinline.gate.ladder import Ladder
from mlinline.gate.verdict import Marks, Verdict
from mlinline.model import POLICY_FILE, Policy
from mlinline.model.policy import heuristic, planned, without_model
from mlinline.profile.folder import Folder, opened
from mlinline.support import MlinlineError, files
from mlinline.toolchain import Context
from mlinline.train import checkpoint
from mlinline.train.summary import Summary

_RECORD = "Record the build with `mlinline record --out DIR -- COMMAND`"
_ESTIMATE = (
    "this estimate takes all modules for one program, and can be far off if the build links "
    f"several. {_RECORD} to get each one's linked size"
)
_HEURISTIC = "heuristic"
_FALLBACKS = {
    START: "the one that training started from",
    NO_MODEL: "the link's extra passes, with no model",
    _HEURISTIC: "Clang's own heuristic: your build gains nothing by it",
}

Judge = Callable[[Policy, Summary], tuple[Verdict, Mapping[str, Policy]]]
"""Gives the verdict on a trained policy and its rivals, and each of those by name."""


def run(
    source: Path,
    settings: training.Settings,
    gate: Gate,
    out: Path,
    context: Context,
    choose: bool = True,
    advised: bool = False,
) -> Outcome:
    """With `choose`, the plan is the best in real links, and not the build's default.

    With `advised`, the build first gets the stock flags that `advise` recommends.
    For an input that cannot be linked again, the verdict is on training's estimate.
    """
    if folder := source if Folder.around(source) else kinds.folder_of(source):
        needs = Needs(gate.binaries, to_train=not advised)
        with opened(folder, out, context, needs) as build:
            return run_on(_advised(build, gate) if advised else build, settings, gate, out, choose)
    if gate.binaries or gate.check or gate.max_stack_growth_bytes is not None or advised:
        raise MlinlineError(
            f"{source} is neither a recording nor a CMake build folder, so mlinline cannot link "
            f"the program again. {_RECORD}, or leave out --binary, --check, --max-stack-growth "
            "and --advised."
        )

    def modules(root: Path) -> tuple[Corpus, Skipped]:
        return extract.extract([source], root, context, cmake.link_flags)

    def estimated(policy: Policy, summary: Summary) -> tuple[Verdict, Mapping[str, Policy]]:
        sizes = summary.estimate.baseline_bytes, summary.estimate.policy_bytes
        before, after = ({"the program": Cell(each)} for each in sizes)
        new = Candidate(NEW, after, facts=Facts(following(context.toolchain, policy).text))
        columns = [Candidate(BASELINE, before, competes=False), new]
        return Verdict(columns, Marks(gate.min_gain_percent), "estimate", [_ESTIMATE]), {
            NEW: policy
        }

    return _published(modules, estimated, settings, out, context)


def _advised(build: Build, gate: Gate) -> Build:
    (ladder := Ladder(build, gate)).climb()
    build.context.progress.note(f"Adding the advised flags: {ladder.stock_flags.text or 'none'}")
    build = build.adding(ladder.stock_flags)
    Needs(gate.binaries, to_train=True).require(build.programs, build.commands.compiles)
    return build


def run_on(
    build: Build,
    settings: training.Settings,
    gate: Gate,
    out: Path,
    choose: bool,
    examiner: Examiner | None = None,
    warnings: Sequence[str] = (),
) -> Outcome:
    build.baseline(names := chosen(build, gate.binaries))
    has_advisor = build.host.route.has_advisor
    if settings.plugin_features and not has_advisor:
        build.context.progress.note("Leaving out --plugin-features: this build has no plugin")
        settings = replace(settings, plugin_features=False)
    start = Policy.shipped(plugin_features=settings.plugin_features, lto=build.plans(names)[0].lto)
    if choose and two_steps.applies(build, names, settings):
        supply, settings = two_steps.train_compiles(build, names, settings, out / "compiles")
    else:
        planner = choice.best_for(lambda _: start) if choose else choice.default_plan
        supply = build.supply(names, planner(build, names))

    def linked(policy: Policy, _: Summary) -> tuple[Verdict, Mapping[str, Policy]]:
        """Training goes by an estimate, with which the real link may disagree."""
        hearing, first = Hearing(build, gate, examiner), planned(start, policy.plan)
        hearing.enter({NEW: policy} | ({START: first} if first.digest != policy.digest else {}))
        if not hearing.has_winner and policy.plan.passes:
            hearing.enter({NO_MODEL: without_model(policy.plan)})
        if not hearing.has_winner and has_advisor:
            hearing.enter({_HEURISTIC: heuristic()})
        return hearing.verdict().noting(*warnings), hearing.policies

    def modules(root: Path) -> tuple[Corpus, Skipped]:
        return extract.extract([supply], root, build.context)

    return _published(modules, linked, settings, out, build.context)


def _published(
    modules: Callable[[Path], tuple[Corpus, Skipped]],
    judge: Judge,
    settings: training.Settings,
    out: Path,
    context: Context,
) -> Outcome:
    """Only a winner becomes the policy in `out`, and only together with its report."""
    with files.claimed(out / "corpus"):
        corpus, skipped = modules(out / "corpus")
    file = (out / POLICY_FILE).absolute()
    settings = replace(settings, checkpoint=checkpoint.path_for(file))
    summary = training.train(corpus, out / "training" / POLICY_FILE, settings, context)
    verdict, policies = judge(Policy.load(summary.policy), summary)
    verdict = verdict.noting(*summary.warnings, *_about_the_choice(verdict, file))
    policy = policies[verdict.subject.name]
    more = {
        "policy": file if verdict.passed else summary.policy,
        "training": summary,
        "skipped": dict(skipped.counts),
    }
    beside = {POLICY_FILE: policy.to_bytes()} if verdict.passed else {}
    return report(verdict, policy, corpus, out, context, more, beside)


def _about_the_choice(verdict: Verdict, file: Path) -> list[str]:
    if not (winner := verdict.winner):
        earlier = (
            f"{file} is still that of an earlier run" if file.exists() else "none is published"
        )
        return [f"no policy passed, so {earlier}"]
    if winner.name == NEW or not (new := verdict.find(NEW)):
        return []
    why = (verdict.failures_of(new) or ["its real link is larger"])[0].splitlines()[0]
    return [f"the trained policy lost ({why}), so the policy is {_FALLBACKS[winner.name]}"]
