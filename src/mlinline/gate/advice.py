"""Finds the smallest safe flags for a build, by measuring one step after another."""

import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mlinline.builds.build import Build
from mlinline.compile import Flags, launcher
from mlinline.compile.flags import for_size_in_link
from mlinline.corpus import command
from mlinline.gate import entrants, losses, printed, steps
from mlinline.gate.candidate import IN_USE, Candidate
from mlinline.gate.steps import LLD, LTO, Step
from mlinline.gate.trial import Gate, Trial, cause
from mlinline.gate.verdict import Marks, Verdict
from mlinline.model import Policy, shipped
from mlinline.model.policy import without_model
from mlinline.support import MlinlineError

_PASSES, _POLICY, _AS_IT_IS = "extra passes", "the shipped policy", "as it is"

Selection = Mapping[str, Flags]
"""A build, as the flags that each chosen step adds, by the step's name."""


@dataclass(frozen=True)
class Measurement:
    name: str  # Of a step.
    bytes: int | None  # With it and the steps kept before it. None if that is broken.
    kept: bool  # It is in the recommended flags.
    flags: str
    risk: str  # Or how it is broken.


@dataclass(frozen=True)
class Advice:
    """Its fields are the keys of `advise --json`."""

    binaries: Sequence[str]
    rungs: list[Measurement]
    baseline_bytes: int
    stock_bytes: int  # The least without a policy.
    stock_flags: str
    policy_bytes: int  # The least of all.
    flags: str  # One line for compiles and links. The next four are as in `printed.Printed`.
    compile_flags: str
    link_flags: str
    lld_flags: str | None
    other_driver_flags: str | None
    launcher: str  # What goes before the compiler too, if anything.
    apart: list[Measurement]  # Each saves more on top of `flags`, and may change behaviour.
    check: str  # Of the build with `flags`: "passed" or "none".
    warnings: Sequence[str]
    failures: Sequence[str] = field(default_factory=list)  # Why the LTO asked for cannot be had.


Listener = Callable[[Measurement], None]


def _sum(selection: Selection) -> Flags:
    return sum(selection.values(), Flags())


def _without(selection: Selection, *names: str) -> Selection:
    return {name: flags for name, flags in selection.items() if name not in names}


class FlagSearch:
    """Tries each step on top of those kept so far, and keeps it if it is safe and saves bytes.

        search = FlagSearch(build, gate, print)    # proves the baseline, and runs its check
        advice = search.smallest()                 # or search.for_lto("thin"); only one of them

    The listener hears of each measurement at once. A later step can still replace a kept one, so
    only the Advice says what is kept in the end. A step that changes the compiles costs a whole
    build, and under LTO so nearly does a link. The order of the steps spends few of either.
    """

    def __init__(self, build: Build, gate: Gate, listener: Listener = lambda _: None) -> None:
        self._build, self._trial, self._listener = build, Trial(build, gate), listener
        self._choices = steps.Choices(build)
        self._best = self._trial.sound_baseline()
        self._selection: Selection = {}
        self._measurements: list[Measurement] = []
        self._apart: list[Step] = []
        self._warnings = list(build.warnings)
        self._report(Measurement(_AS_IT_IS, self._best.bytes, True, "", ""))

    @property
    def stock_flags(self) -> Flags:
        """Those on which the recommended build stands. A policy is trained on top of them."""
        return _sum(_without(self._selection, _PASSES, _POLICY))

    def smallest(self) -> Advice:
        for step in steps.BEFORE_LTO:
            self._offer(step)
        # A link is cheap until it has LTO. One that gains nothing yet is tried again after that.
        postponed = [step for step in steps.IN_LINK if not self._offer(step, may_postpone=True)]
        self._offer_lto()
        if steps.SECTIONS.name in self._selection:
            postponed = [step for step in postponed if step is not steps.COLLECTION]
        for step in (*postponed, *steps.AFTER_LTO):
            self._offer(step)
        if self._lto(self._selection):
            options = for_size_in_link(self._build.context.toolchain)
            self._offer(replace(steps.FOR_SIZE_IN_LINK, flags=options))
        stock = self._best, self._selection
        self._offer_policy()
        return self._advice(*stock, apart=self._measure_apart())

    def for_lto(self, lto: str) -> Advice:
        """Only that LTO with lld, even if it saves nothing, and what goes with it."""
        step, failures = replace(LTO[lto], needs_lld=True), []
        if own := self._choices.against(step):
            failures = [f"{step.name} with lld would override the build's own {own}"]
        elif self._attempt(step, self._with(step), is_wanted=True):
            self._offer(steps.SECTIONS)
            self._offer(steps.SAFE_FOLDING)
        else:
            failures = [self._measurements[-1].risk]
        return self._advice(self._best, self._selection, failures=failures)

    def _offer_lto(self) -> None:
        """Full LTO is nearly always the smallest, so the others are tried only if it is not."""
        has_full = self._offer(LTO["full"]) or self._lto(self._selection) == "full"
        # lld gives a section to each function that it compiles.
        has_sections = self._build.has(Flags(steps.SECTIONS.flags.compile))
        if not has_sections and not self._is_all_in_link(self._selection):
            self._offer(steps.SECTIONS)
        if not has_full:
            self._offer(LTO["thin"])

    def _offer(self, step: Step, may_postpone: bool = False) -> bool:
        """Return whether the step has been kept just now."""
        lacks_lld = step.needs_lld and not self._choices.has_lld
        has_it = self._build.has(step.flags) and not lacks_lld
        if has_it or not self._choices.can_apply(step):
            return False
        if own := self._choices.against(step):
            step = replace(step, risk=f"overrides the build's own {own}; {step.risk}")
        if not own and not step.changes_behaviour:
            return self._attempt(step, self._with(step), may_postpone=may_postpone)
        if not may_postpone:
            self._apart.append(step)
        return False

    def _with(self, step: Step) -> list[Selection]:
        """The ways to add the step to those kept so far."""
        plain = {**_without(self._selection, *step.replaces), step.name: step.flags}
        with_lld = plain if self._choices.has_lld else {**plain, LLD.name: LLD.flags}
        if step.needs_lld:
            return [with_lld]
        if step in LTO.values() and with_lld != plain and not self._choices.against(LLD):
            return [with_lld, plain]
        return [plain]

    def _lto(self, selection: Selection) -> str:
        """The value of -flto= of the link that a policy can get into, or ""."""
        return self._build.adding(_sum(selection)).objectives(self._trial.names)[0].lto

    def _is_all_in_link(self, selection: Selection) -> bool:
        """Whether lld's full LTO makes the code of every source file."""
        compiles = self._build.adding(_sum(selection)).commands.compiles
        return self._lto(selection) == "full" and {*map(command.lto_of, compiles)} == {"full"}

    def _offer_policy(self) -> None:
        route = self._build.host.route
        try:
            self._build.host.require_route()
        except MlinlineError as error:
            self._report(Measurement(_POLICY, None, False, "", str(error).splitlines()[0]))
            self._warnings = [each for each in self._warnings if each not in route.warnings]
            return
        policy = shipped() if self._choices.allows_plan else shipped().without_plan()
        bases = self._bases_for_policy()
        planned = [base for base in bases if self._choices.allows_plan and self._takes_plan(base)]
        # Full LTO's plan gives a frame pointer only to the functions where that pays.
        lighter = [
            _without(base, steps.FRAME_POINTERS.name) if self._lto(base) == "full" else base
            for base in planned
        ]
        bases = [base for base in bases if base not in planned] + lighter
        if lighter:
            unaided = without_model(policy.plan)
            passes = [{**base, _PASSES: self._following(base, unaided)} for base in lighter]
            risk = f"needs the {route.name}; longer links; slower loops"
            self._attempt(Step(_PASSES, Flags(), risk), passes)
        risk = f"needs the {route.name}; slower code, larger stack frames"
        with_policy = [{**base, _POLICY: self._following(base, policy)} for base in bases]
        self._attempt(Step(_POLICY, Flags(), risk), with_policy)

    def _bases_for_policy(self) -> list[Selection]:
        """Full LTO can lose by itself and still win with a policy, so it gets another chance."""
        host, full = self._build.host, replace(LTO["full"], needs_lld=True)
        lacks_it = self._lto(self._selection) != "full"
        is_possible = host.route.has_advisor and not host.is_wasm and self._choices.can_apply(full)
        is_broken = any(each.name == full.name and not each.bytes for each in self._measurements)
        if lacks_it and is_possible and not is_broken and not self._choices.against(full):
            return [self._selection, *self._with(full)]
        return [self._selection]

    def _takes_plan(self, base: Selection) -> bool:
        return self._build.adding(_sum(base)).takes_plan(self._trial.names)

    def _following(self, base: Selection, policy: Policy) -> Flags:
        build = self._build.adding(_sum(base))
        return build.host.route.following(entrants.fitted(policy, [build]))

    def _report(self, measurement: Measurement) -> None:
        self._measurements.append(measurement)
        self._listener(measurement)

    def _attempt(
        self,
        step: Step,
        selections: Sequence[Selection],
        is_wanted: bool = False,
        may_postpone: bool = False,
    ) -> bool:
        """Measure the step in each selection, and keep the best one if it wins."""
        measurement, winner, selection = self._judged(step, selections, is_wanted)
        if winner or not may_postpone:
            self._report(measurement)
        if winner:
            self._best, self._selection = winner, selection
        return winner is not None

    def _judged(
        self, step: Step, selections: Sequence[Selection], is_wanted: bool = False
    ) -> tuple[Measurement, Candidate | None, Selection]:
        self._build.context.progress.note(f"Measuring: {step.name}")
        named = {str(number): each for number, each in enumerate(selections)}
        columns = [self._trial.measured(name, _sum(each))[0] for name, each in named.items()]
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
        selection = named[shown.name]
        added = _sum(_without(selection, *(self._selection.keys() - {step.name})))
        words = shlex.join(dict.fromkeys([*added.compile, *added.link]))
        size, risk = shown.bytes or None, step.risk
        if shown.error or shown.faults or shown.check == "failed":
            size, risk = None, verdict.failures_of(shown)[-1]
        return Measurement(step.name, size, bool(winner), words, risk), winner, selection

    def _examined(self, candidate: Candidate, selection: Selection, step: Step) -> Candidate:
        outlines, flags = self._build.outlines, _sum(selection)
        try:
            after = outlines(flags)
        except MlinlineError as error:
            return replace(candidate, faults=[f"its sections cannot be told: {cause(error)}"])
        lost = losses.between(outlines(Flags()), after)
        if step.name == steps.HIDDEN.name:
            lost = lost or losses.in_inline_exports(outlines(_sum(self._selection)), after)
        if lost:
            return replace(candidate, faults=lost[:1])
        return self._trial.checked(candidate, flags)

    def _measure_apart(self) -> list[Measurement]:
        found = (self._judged(step, self._with(step)[:1])[0] for step in self._apart)
        # One that the check or the linker has shown to be broken is worth a warning.
        return [replace(each, kept=False) for each in found if each.kept or not each.bytes]

    def _advice(
        self,
        stock: Candidate,
        stock_selection: Selection,
        apart: Sequence[Measurement] = (),
        failures: Sequence[str] = (),
    ) -> Advice:
        flags, best = _sum(self._selection), replace(self._best, name=IN_USE, competes=True)
        # A step goes by the total, so that one small program cannot hold back all the others.
        grown = [] if failures else Verdict([self._trial.baseline, best]).failures
        kept = {_AS_IT_IS, *self._selection}
        return Advice(
            binaries=self._trial.names,
            rungs=[replace(each, kept=each.name in kept) for each in self._measurements],
            baseline_bytes=self._trial.baseline.bytes,
            stock_bytes=stock.bytes,
            stock_flags=_sum(stock_selection).text,
            policy_bytes=self._best.bytes,
            flags=flags.text,
            **printed.of(flags, self._build)._asdict(),
            launcher=shlex.join(launcher.command(flags.launched)) if flags.launched else "",
            apart=list(apart),
            check=self._best.check,
            warnings=[*self._warnings, *(f"with these flags, {each}" for each in grown)],
            failures=failures,
        )
