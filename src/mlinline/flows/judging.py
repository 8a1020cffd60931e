"""The commands that judge and train nothing: `evaluate`, `recheck`, `judge` and `advise`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlinline.builds.build import Needs
from mlinline.corpus import extract
from mlinline.flows import code_bases, starts
from mlinline.flows.code_bases import Entry
from mlinline.flows.reporting import Outcome, report
from mlinline.gate import choice, table, view
from mlinline.gate.candidate import IN_USE, NEW, SHIPPED, START
from mlinline.gate.evaluate import CodeBase, Gate, Hearing
from mlinline.gate.ladder import Advice, Ladder
from mlinline.gate.verdict import Marks, Verdict
from mlinline.model import Policy
from mlinline.model.policy import planned
from mlinline.profile.folder import opened
from mlinline.report import page
from mlinline.support import MlinlineError
from mlinline.toolchain import Context

_WINNING_START = "start.safetensors"


@dataclass(frozen=True)
class Contest:
    """The files of the policies to judge."""

    new: Path | None = None  # Default: a shipped one.
    start: Path | None = None  # It competes, in the new one's plan.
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
    context = bases[0].build.context
    policy = Policy.load(contest.new) if contest.new else choice.shipped(bases)
    surveyed = extract.load(corpus, context.toolchain) if corpus else None
    rivals, hearing, beside = {NEW: policy}, Hearing(bases), {}
    if contest.start and (first := starts.as_rival(Policy.load(contest.start), policy)):
        rivals[START] = first
    hearing.enter(rivals)
    if contest.in_use:
        try:
            used = Policy.load(contest.in_use)
        except MlinlineError as error:
            hearing.refuse(IN_USE, error)
        else:
            hearing.enter({IN_USE: used}, competing=False)
    verdict, file = hearing.verdict().noting(*warnings), contest.new
    if verdict.subject.name == START:
        file, beside = out / _WINNING_START, {_WINNING_START: rivals[START].to_bytes()}
        verdict = verdict.noting("the policy lost to the one that it started from")
    more = {"policy": file.absolute() if file else "shipped"}
    return report(verdict, rivals[verdict.subject.name], surveyed, out, context, more, beside)


def recheck(given: Sequence[Entry], file: Path | None, context: Context) -> Verdict:
    """The policy in `file`, or else the builds' own, against no model and a shipped one."""
    policy = Policy.load(file) if file else None
    with code_bases.opened(given, None, context) as bases:
        if not (policy := policy or starts.of_builds(bases)):
            raise MlinlineError(
                "the build was not recorded with one policy that is still to be had. "
                "Give its file with --policy."
            )
        shipped = choice.shipped(bases)
        if policy.plan.lto == "full" == shipped.plan.lto:
            shipped = planned(shipped, policy.plan)
        return Hearing(bases).enter({IN_USE: policy, SHIPPED: shipped}).verdict()


def judge(file: Path, marks: Marks, out: Path | None) -> Outcome:
    content = view.as_json(verdict := table.load(file, marks))
    return Outcome(verdict, page.write(content, out) if out else content)


def advise(folder: Path, gate: Gate, lto: str | None, context: Context) -> Advice:
    with opened(folder, None, context, Needs(gate.binaries)) as build:
        ladder = Ladder(build, gate)
        return ladder.climb_to(lto) if lto else ladder.climb()
