"""The commands that judge and train nothing: `evaluate`, `judge` and `advise`."""

from collections.abc import Sequence
from pathlib import Path

from mlinline.builds.build import Build, Needs
from mlinline.corpus import extract
from mlinline.flows.reporting import Outcome, report
from mlinline.gate import choice, table, view
from mlinline.gate import evaluate as evaluation
from mlinline.gate.evaluate import Examiner, Gate
from mlinline.gate.ladder import Advice, Ladder
from mlinline.gate.verdict import Marks
from mlinline.model import Policy
from mlinline.profile.folder import opened
from mlinline.report import page
from mlinline.toolchain import Context


def evaluate(
    folder: Path, file: Path | None, corpus: Path | None, gate: Gate, out: Path, context: Context
) -> Outcome:
    if file:
        Policy.load(file)  # A damaged one is refused before the build.
    with opened(folder, out, context, Needs(gate.binaries)) as build:
        return evaluate_on(build, file, corpus, gate, out)


def evaluate_on(
    build: Build,
    file: Path | None,
    corpus: Path | None,
    gate: Gate,
    out: Path,
    examiner: Examiner | None = None,
    warnings: Sequence[str] = (),
) -> Outcome:
    """Judge the policy in `file`, or else a shipped one, and report."""
    names = evaluation.chosen(build, gate.binaries)
    policy = Policy.load(file) if file else choice.shipped(build, names)
    surveyed = extract.load(corpus, build.context.toolchain) if corpus else None
    verdict = evaluation.evaluate(build, policy, gate, examiner).noting(*warnings)
    more = {"policy": file.absolute() if file else "shipped"}
    return report(verdict, policy, surveyed, out, build.context, more)


def judge(file: Path, marks: Marks, out: Path | None) -> Outcome:
    content = view.as_json(verdict := table.load(file, marks))
    return Outcome(verdict, page.write(content, out) if out else content)


def advise(folder: Path, gate: Gate, lto: str | None, context: Context) -> Advice:
    with opened(folder, None, context, Needs(gate.binaries)) as build:
        ladder = Ladder(build, gate)
        return ladder.climb_to(lto) if lto else ladder.climb()
