"""`run`: makes candidates, judges them, and publishes the winner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mlinline.builds import cmake, kinds
from mlinline.builds.build import Needs
from mlinline.compile import following
from mlinline.corpus import Corpus, Skipped, extract
from mlinline.flows import code_bases, starts, training, two_steps
from mlinline.flows.code_bases import Entry
from mlinline.flows.reporting import Outcome, report
from mlinline.gate import choice
from mlinline.gate.candidate import BASELINE, IN_USE, NEW, NO_MODEL, START, Candidate, Cell, Facts
from mlinline.gate.evaluate import CodeBase, Hearing
from mlinline.gate.ladder import Ladder
from mlinline.gate.verdict import Marks, Verdict
from mlinline.model import POLICY_FILE, Policy, plans
from mlinline.model.policy import heuristic, is_embeddable, planned, without_model
from mlinline.profile.folder import Folder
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
_OTHERS = ("also in use", "published")  # If the build and --out have others than --warmstart.
_FALLBACKS = {
    **dict.fromkeys(_OTHERS, "one that was there before"),
    IN_USE: "still the one in use",
    START: "the one that training started from",
    NO_MODEL: "the link's extra passes, with no model",
    _HEURISTIC: "Clang's own heuristic: your build gains nothing by it",
}

Judge = Callable[[Policy, Policy, Summary], tuple[Verdict, Mapping[str, Policy]]]
"""Gives the verdict on a trained policy, its start and other rivals, and each of those by name."""


def run(
    given: Sequence[Entry],
    settings: training.Settings,
    out: Path,
    context: Context,
    choose: bool = True,
    advised: bool = False,
    warmstart: Policy | None = None,
) -> Outcome:
    """With `choose`, the plan is the best in real links, and not the build's default.

    With `advised`, each build first gets the stock flags that `advise` recommends.
    For an input that cannot be linked again, the verdict is on training's estimate.
    """
    source, gate = given[0].path, given[0].gate
    if Folder.around(source) or kinds.folder_of(source):
        with code_bases.opened(given, out, context, to_train=not advised) as bases:
            bases = list(map(_advised, bases)) if advised else bases
            return run_on(bases, settings, out, choose, warmstart)
    if gate.binaries or gate.check or gate.max_stack_growth_bytes is not None or advised:
        raise MlinlineError(
            f"{source} is neither a recording nor a CMake build folder, so mlinline cannot link "
            f"the program again. {_RECORD}, or leave out --binary, --check, --max-stack-growth "
            "and --advised."
        )

    def modules(root: Path) -> tuple[Corpus, Skipped]:
        return extract.extract([source], root, context, cmake.link_flags)

    def estimated(policy: Policy, _: Policy, summary: Summary) -> tuple[Verdict, dict[str, Policy]]:
        sizes = summary.estimate.baseline_bytes, summary.estimate.policy_bytes
        before, after = ({"the program": Cell(each)} for each in sizes)
        new = Candidate(NEW, after, facts=Facts(following(context.toolchain, policy).text))
        columns = [Candidate(BASELINE, before, competes=False), new]
        verdict = Verdict(columns, Marks(gate.min_gain_percent), "estimate", [_ESTIMATE])
        return verdict, {NEW: policy}

    earlier = starts.published(out)
    return _published(modules, estimated, warmstart or earlier, earlier, settings, out, context)


def _advised(base: CodeBase) -> CodeBase:
    (ladder := Ladder(base.build, base.gate)).climb()
    build = base.build.adding(ladder.stock_flags)
    build.context.progress.note(f"Adding the advised flags: {ladder.stock_flags.text or 'none'}")
    Needs(base.gate.binaries, to_train=True).require(build.programs, build.commands.compiles)
    return CodeBase(build, base.gate, base.examiner, base.name, base.held_out)


def run_on(
    bases: Sequence[CodeBase],
    settings: training.Settings,
    out: Path,
    choose: bool,
    warmstart: Policy | None = None,
    warnings: Sequence[str] = (),
) -> Outcome:
    hearing, context = Hearing(bases), bases[0].build.context
    has_advisor, lto = bases[0].build.host.route.has_advisor, choice.allowed(bases)[0].lto
    if settings.plugin_features and not has_advisor:
        context.progress.note("Leaving out --plugin-features: this build has no plugin")
        settings = replace(settings, plugin_features=False)
    earlier = starts.published(out)
    found = filter(None, (warmstart, starts.of_builds(bases), earlier))
    known = [each if choose else planned(each, each.plan.in_own_pipeline()) for each in found]
    used = next((each for each in known if starts.suits(each, lto, has_advisor)), None)
    if warmstart and used is not known[0]:
        raise MlinlineError(
            f"the policy of --warmstart is for the plan {warmstart.plan.name}, or needs a plugin, "
            "so training for this build cannot go on from it. Leave it out."
        )
    if used and not is_embeddable(replace(used, sites={})):
        settings = replace(settings, plugin_features=True)
    start_for = choice.starting_from(used, settings.plugin_features)
    if choose and two_steps.applies(bases, settings):
        hearing.rehearse(planned(start_for(plans.THIN_BOTH), plans.THIN_BOTH))
        plan, settings = two_steps.train_compiles(bases, settings, out / "compiles", used)
        used = used if used and used.plan == plans.THIN_LINK_AFTER_TRAINED else None
    else:
        plan = (choice.best_for(start_for) if choose else choice.default_plan)(bases)
        hearing.rehearse(planned(start_for(plan), plan))

    def linked(policy: Policy, start: Policy, _: Summary) -> tuple[Verdict, dict[str, Policy]]:
        """Training goes by an estimate, with which the real link may disagree."""
        # What is in use goes first, so that only a smaller policy takes its place.
        rivals = dict(zip((IN_USE, *_OTHERS), {p.digest: p for p in known}.values(), strict=False))
        rivals |= {NEW: policy}
        first = starts.as_rival(start, policy)
        if first and first.digest not in {each.digest for each in known}:
            rivals[START] = first
        hearing.enter(rivals)
        if not hearing.has_winner and policy.plan.passes:
            hearing.enter({NO_MODEL: without_model(policy.plan)})
        if not hearing.has_winner and has_advisor:
            hearing.enter({_HEURISTIC: heuristic()})
        return hearing.verdict().noting(*warnings), hearing.policies

    def modules(root: Path) -> tuple[Corpus, Skipped]:
        return extract.extract(choice.supplies(bases, plan), root, context)

    return _published(modules, linked, used, earlier, settings, out, context)


def _start(
    used: Policy | None,
    earlier: Policy | None,
    corpus: Corpus,
    settings: training.Settings,
    out: Path,
) -> Policy | None:
    """A policy that this folder's own search has made is not its start: the search goes on."""
    kept = out / "training/start.safetensors"
    is_own = used and earlier and earlier.digest == used.digest and (out / "training").is_dir()
    if used and is_own and used.provenance.get("corpus_digest") == corpus.digest:
        return Policy.load(kept) if kept.exists() else None
    if used and not settings.clone and starts.suits(used, corpus.plan.lto, True):
        used.save(kept)
        return used
    kept.unlink(missing_ok=True)
    return None


def _published(
    modules: Callable[[Path], tuple[Corpus, Skipped]],
    judge: Judge,
    used: Policy | None,
    earlier: Policy | None,
    settings: training.Settings,
    out: Path,
    context: Context,
) -> Outcome:
    """Only a winner takes the place of `earlier` in `out`, and only together with its report."""
    with files.claimed(out / "corpus"):
        corpus, skipped = modules(out / "corpus")
    file, start = (out / POLICY_FILE).absolute(), _start(used, earlier, corpus, settings, out)
    settings = replace(settings, checkpoint=checkpoint.path_for(file))
    summary = training.train(corpus, out / "training" / POLICY_FILE, settings, context, start)
    start = choice.starting_from(start, settings.plugin_features)(corpus.plan)
    verdict, policies = judge(Policy.load(summary.policy), start, summary)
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
    new = verdict.find(NEW)
    if not new or winner.facts.policy_digest == new.facts.policy_digest:
        return []
    why = (verdict.failures_of(new) or ["its real link is no smaller"])[0].splitlines()[0]
    return [f"the trained policy lost ({why}), so the policy is {_FALLBACKS[winner.name]}"]
