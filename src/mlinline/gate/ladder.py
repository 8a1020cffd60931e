"""Measures the way from a build as it is to the smallest safe one, a rung at a time."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mlinline.builds.build import Build
from mlinline.compile import Flags, launcher
from mlinline.compile.flags import for_size_in_link
from mlinline.gate import entrants, losses, steps
from mlinline.gate.candidate import IN_USE, Candidate
from mlinline.gate.steps import LLD, LTO, Step
from mlinline.gate.trial import Gate, Trial, cause
from mlinline.gate.verdict import Marks, Verdict
from mlinline.model import Policy, shipped
from mlinline.model.policy import without_model
from mlinline.support import MlinlineError

_PASSES, _POLICY, _AS_IT_IS = "extra passes", "the shipped policy", "as it is"

Way = Mapping[str, Flags]
"""A build, as the flags that each of its rungs adds."""


@dataclass(frozen=True)
class Rung:
    name: str
    bytes: int | None  # With it and the rungs kept before it. None if that is broken.
    kept: bool  # It is in the recommended flags.
    flags: str
    risk: str  # Or how it is broken.


@dataclass(frozen=True)
class Advice:
    binaries: Sequence[str]
    rungs: list[Rung]
    baseline_bytes: int
    stock_bytes: int  # The least without a policy.
    stock_flags: str
    policy_bytes: int  # The least of all.
    flags: str
    launcher: str  # What goes before the compiler too, if anything.
    apart: list[Rung]  # Each saves more on top of `flags`, and may change behaviour.
    check: str  # Of the build with `flags`: "passed" or "none".
    warnings: Sequence[str]
    failures: Sequence[str] = field(default_factory=list)  # Why the LTO asked for cannot be had.


def _sum(way: Way) -> Flags:
    return sum(way.values(), Flags())


def _without(way: Way, *names: str) -> Way:
    return {name: flags for name, flags in way.items() if name not in names}


class Ladder:
    def __init__(self, build: Build, gate: Gate) -> None:
        self._build, self._trial = build, Trial(build, gate)
        self._choices, self._outlines = steps.Choices(build), build.outlines
        self._best = self._trial.sound_baseline()
        self._way: Way = {}
        self._rungs = [Rung(_AS_IT_IS, self._best.bytes, True, "", "")]
        self._apart: list[Step] = []
        self._warnings = list(build.warnings)

    @property
    def stock_flags(self) -> Flags:
        """Those on which the recommended build stands. A policy is trained on top of them."""
        return _sum(_without(self._way, _PASSES, _POLICY))

    def climb(self) -> Advice:
        for step in (*steps.BEFORE_LTO, *LTO.values(), *steps.AFTER_LTO):
            self._offer(step)
        if self._lto(self._way):
            options = for_size_in_link(self._build.context.toolchain)
            self._offer(replace(steps.FOR_SIZE_IN_LINK, flags=options))
        stock = self._best, self._way
        self._offer_policy()
        return self._advice(*stock, apart=self._measure_apart())

    def climb_to(self, lto: str) -> Advice:
        """Only that LTO with lld, even if it saves nothing, and what goes with it."""
        step = replace(LTO[lto], needs_lld=True)
        if own := self._choices.against(step):
            failures = [f"{step.name} with lld would override the build's own {own}"]
            return self._advice(self._best, self._way, failures=failures)
        if not self._attempt(step, self._ways(step), is_wanted=True):
            return self._advice(self._best, self._way, failures=[self._rungs[-1].risk])
        for step in (steps.SECTIONS, steps.SAFE_FOLDING):
            self._offer(step)
        return self._advice(self._best, self._way)

    def _offer(self, step: Step) -> None:
        lacks_lld = step.needs_lld and not self._choices.has_lld
        if self._build.has(step.flags) and not lacks_lld:
            return
        if own := self._choices.against(step):
            self._apart.append(replace(step, risk=f"overrides the build's own {own}; {step.risk}"))
        elif step.changes_behaviour:
            self._apart.append(step)
        else:
            self._attempt(step, self._ways(step))

    def _with_lld(self, way: Way) -> Way:
        return way if self._choices.has_lld else {**way, LLD.name: LLD.flags}

    def _ways(self, step: Step) -> list[Way]:
        kinds = [each.name for each in LTO.values()]
        way = {**_without(self._way, *(kinds if step.name in kinds else ())), step.name: step.flags}
        if step.needs_lld:
            return [self._with_lld(way)]
        if step.name in kinds and not self._choices.against(LLD) and self._with_lld(way) != way:
            return [self._with_lld(way), way]
        return [way]

    def _lto(self, way: Way) -> str:
        """The value of -flto= of the link that a policy can get into, or ""."""
        return self._build.adding(_sum(way)).objectives(self._trial.names)[0].lto

    def _offer_policy(self) -> None:
        """Full LTO can lose by itself and still win with a policy, so it gets another chance."""
        route, bases = self._build.host.route, [self._way]
        try:
            self._build.host.require_route()
        except MlinlineError as error:
            self._rungs.append(Rung(_POLICY, None, False, "", str(error).splitlines()[0]))
            self._warnings = [each for each in self._warnings if each not in route.warnings]
            return
        full = replace(LTO["full"], needs_lld=True)
        lacks_it = (
            self._lto(self._way) != "full" and route.has_advisor and not self._build.host.is_wasm
        )
        is_broken = any(rung.name == full.name and not rung.bytes for rung in self._rungs)
        if lacks_it and not is_broken and not self._choices.against(full):
            bases += self._ways(full)
        policy = shipped() if self._choices.allows_plan else shipped().without_plan()
        with_plan = [base for base in bases if policy.plan.passes and self._lto(base) == "full"]
        # The plan gives a frame pointer only where that pays.
        pointers = steps.FRAME_POINTERS.name
        lighter = [_without(base, pointers) for base in with_plan if pointers in base]

        def following(base: Way, followed: Policy) -> Flags:
            build = self._build.adding(_sum(base))
            return build.host.route.following(entrants.fitted(followed, [build]))

        if with_plan:
            unaided = without_model(policy.plan)
            passes = [{**base, _PASSES: following(base, unaided)} for base in with_plan + lighter]
            risk = f"needs the {route.name}; longer links; slower loops"
            self._attempt(Step(_PASSES, Flags(), risk), passes)
        risk = f"needs the {route.name}; slower code, larger stack frames"
        ways = [{**base, _POLICY: following(base, policy)} for base in bases + lighter]
        self._attempt(Step(_POLICY, Flags(), risk), ways)

    def _attempt(self, step: Step, ways: Sequence[Way], is_wanted: bool = False) -> bool:
        """Add the rung, and stand on its best way if that wins."""
        rung, winner, way = self._judged(step, ways, is_wanted)
        self._rungs.append(rung)
        if winner:
            self._best, self._way = winner, way
        return winner is not None

    def _judged(
        self, step: Step, ways: Sequence[Way], is_wanted: bool = False
    ) -> tuple[Rung, Candidate | None, Way]:
        self._build.context.progress.note(f"Measuring: {step.name}")
        named = {str(number): way for number, way in enumerate(ways)}
        columns = [self._trial.measured(name, _sum(way))[0] for name, way in named.items()]
        so_far = replace(self._best, name=IN_USE, competes=not is_wanted)
        marks = Marks(may_grow="all" if is_wanted else "some")
        verdict = Verdict([self._trial.baseline, so_far, *columns], marks).settled(
            lambda each: (
                self._examined(each, named[each.name], step) if each.name in named else each
            )
        )
        winner = verdict.winner if verdict.winner and verdict.winner.name in named else None
        tried = (each for each in verdict.candidates if each.name in named)
        shown = winner or min(tried, key=lambda each: each.bytes or math.inf)
        way = named[shown.name]
        added = _sum({n: f for n, f in way.items() if n == step.name or n not in self._way})
        words = shlex.join(dict.fromkeys([*added.compile, *added.link]))
        if shown.error or shown.faults or shown.check == "failed":
            return Rung(step.name, None, False, words, verdict.failures_of(shown)[-1]), None, way
        return Rung(step.name, shown.bytes, bool(winner), words, step.risk), winner, way

    def _examined(self, candidate: Candidate, way: Way, step: Step) -> Candidate:
        try:
            after = self._outlines(flags := _sum(way))
        except MlinlineError as error:
            return replace(candidate, faults=[f"its sections cannot be told: {cause(error)}"])
        lost = losses.between(self._outlines(Flags()), after)
        if step.name == steps.HIDDEN.name:
            lost = lost or losses.in_inline_exports(self._outlines(_sum(self._way)), after)
        return (
            replace(candidate, faults=lost[:1]) if lost else self._trial.checked(candidate, flags)
        )

    def _measure_apart(self) -> list[Rung]:
        found = (self._judged(step, self._ways(step)[:1])[0] for step in self._apart)
        # One that the check or the linker has shown to be broken is worth a warning.
        return [replace(rung, kept=False) for rung in found if rung.kept or not rung.bytes]

    def _advice(
        self, stock: Candidate, way: Way, apart: Sequence[Rung] = (), failures: Sequence[str] = ()
    ) -> Advice:
        flags, best = _sum(self._way), replace(self._best, name=IN_USE, competes=True)
        # A rung goes by the total, so that one small program cannot hold back all the others.
        grown = [] if failures else Verdict([self._trial.baseline, best]).failures
        return Advice(
            self._trial.names,
            [replace(rung, kept=rung.name in (_AS_IT_IS, *self._way)) for rung in self._rungs],
            self._trial.baseline.bytes,
            stock.bytes,
            _sum(way).text,
            self._best.bytes,
            flags.text,
            shlex.join(launcher.command(flags.launched)) if flags.launched else "",
            list(apart),
            self._best.check,
            [*self._warnings, *(f"with these flags, {each}" for each in grown)],
            failures,
        )
