"""The commands that judge and train nothing: `evaluate`, `recheck`, `judge` and `advise`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlinline.builds.build import Needs
from mlinline.corpus import extract
from mlinline.flows import code_bases, starts
from mlinline.flows.code_bases import Entry
from mlinline.flows.reporting import Outcome, report
from mlinline.gate import entrants, table, view
from mlinline.gate.advice import Advice, FlagSearch, Listener
from mlinline.gate.candidate import IN_USE, NEW, SHIPPED, START
from mlinline.gate.code_base import CodeBase
from mlinline.gate.evaluate import Evaluation
from mlinline.gate.trial import Gate
from mlinline.gate.verdict import Marks, Verdict
from mlinline.model import Policy, shipped
from mlinline.profile.folder import opened
from mlinline.report import page
from mlinline.support import MlinlineError
from mlinline.toolchain import Context

_OTHER_WINNER = "start.safetensors"  # Holds the winner, if that is not the file that was judged.
_LOST_TO = {START: "the one that it started from", SHIPPED: "the shipped one"}


@dataclass(frozen=True)
class Contest:
    """The files of the policies to judge."""

    new: Path | None = None  # Default: the shipped one.
    start: Path | None = None  # It competes, and then so does the shipped one.
    in_use: Path | None = None  # The winner is compared with it.

    def require_sound(self) -> None:
        """So that a damaged one is refused before the build. The one in use just loses."""
        for file in self.new, self.start, self.in_use:
            if file and not (file is self.in_use and file.is_file()):
                Policy.load(file)


def evaluate(
    given: Sequence[Entry], contest: Contest, corpus: Path | None, out: Path, context: Context
) -> Outcome:
    contest.require_sound()
    with code_bases.opened(given, out, context) as bases:
        return evaluate_on(bases, contest, corpus, out)


def evaluate_on(
    bases: Sequence[CodeBase],
    contest: Contest,
    corpus: Path | None,
    out: Path,
    warnings: Sequence[str] = (),
) -> Outcome:
    builds, context = [each.build for each in bases], bases[0].build.context
    new = Policy.load(contest.new) if contest.new else entrants.fitted(shipped(), builds)
    start = Policy.load(contest.start) if contest.start else None
    surveyed = extract.load(corpus, context.toolchain) if corpus else None
    evaluation, in_use = Evaluation(bases), []
    try:
        in_use = [Policy.load(contest.in_use)] if contest.in_use else []
    except MlinlineError as error:
        evaluation.refuse(IN_USE, error)
    evaluation.enter(entrants.assemble(builds, new, start, in_use, in_use_competes=False))
    verdict = evaluation.verdict().noting(*warnings)
    file, beside, subject = contest.new, {}, evaluation.policies[verdict.subject.name]
    if subject is not new:
        file, beside = out / _OTHER_WINNER, {_OTHER_WINNER: subject.to_bytes()}
    if verdict.subject.name != NEW:
        verdict = verdict.noting(f"the policy lost to {_LOST_TO[verdict.subject.name]}")
    more = {"policy": file.absolute() if file else "shipped"}
    return report(verdict, subject, surveyed, out, context, more, beside)


def recheck(
    given: Sequence[Entry], file: Path | None, context: Context
) -> tuple[Verdict, list[str]]:
    """Measure the policy in `file`, or else the builds' own, against the shipped one.

    Returns the verdict, and each reason to train the policy again.
    """
    policy = Policy.load(file) if file else None
    with code_bases.opened(given, None, context) as bases:
        if not (policy := policy or starts.of_builds(bases)):
            raise MlinlineError(
                "the build was not recorded with one policy that is still to be had. "
                "Give its file with --policy."
            )
        rivals = entrants.assemble([each.build for each in bases], in_use=[policy])
        verdict = Evaluation(bases).enter(rivals).verdict()
    used = verdict.find(IN_USE)
    assert used
    failures = verdict.failures_of(used)
    if not failures and verdict.winner is not used:
        failures = ["the shipped policy now gives a smaller program"]
    return verdict, failures


def judge(file: Path, marks: Marks, out: Path | None) -> Outcome:
    content = view.as_json(verdict := table.load(file, marks))
    return Outcome(verdict, page.write(content, out) if out else content)


def advise(
    folder: Path, gate: Gate, lto: str | None, context: Context, listener: Listener
) -> Advice:
    with opened(folder, None, context, Needs(gate.binaries)) as build:
        search = FlagSearch(build, gate, listener)
        return search.for_lto(lto) if lto else search.smallest()
