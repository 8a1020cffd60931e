"""One build's part in a verdict: its programs, as each policy makes them."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol, TypeVar

from mlinline.builds.build import Build, Needs, Remade
from mlinline.compile import Flags, launcher
from mlinline.gate import comparison, losses, printed
from mlinline.gate.candidate import NO_MODEL, Candidate, Facts, Sites
from mlinline.gate.trial import Gate, Trial, cause
from mlinline.model import Objective, Policy
from mlinline.model.policy import without_model
from mlinline.support import MlinlineError, process

_FRAMES, _LOSSES = 20, 5  # The most that a verdict lists.


class Examiner(Protocol):
    """Takes costly measurements of its own."""

    def __call__(self, trial: Trial, candidate: Candidate, policy: Policy) -> Candidate:
        """Add them to a candidate that builds."""

    def rehearse(self, trial: Trial) -> None:
        """Raises MlinlineError if it could measure no candidate."""


class CodeBase:
    def __init__(
        self,
        build: Build,
        gate: Gate,
        examiner: Examiner | None = None,
        name: str = "",
        held_out: bool = False,
    ) -> None:
        """It needs a name only beside others. One that is held out is only judged."""
        self.build, self.gate, self.examiner = build, gate, examiner
        self.name, self.held_out = name, held_out
        self._route = build.host.route
        self._trial: Trial | None = None
        self._in_place = ""  # The candidate whose programs are in the output folder.

    @cached_property
    def programs(self) -> list[str]:
        """Those to measure. A build that links none can still give a corpus."""
        build, wanted = self.build, self.gate.binaries
        return Needs(wanted).require(build.programs) if build.programs or wanted else []

    @cached_property
    def objectives(self) -> list[Objective]:
        return self.build.objectives(self.programs)

    @cached_property
    def _lto(self) -> str:
        """The value of -flto= of the link that a policy can get into, or ""."""
        return self.objectives[0].lto

    @property
    def trial(self) -> Trial:
        # Not a cached_property: in Python 3.11 that lets only one build at a time make its own.
        self._trial = self._trial or Trial(self.build, self.gate)
        return self._trial

    def _applies_plan(self, policy: Policy) -> bool:
        return policy.plan.applies_in(self._lto)

    def adds_more_than_a_model(self, policy: Policy) -> bool:
        return self._applies_plan(policy) or self.build.added != Flags()

    def without_model(self, policy: Policy) -> Candidate:
        flags = Flags()
        if self._applies_plan(policy):
            flags = self._route.following(without_model(policy.plan))
        self._in_place = ""
        return self.trial.measured(NO_MODEL, flags)[0]

    def measured(self, name: str, policy: Policy) -> Candidate:
        """Raises MlinlineError if the policy cannot get into this build."""
        build, trial = self.build, self.trial
        flags, host = self._route.following(policy), build.host
        objective = policy.objective_in(self._lto if policy.places_in(self._lto) else None)
        facts = Facts(
            flags=(build.added + flags).text,
            **printed.of(build.added + flags, build)._asdict(),
            stage=objective.name,
            policy_digest=policy.digest,
            compiler=host.banner,
            training_compiler=None if host.trains else self.build.context.toolchain.banner,
            launcher=shlex.join(launcher.command(flags.launched)) if flags.launched else None,
        )
        found, after = trial.measured(name, flags)
        self._in_place = name if after else ""
        found = replace(found, needs_lto=objective.lto, facts=facts)
        return self._detailed(found, policy, after) if after else found

    def _detailed(self, found: Candidate, policy: Policy, after: Remade) -> Candidate:
        toolchain, trial = self.build.context.toolchain, self.trial
        audit = [line.split() for line in after.audit]
        matched = {int(key) for kind, key in audit if kind == "site"} & policy.sites.keys()
        rows = [comparison.compare(toolchain, name, trial.before, after) for name in trial.names]
        return replace(
            found,
            decisions=sum(int(count) for digest, count in audit if digest != "site"),
            facts=replace(
                found.facts,
                sites=Sites(len(policy.sites), len(matched)) if policy.sites else None,
                sections=[section for row in rows for section in row.sections],
                functions=[function for row in rows for function in row.functions],
            ),
        )

    def examined(self, candidate: Candidate, policy: Policy) -> Candidate:
        """With the measurements that are too costly to take of every candidate."""
        flags = self._route.following(policy)
        if wanted := self.gate.as_package:
            ways = self._route.as_packaged(policy)
            packaged = {
                w: self._packaged(candidate, policy, w, ways[w]) for w in wanted if w in ways
            }
            candidate = replace(candidate, as_package=packaged)
        candidate, self._in_place = self._inspected(candidate, flags), candidate.name
        if self.examiner and candidate.check != "failed":
            candidate = self.examiner(self.trial, candidate, policy)
        return candidate

    def _packaged(
        self, candidate: Candidate, policy: Policy, where: str, flags: Flags
    ) -> Candidate:
        self.build.context.progress.note(f"Replaying the build as in {where}")
        found, after = self.trial.measured(candidate.name, flags)
        if not after:
            return found
        found = replace(self._detailed(found, policy, after), needs_lto=candidate.needs_lto)
        return self._inspected(found, flags)

    def _inspected(self, candidate: Candidate, flags: Flags) -> Candidate:
        """With its stack frames, what it has lost, and its check."""
        build, trial, after = self.build, self.trial, self.build.remake(flags)
        try:
            lost = losses.between(
                build.original.outlines(Flags()), build.outlines(flags), by_inlining=True
            )
            frames = [
                frame
                for name in trial.names
                for frame in comparison.grown_frames(build, flags, name, trial.before, after)
            ]
        except MlinlineError as error:
            lost, frames = [f"its sections cannot be told: {cause(error)}"], []
        frames.sort(key=lambda frame: frame.baseline_bytes - frame.policy_bytes)
        faults = [*candidate.faults, *lost[:_LOSSES]]
        return trial.checked(
            replace(candidate, grown_frames=frames[:_FRAMES], faults=faults), flags
        )

    def rehearse(self) -> None:
        """Raises MlinlineError if its check or its examiner could judge no policy."""
        self._in_place = ""
        self.trial.sound_baseline()
        if self.examiner:
            self.examiner.rehearse(self.trial)

    def leave(self, name: str, policy: Policy) -> None:
        """Put this candidate's programs into the output folder."""
        if self._in_place != name:
            self.build.remake(self._route.following(policy))
            self._in_place = name

    def warnings(self, policy: Policy) -> list[str]:
        found = list(self.build.warnings)
        if self._lto == "full" and "full" not in policy.ltos and policy.has_model:
            found.append("the build uses full LTO, and this policy was not made for that")
        return [f"{self.name}: {each}" if self.name else each for each in found]


_T = TypeVar("_T")
_Item = TypeVar("_Item")


def by_name(items: Mapping[str, _Item], work: Callable[[_Item], _T], jobs: int) -> dict[str, _T]:
    """Side by side. An error starts with the name of its item."""

    def named(name: str) -> tuple[str, _T]:
        try:
            return name, work(items[name])
        except MlinlineError as error:
            error.args = (f"{name}: {error}",) if name else error.args
            raise

    is_alone = jobs == 1 or len(items) == 1
    return dict(map(named, items) if is_alone else process.in_parallel(named, list(items), jobs))


def each_of(bases: Sequence[CodeBase], work: Callable[[CodeBase], _T]) -> dict[str, _T]:
    """Side by side, unless one of them takes times."""
    jobs = 1 if any(each.examiner for each in bases) else bases[0].build.context.jobs
    return by_name({each.name: each for each in bases}, work, jobs)
