"""Improves a trained policy by trying variants of it in real links.

Training goes by an estimate, and knows nothing of the plan. So afterwards:

1. Its best rounds are linked, and the smallest is kept.
2. Each of LLVM's options in `model/options.py` is turned on or off.
3. Under full LTO, each function gets the passes with which it is smallest.
4. Functions whose frames exceed --max-stack-growth are left to the heuristic.
"""

import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

from mlinline.builds.build import Build
from mlinline.compile import Flags
from mlinline.gate import comparison
from mlinline.gate.code_base import CodeBase
from mlinline.gate.trial import cause
from mlinline.model import Objective, Plan, Policy, options
from mlinline.model.options import Option
from mlinline.model.plan import key_of
from mlinline.support import MlinlineError, process
from mlinline.toolchain import loading

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# A function's own size tells nothing while the outliner moves its code into others.
_APART = Flags(lld=("--mllvm=-enable-machine-outliner=never",))
_LEAST_GAINS_BYTES = (2, 7)  # For a function's choice. Small gains may cost more in outlining.
_STACK_REPAIRS = 4


@dataclass
class Allowance:
    """How much is left for variants of the plan: a number of links, and a time."""

    links: float = math.inf
    deadline: float = math.inf  # By `time.monotonic`.

    def take(self, link_s: float) -> bool:
        """It keeps back the time to link the outcome."""
        self.links -= 1
        return self.links >= 0 and time.monotonic() + 2 * link_s < self.deadline


class Refiner:
    """Holds the best policy so far. Each method replaces that only with a better one."""

    def __init__(
        self, bases: Sequence[CodeBase], objective: Objective, policy: Policy, scratch: Path
    ) -> None:
        self.policy = self._first = policy
        self._bases, self._objective, self._scratch = bases, objective, scratch
        self._context = bases[0].build.context
        self._link_s = 0.0

    def _flags(self, build: Build, policy: Policy) -> Flags:
        """Where only the link differs, nothing is compiled again or left in the user's folders."""
        if not self._objective.is_in_link:
            return build.host.route.following(policy)
        found = loading.of(self._context.toolchain, policy, root=self._scratch)
        return Flags(build.host.route.following(self._first).compile, lld=found.for_lld)

    def _size(self, policy: Policy) -> float:
        began = time.monotonic()
        try:
            sizes = [b.build.size(b.programs, self._flags(b.build, policy)) for b in self._bases]
        except MlinlineError as error:
            self._context.progress.note(f"A variant does not build: {cause(error)}")
            return math.inf
        self._link_s = max(time.monotonic() - began, self._link_s / 2)
        return statistics.geometric_mean(sizes)

    def _each(
        self,
        work: Callable[[_Item], _Result],
        items: Iterable[_Item],
        allowance: Allowance | None = None,
    ) -> Iterator[tuple[_Item, _Result]]:
        """Side by side where a link uses one core, and until the allowance is spent."""
        jobs, left = self._context.jobs if self._objective.is_whole_program else 1, iter(items)
        while batch := list(islice(left, jobs)):
            batch = [each for each in batch if not allowance or allowance.take(self._link_s)]
            yield from zip(batch, process.in_parallel(work, batch, jobs), strict=True)

    def _keep_smallest(self, others: Sequence[Policy], what: str) -> None:
        sizes = dict(self._each(self._size, [self.policy, *others]))
        best = min(sizes, key=sizes.__getitem__)
        if best is not self.policy:
            saved = sizes[self.policy] - sizes[best]
            self._context.progress.note(f"In a real link, {what} {saved:,.0f} more bytes")
        self.policy = best

    def _with(self, plan: Plan) -> Policy:
        return replace(self.policy, plan=plan)

    def choose_round(self, others: Sequence[Policy]) -> None:
        if others:
            self._context.progress.note(f"Linking {len(others) + 1} rounds of the training")
            self._keep_smallest(others, "another round saves")

    def choose_options(self, allowance: Allowance) -> None:
        """Each is tried by itself. Those that gain are then added up, the best first."""
        plan = self.policy.plan

        def toggled(chosen: Sequence[Option]) -> Policy:
            kept = (each for each in options.OPTIONS if (each in plan.options) != (each in chosen))
            return self._with(replace(plan, options=tuple(kept)))

        self._context.progress.note("Trying LLVM's options in real links")
        fitting = [each for each in options.OPTIONS if each.suits(self.policy.architectures)]
        before = self._size(self.policy)
        sizes = dict(self._each(lambda each: self._size(toggled([each])), fitting, allowance))
        gains = sorted((each for each in sizes if sizes[each] < before), key=sizes.__getitem__)
        counts = sorted({min(count, len(gains)) for count in (1, 2, 4, len(gains))} - {0})
        self._keep_smallest([toggled(gains[:count]) for count in counts], "other options save")

    def choose_for_functions(self, allowance: Allowance) -> None:
        """One link tries a choice on all functions at once."""
        (base,), plan = self._bases, self.policy.plan

        def function_bytes(plan: Plan) -> Counter[int]:
            flags, sizes = self._flags(base.build, self._with(plan)) + _APART, Counter[int]()
            for name in base.programs:
                for symbol, size in base.build.function_bytes(name, flags).items():
                    sizes[key_of(symbol)] += size
            return sizes

        def gains(text: str) -> Mapping[int, int]:
            try:
                after = function_bytes(plan.choosing(text, {*before}))
            except MlinlineError as error:
                self._context.progress.note(f"A variant does not build: {cause(error)}")
                return {}
            return {key: before[key] - after[key] for key in before.keys() & after.keys()}

        if not allowance.take(self._link_s):
            return
        self._context.progress.note("Trying passes for each function in real links")
        before = function_bytes(plan)
        best: dict[int, tuple[int, str]] = defaultdict(lambda: (0, ""))
        for text, found in self._each(gains, options.FOR_FUNCTIONS, allowance):
            for key, gain in found.items():
                best[key] = max(best[key], (gain, text))
        variants = []
        for least in _LEAST_GAINS_BYTES:
            chosen = plan
            for text in options.FOR_FUNCTIONS:
                keys = {key for key, (gain, own) in best.items() if own == text and gain >= least}
                chosen = chosen.choosing(text, keys)
            variants.append(self._with(chosen))
        self._keep_smallest(variants, "passes for single functions save")

    def keep_to_stack_limit(self) -> None:
        """If a frame that is left to the heuristic still grows, the plan's options are to blame."""
        for _ in range(_STACK_REPAIRS):
            plan = self.policy.plan
            try:
                grown = {key_of(each) for base in self._bases for each in self._too_deep(base)}
            except MlinlineError:
                return  # The verdict says why.
            if (mended := plan.choosing(options.LEAVE, grown)) == plan:
                if not grown or not plan.options:
                    return
                mended = replace(plan, options=(), frame_pointers=())
            self._context.progress.note(
                f"Frames that are over the limit: {len(grown)}. Trying again"
            )
            self.policy = self._with(mended)

    def _too_deep(self, base: CodeBase) -> Iterator[str]:
        if (limit := base.gate.max_stack_growth_bytes) is None:
            return
        build, flags = base.build, base.build.host.route.following(self.policy)
        after = build.remake(flags)
        for name in base.programs:
            found = comparison.frame_growths(build, flags, name, base.trial.before, after)
            yield from (symbol for symbol, (old, new) in found.items() if new - old > limit)
