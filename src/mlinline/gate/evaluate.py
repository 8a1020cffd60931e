"""The gate: makes a build's programs again with each policy, and gives the verdict on them."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace

from mlinline.builds.build import Build, Remade
from mlinline.compile import Flags, launcher
from mlinline.gate import comparison
from mlinline.gate.candidate import NEW, NO_MODEL, Candidate, Facts, Sites
from mlinline.gate.trial import Gate, Trial, chosen
from mlinline.gate.verdict import Marks, Verdict
from mlinline.model import Plan, Policy
from mlinline.model.policy import heuristic, without_model
from mlinline.toolchain import unquoted

__all__ = ["Examiner", "Gate", "Hearing", "chosen", "evaluate"]

_FRAMES = 20

Examiner = Callable[[Trial, Candidate, Policy], Candidate]
"""Adds costly measurements of its own to a candidate that builds."""


def evaluate(build: Build, policy: Policy, gate: Gate, examiner: Examiner | None = None) -> Verdict:
    """Judge the build with one policy."""
    return Hearing(build, gate, examiner).enter({NEW: policy}).verdict()


class Hearing:
    """Policies are entered, and each leader is examined until one stands."""

    def __init__(self, build: Build, gate: Gate, examiner: Examiner | None = None) -> None:
        self._build, self._gate, self._examiner = build, gate, examiner
        self._trial, self._route = Trial(build, gate), build.host.route
        marks = Marks(gate.min_gain_percent, gate.max_stack_growth_bytes)
        self._table = Verdict([self._trial.baseline], marks)
        self._examined: set[str] = set()
        self._in_place = ""  # The candidate whose programs are in the output folder.
        self.policies: dict[str, Policy] = {}

    def enter(self, policies: Mapping[str, Policy]) -> "Hearing":
        """Of two that give equal sizes, the one entered first wins."""
        for name, policy in policies.items():
            self._build.context.progress.note(f"Replaying the build with the candidate: {name}")
            self.policies[name] = policy
            column = self._measured(name, policy)  # This may add one for no model.
            self._table = self._table.including(column)
        self._table = self._table.settled(self._examine)
        return self

    @property
    def has_winner(self) -> bool:
        return self._table.passed

    def verdict(self) -> Verdict:
        """The subject's programs are left in the output folder."""
        table = self._table.including(self._examine(self._table.subject))
        policy = self.policies[table.subject.name]
        if table.subject.programs and self._in_place != table.subject.name:
            self._build.remake(self._route.following(policy))
        warnings, lto = [*self._build.warnings, *policy.notes], self._lto
        if lto == "full" and policy.plan.lto != lto and policy.digest != heuristic().digest:
            warnings.append("the build uses full LTO, and this policy was not made for that")
        return table.noting(*warnings)

    @property
    def _lto(self) -> str:
        return self._build.plans(self._trial.names)[0].lto

    def _unaided(self, plan: Plan) -> str:
        """The name of the column that has all that comes with a model in this plan, but it."""
        if not plan.passes and self._build.added == Flags():
            return self._trial.baseline.name
        if not self._table.find(NO_MODEL):
            flags = self._route.following(without_model(plan)) if plan.passes else Flags()
            column, _ = self._trial.measured(NO_MODEL, flags)
            self._table = self._table.including(replace(column, competes=False))
        return NO_MODEL

    def _measured(self, name: str, policy: Policy) -> Candidate:
        flags, plan, host = self._route.following(policy), policy.plan, self._build.host
        self._build.require_fit(flags)
        unaided = "" if policy.digest == without_model(plan).digest else self._unaided(plan)
        past_clang = plan.needs_link and self._build.links_past_clang
        facts = Facts(
            (self._build.added + flags).text,
            plan.name,
            policy.digest,
            compiler=host.banner,
            training_compiler=None if host.trains else self._build.context.toolchain.banner,
            lld_flags=unquoted.joined(flags.lld) if past_clang else None,
            other_driver_flags=unquoted.joined(flags.for_other_driver) if past_clang else None,
            launcher=shlex.join(launcher.command(flags.launched)) if flags.launched else None,
        )
        found, after = self._trial.measured(name, flags)
        self._in_place = name if after else ""
        lto = plan.lto if plan.needs_link else ""
        found = replace(found, unaided=unaided, needs_lto=lto, facts=facts)
        return self._detailed(found, policy, after) if after else found

    def _detailed(self, found: Candidate, policy: Policy, after: Remade) -> Candidate:
        toolchain, trial = self._build.context.toolchain, self._trial
        audit = [line.split() for line in after.audit]
        matched = {int(key) for kind, key in audit if kind == "site"} & policy.sites.keys()
        rows = [comparison.compare(toolchain, name, trial.before, after) for name in trial.names]
        frames = [frame for row in rows for frame in row.grown_frames]
        frames.sort(key=lambda frame: frame.baseline_bytes - frame.policy_bytes)
        return replace(
            found,
            decisions=sum(int(count) for digest, count in audit if digest == policy.digest),
            grown_frames=frames[:_FRAMES],
            facts=replace(
                found.facts,
                sites=Sites(len(policy.sites), len(matched)) if policy.sites else None,
                sections=[section for row in rows for section in row.sections],
                functions=[function for row in rows for function in row.functions],
            ),
        )

    def _examine(self, candidate: Candidate) -> Candidate:
        if candidate.error or candidate.name in self._examined:
            return candidate
        self._examined.add(candidate.name)
        trial, policy = self._trial, self.policies[candidate.name]
        flags = self._route.following(policy)
        if wanted := self._gate.as_package:
            ways = self._route.as_packaged(policy)
            packaged = {w: self._packaged(candidate, w, ways[w]) for w in wanted if w in ways}
            candidate = replace(candidate, as_package=packaged)
        self._build.remake(flags)
        candidate, self._in_place = trial.checked(candidate, flags), candidate.name
        if self._examiner and candidate.check != "failed":
            candidate = self._examiner(trial, candidate, policy)
        return candidate

    def _packaged(self, candidate: Candidate, where: str, flags: Flags) -> Candidate:
        self._build.context.progress.note(f"Replaying the build as in {where}")
        found, after = self._trial.measured(candidate.name, flags)
        if not after:
            return found
        full = self._detailed(found, self.policies[candidate.name], after)
        found = replace(full, needs_lto=candidate.needs_lto, unaided=candidate.unaided)
        return self._trial.checked(found, flags)
