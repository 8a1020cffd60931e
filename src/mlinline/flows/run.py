"""`run`: trains a policy, judges it against the other candidates, and publishes the winner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.builds import cmake, kinds
from mlinline.builds.build import Needs
from mlinline.compile import following
from mlinline.corpus import Corpus, Skipped, extract
from mlinline.flows import code_bases, starts, training
from mlinline.flows.code_bases import Entry
from mlinline.flows.reporting import Outcome, report
from mlinline.gate import choice, entrants
from mlinline.gate.advice import FlagSearch
from mlinline.gate.candidate import (
    BASELINE,
    IN_USE,
    NEW,
    NO_MODEL,
    SHIPPED,
    START,
    Candidate,
    Cell,
    Facts,
)
from mlinline.gate.code_base import CodeBase
from mlinline.gate.entrants import Entrant
from mlinline.gate.evaluate import Evaluation
from mlinline.gate.verdict import Marks, Verdict
from mlinline.model import POLICY_FILE, Policy, shipped
from mlinline.model.network import HEURISTIC
from mlinline.model.policy import without_model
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
_WINNERS = {
    **dict.fromkeys(entrants.ALSO_IN_USE, "one that was there before"),
    IN_USE: "still the one in use",
    SHIPPED: "the shipped one",
    START: "the one that training started from",
    NO_MODEL: "the link's extra passes, with no model",
    _HEURISTIC: "Clang's own heuristic: your build gains nothing by it",
}


@dataclass(frozen=True)
class _Trained:
    policy: Policy
    start: Policy
    summary: Summary
    corpus: Corpus
    skipped: Skipped


def run(
    given: Sequence[Entry],
    settings: training.Settings,
    out: Path,
    context: Context,
    choose: bool = True,
    advised: bool = False,
    warmstart: Policy | None = None,
) -> Outcome:
    """With `choose`, the objective is the best for the builds, and not their default.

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
    with files.claimed(out / "corpus"):
        modules = extract.extract([source], out / "corpus", context, cmake.link_flags)
    used = warmstart or starts.readable(out / POLICY_FILE)
    trained = _train(*modules, (), used, settings, out, context)
    estimate = trained.summary.estimate
    flags = following(context.toolchain, trained.policy).text
    columns = [
        Candidate(BASELINE, {"the program": Cell(estimate.baseline_bytes)}, competes=False),
        Candidate(NEW, {"the program": Cell(estimate.policy_bytes)}, facts=Facts(flags)),
    ]
    verdict = Verdict(columns, Marks(gate.min_gain_percent), "estimate", [_ESTIMATE])
    return _publish(verdict, trained.policy, trained, out, context)


def run_on(
    bases: Sequence[CodeBase],
    settings: training.Settings,
    out: Path,
    choose: bool,
    warmstart: Policy | None = None,
    warnings: Sequence[str] = (),
) -> Outcome:
    builds, evaluation = [each.build for each in bases], Evaluation(bases)
    context, has_advisor = builds[0].context, builds[0].host.route.has_advisor
    found = filter(None, (warmstart, starts.of_builds(bases), starts.readable(out / POLICY_FILE)))
    in_use = [each if choose else each.without_plan() for each in found]
    objective = choice.allowed(bases)[0]
    used = next((each for each in in_use if starts.suits(each, objective, has_advisor)), None)
    if warmstart and used is not in_use[0]:
        raise MlinlineError(
            f"the policy of --warmstart is for the plan {warmstart.objective_in().name}, or needs "
            "a plugin, so training for this build cannot go on from it. Leave it out."
        )
    untrained = used or (shipped() if choose else shipped().without_plan())
    objective = choice.best(bases, untrained) if choose else objective
    evaluation.rehearse(entrants.fitted(untrained, builds), objective)

    root = out / ("compiles/corpus" if training.has_two_steps(objective) else "corpus")
    with files.claimed(root):
        modules = extract.extract(choice.supplies(bases, objective), root, context)
    settings = replace(settings, bare=not has_advisor, with_plan=choose)
    trained = _train(*modules, bases, used, settings, out, context)

    evaluation.enter(entrants.assemble(builds, trained.policy, trained.start, in_use))
    if not evaluation.has_winner and choose and objective.plan.applies_in(objective.lto):
        evaluation.enter({NO_MODEL: Entrant(without_model(objective.plan))})
    if not evaluation.has_winner and has_advisor:
        evaluation.enter({_HEURISTIC: Entrant(Policy.of(HEURISTIC))})
    verdict = evaluation.verdict().noting(*warnings)
    return _publish(verdict, evaluation.policies[verdict.subject.name], trained, out, context)


def _advised(base: CodeBase) -> CodeBase:
    (search := FlagSearch(base.build, base.gate)).smallest()
    build = base.build.adding(search.stock_flags)
    build.context.progress.note(f"Adding the advised flags: {search.stock_flags.text or 'none'}")
    Needs(base.gate.binaries, to_train=True).require(build.programs, build.commands.compiles)
    return CodeBase(build, base.gate, base.examiner, base.name, base.held_out)


def _train(
    corpus: Corpus,
    skipped: Skipped,
    bases: Sequence[CodeBase],
    used: Policy | None,
    settings: training.Settings,
    out: Path,
    context: Context,
) -> _Trained:
    """Nothing takes the place of the policy in `out` before the verdict."""
    file = out / "training" / POLICY_FILE
    has_two_steps = bases and training.has_two_steps(corpus.objective)
    first_out = out / "compiles" if has_two_steps else file.parent
    start = _start(used, corpus, first_out, settings, out)
    settings = replace(settings, checkpoint=checkpoint.path_for(out / POLICY_FILE))
    if has_two_steps:
        summary, corpus = training.train_two_steps(
            corpus, bases, file, first_out, out / "corpus", settings, start
        )
    elif bases:
        summary = training.train_and_refine(corpus, bases, file, settings, start)
    else:
        summary = training.train(corpus, file, settings, context, start)
    return _Trained(Policy.load(file), start or shipped(), summary, corpus, skipped)


def _start(
    used: Policy | None, corpus: Corpus, searched: Path, settings: training.Settings, out: Path
) -> Policy | None:
    """If the folder `searched` has led to the policy in use, its search goes on from its start."""
    kept = out / "training/start.safetensors"
    published, earlier = (starts.readable(folder / POLICY_FILE) for folder in (out, searched))
    is_own = used and published and published.digest == used.digest
    if is_own and earlier and earlier.provenance.get("corpus_digest") == corpus.digest:
        return Policy.load(kept) if kept.exists() else None
    if used and not settings.clone and starts.suits(used, corpus.objective):
        used.save(kept)
        return used
    kept.unlink(missing_ok=True)
    return None


def _publish(
    verdict: Verdict, policy: Policy, trained: _Trained, out: Path, context: Context
) -> Outcome:
    """Only a winner takes the place of the policy in `out`, and only together with its report."""
    file, summary = (out / POLICY_FILE).absolute(), trained.summary
    verdict = verdict.noting(*summary.warnings, *_about_the_choice(verdict, file))
    more = {
        "policy": file if verdict.passed else summary.policy,
        "training": summary,
        "skipped": dict(trained.skipped.counts),
    }
    beside = {POLICY_FILE: policy.to_bytes()} if verdict.passed else {}
    return report(verdict, policy, trained.corpus, out, context, more, beside)


def _about_the_choice(verdict: Verdict, file: Path) -> list[str]:
    if not (winner := verdict.winner):
        left = f"{file} is still that of an earlier run" if file.exists() else "none is published"
        return [f"no policy passed, so {left}"]
    new = verdict.find(NEW)
    if not new or winner.facts.policy_digest == new.facts.policy_digest:
        return []
    why = (
        verdict.failures_of(new) or [f"its {new.bytes:,} bytes are no fewer than {winner.bytes:,}"]
    )[0].splitlines()[0]
    return [f"the trained policy lost ({why}), so the policy is {_WINNERS[winner.name]}"]
