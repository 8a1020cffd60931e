"""The gate: makes builds' programs again with each policy, and gives the verdict on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from mlinline.builds.build import Build
from mlinline.gate.candidate import BASELINE, IN_USE, NEW, NO_MODEL, Candidate
from mlinline.gate.code_base import CodeBase, Examiner
from mlinline.gate.joining import joined
from mlinline.gate.trial import Gate, cause, chosen
from mlinline.gate.verdict import Group, Marks, Verdict
from mlinline.model import Plan, Policy
from mlinline.model.policy import heuristic, planned, without_model
from mlinline.support import MlinlineError, process

__all__ = ["CodeBase", "Examiner", "Gate", "Hearing", "by_name", "chosen", "each_of", "evaluate"]

_T = TypeVar("_T")
_REHEARSAL = "rehearsal"


def evaluate(build: Build, policy: Policy, gate: Gate, examiner: Examiner | None = None) -> Verdict:
    """Judge the build with one policy."""
    return Hearing([CodeBase(build, gate, examiner)]).enter({NEW: policy}).verdict()


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_N = TypeVar("_N", bound=_Named)


def by_name(items: Sequence[_N], work: Callable[[_N], _T], jobs: int) -> dict[str, _T]:
    """Side by side. An error starts with the name of its item."""

    def named(item: _N) -> tuple[str, _T]:
        try:
            return item.name, work(item)
        except MlinlineError as error:
            error.args = (f"{item.name}: {error}",) if item.name else error.args
            raise

    is_alone = jobs == 1 or not items[1:]
    return dict(map(named, items) if is_alone else process.in_parallel(named, items, jobs))


def each_of(bases: Sequence[CodeBase], work: Callable[[CodeBase], _T]) -> dict[str, _T]:
    """Side by side, unless one of them takes times."""
    takes_times = any(each.examiner for each in bases)
    return by_name(bases, work, 1 if takes_times else bases[0].build.context.jobs)


class Hearing:
    """Policies are entered, and each leader is examined until one stands."""

    def __init__(self, bases: Sequence[CodeBase]) -> None:
        """The first one's gate has the marks."""
        self._bases, gate = bases, bases[0].gate
        self._progress = bases[0].build.context.progress
        marks = Marks(
            gate.min_gain_percent,
            gate.max_stack_growth_bytes,
            max_growth_percent=gate.max_growth_percent,
        )
        baseline = joined(each_of(bases, lambda base: base.trial.baseline))
        groups = [
            Group(each.name, [f"{each.name}/{name}" for name in each.programs], each.held_out)
            for each in bases
            if each.name
        ]
        self._table = Verdict([baseline], marks, code_bases=groups)
        self._parts: dict[str, dict[str, Candidate]] = {}
        self._examined: set[str] = set()
        self.policies: dict[str, Policy] = {}

    def enter(self, policies: Mapping[str, Policy], competing: bool = True) -> "Hearing":
        """Of two that give equal sizes, the one entered first wins."""
        for name, policy in policies.items():
            column = self._measured(name, policy)  # This may add one for no model.
            self.policies[name] = policy
            self._table = self._table.including(replace(column, competes=competing))
        self._table = self._table.settled(self._examine)
        return self

    def rehearse(self, start: Policy) -> None:
        """Raise MlinlineError now for what would keep any policy in this plan from passing.

        The start's programs are needed later in any case, so they cost nothing here.
        """
        each_of(self._bases, CodeBase.rehearse)
        self._progress.note("Replaying the build with a policy, before training one")

        def built(policy: Policy) -> Candidate:
            return joined(each_of(self._bases, lambda base: base.measured(_REHEARSAL, policy)))

        # Training also takes a start to targets on which it now steps aside.
        if any(built(each).decisions for each in (start, replace(start, provenance={}))):
            return
        # The start may be to blame. One that repeats the heuristic cannot be.
        if not (found := built(planned(heuristic(), start.plan))).decisions:
            why = self._table.failures_of(replace(found, programs={}))[0]
            raise MlinlineError(
                f"no policy could pass, so none is trained. With one that repeats Clang's own "
                f"decisions, {why}"
            )

    def refuse(self, name: str, error: MlinlineError) -> None:
        """Enter a policy that cannot even be read."""
        self._table = self._table.including(Candidate(name, error=cause(error), competes=False))

    @property
    def has_winner(self) -> bool:
        return self._table.passed

    def verdict(self) -> Verdict:
        """The subject's programs are left in the output folder."""
        table = self._table.including(self._examine(self._table.subject))
        if (used := table.find(IN_USE)) and table.passed and not table.replaces:
            table = table.including(self._examine(used))  # It keeps its place only if it passes.
        policy = self.policies[name := table.subject.name]
        if table.subject.programs:
            each_of(self._bases, lambda base: base.leave(name, policy))
        if table.subject.decisions == 0 and (seen := ", ".join(policy.architectures)):
            table = table.noting(
                f"this policy steps aside on other architectures than {seen}. "
                "For any other, train one with `mlinline run`"
            )
        return table.noting(
            *(w for base in self._bases for w in base.warnings(policy)), *policy.notes
        )

    def _unaided(self, plan: Plan) -> str:
        """The name of the column that has all that comes with a model in this plan, but it."""
        if not any(base.adds_more_than_a_model(plan) for base in self._bases):
            return BASELINE
        if not self._table.find(NO_MODEL):
            column = joined(each_of(self._bases, lambda base: base.without_model(plan)))
            self._table = self._table.including(replace(column, competes=False))
        return NO_MODEL

    def _measured(self, name: str, policy: Policy) -> Candidate:
        self._progress.note(f"Replaying the build with the candidate: {name}")
        try:
            parts = each_of(self._bases, lambda base: base.measured(name, policy))
        except MlinlineError as error:
            if name == NEW:
                raise
            return Candidate(name, error=cause(error))  # It was made for another kind of build.
        self._parts[name] = parts
        has_model = policy.digest != without_model(policy.plan).digest
        return replace(joined(parts), unaided=self._unaided(policy.plan) if has_model else "")

    def _examine(self, candidate: Candidate) -> Candidate:
        if candidate.error or candidate.name in self._examined:
            return candidate
        self._examined.add(candidate.name)
        parts, policy = self._parts[candidate.name], self.policies[candidate.name]
        found = joined(each_of(self._bases, lambda base: base.examined(parts[base.name], policy)))
        packaged = {w: replace(c, unaided=candidate.unaided) for w, c in found.as_package.items()}
        return replace(
            found, competes=candidate.competes, unaided=candidate.unaided, as_package=packaged
        )
