"""The gate: makes builds' programs again with each policy, and gives the verdict on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mlinline.compile.routes import IN_SLOT
from mlinline.gate.candidate import BASELINE, IN_USE, NEW, NO_MODEL, Candidate
from mlinline.gate.code_base import CodeBase, each_of
from mlinline.gate.entrants import Entrant
from mlinline.gate.joining import joined
from mlinline.gate.trial import cause
from mlinline.gate.verdict import Group, Marks, Verdict
from mlinline.model import Objective, Place, Policy
from mlinline.model.network import HEURISTIC
from mlinline.support import MlinlineError

_REHEARSAL = "rehearsal"


class Evaluation:
    """Compares policies in real links, and finds the smallest one that passes.

        evaluation = Evaluation(bases)                      # links each build without a policy
        evaluation.enter(entrants.assemble(builds, new))    # links it with each entrant
        verdict = evaluation.verdict()                      # leaves the winner's programs in --out

    Every entrant gets its sizes. The costly measurements, such as the project's check, are taken
    only of the smallest one, and then of the next until one passes.
    """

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
        self._notes: dict[str, list[str]] = {}
        self.policies: dict[str, Policy] = {}

    def enter(self, entrants: Mapping[str, Entrant]) -> "Evaluation":
        """Of two that give equal sizes, the one entered first wins."""
        for name, entrant in entrants.items():
            self.policies[name] = entrant.policy
            column = self._measured(name, entrant.policy)  # This may add one for no model.
            self._table = self._table.including(replace(column, competes=entrant.competes))
        self._table = self._table.settled(self._examine)
        return self

    def rehearse(self, start: Policy, objective: Objective) -> None:
        """Raise MlinlineError now for what would keep any policy for this objective from passing.

        The start's programs are needed later in any case, so they cost nothing here.
        """
        each_of(self._bases, CodeBase.rehearse)
        self._progress.note("Replaying the build with a policy, before training one")

        def built(policy: Policy) -> Candidate:
            return joined(each_of(self._bases, lambda base: base.measured(_REHEARSAL, policy)))

        # Training also takes a start to targets on which it now steps aside.
        if any(built(each).decisions for each in (start, replace(start, architectures=()))):
            return
        # The start may be to blame. One that repeats the heuristic cannot be.
        if not (found := built(Policy.of(HEURISTIC, objective))).decisions:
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
        if table.subject.unaided == NO_MODEL:  # Each entrant may have a plan of its own.
            table = table.including(self._without_model(policy))
        if table.subject.programs:
            each_of(self._bases, lambda base: base.leave(name, policy))
        if table.subject.decisions == 0 and (seen := ", ".join(policy.architectures)):
            table = table.noting(
                f"this policy steps aside on other architectures than {seen}. "
                "For any other, train one with `mlinline run`"
            )
        warnings = [each for base in self._bases for each in base.warnings(policy)]
        return table.noting(*warnings, *self._notes.get(name, ()), *policy.notes)

    def _unaided(self, policy: Policy) -> str:
        """The column for this policy's passes and options, with the heuristic deciding."""
        if not any(base.adds_more_than_a_model(policy) for base in self._bases):
            return BASELINE
        if not self._table.find(NO_MODEL):
            self._table = self._table.including(self._without_model(policy))
        return NO_MODEL

    def _without_model(self, policy: Policy) -> Candidate:
        column = joined(each_of(self._bases, lambda base: base.without_model(policy)))
        return replace(column, competes=False)

    def _measured(self, name: str, policy: Policy) -> Candidate:
        self._progress.note(f"Replaying the build with the candidate: {name}")
        try:
            parts = each_of(self._bases, lambda base: base.measured(name, policy))
        except MlinlineError as error:
            if name == NEW:
                raise
            return Candidate(name, error=cause(error))  # It was made for another kind of build.
        self._parts[name] = parts
        return replace(joined(parts), unaided=self._unaided(policy) if policy.has_model else "")

    def _examine(self, candidate: Candidate) -> Candidate:
        if candidate.error or candidate.name in self._examined:
            return candidate
        self._examined.add(candidate.name)
        parts, policy = self._parts[candidate.name], self.policies[candidate.name]
        found = joined(each_of(self._bases, lambda base: base.examined(parts[base.name], policy)))
        packaged = {w: replace(c, unaided=candidate.unaided) for w, c in found.as_package.items()}
        found = replace(
            found, competes=candidate.competes, unaided=candidate.unaided, as_package=packaged
        )
        return self._without_failing_slot(found) if candidate.competes else found

    def _without_failing_slot(self, candidate: Candidate) -> Candidate:
        """A bare network that fails by itself is left out, so that the others can be published."""
        name, policy = candidate.name, self.policies[candidate.name]
        others = {way: each for way, each in candidate.as_package.items() if way != IN_SLOT}
        failures = self._table.failures_of(candidate)
        if (
            not failures
            or self._table.failures_of(replace(candidate, as_package=others))
            or policy.network_for().is_bare
        ):
            return candidate
        self._notes[name] = [f"the policy has no model for LLVM's own slot, since {failures[0]}"]
        self.policies[name] = policy.without(Place.SLOT)
        self._examined.remove(name)
        return self._examine(self._measured(name, self.policies[name]))
