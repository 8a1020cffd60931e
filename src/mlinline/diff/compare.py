"""Says how freshly generated code differs from a baseline."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass

from mlinline.corpus.store import Corpus
from mlinline.diff import listing
from mlinline.diff.baseline import Baseline
from mlinline.diff.codegen import Code, Generator
from mlinline.support import SILENT, Progress

ORDER = "(order of functions)"


@dataclass(frozen=True)
class Part:
    """A function that differs, or listing.REST or ORDER, which have no size."""

    name: str
    baseline_bytes: int
    current_bytes: int
    before: list[str]
    after: list[str]

    @property
    def status(self) -> str:
        return "changed" if self.before and self.after else "extra" if self.after else "missing"

    def diff(self, module: str) -> Iterator[str]:
        old, new = (f"{side}/{module}: {self.name}" for side in ("baseline", "current"))
        return difflib.unified_diff(self.before, self.after, old, new, lineterm="")


@dataclass(frozen=True)
class Difference:
    module: str
    status: str  # "changed", "missing", "extra", "broken" or "repaired"
    baseline_bytes: int
    current_bytes: int
    functions: tuple[Part, ...] = ()
    failure: str = ""


@dataclass(frozen=True)
class Comparison:
    modules: int  # Compiled on both sides.
    differences: list[Difference]
    failing: dict[str, str]  # Compiled on neither side, and why not.


def compare(
    corpus: Corpus, generator: Generator, baseline: Baseline, jobs: int, progress: Progress = SILENT
) -> Comparison:
    compared, differences, failing = 0, [], {}
    for module, new in generator.each(corpus, jobs, progress):
        if module.name not in baseline.modules:
            differences.append(Difference(module.name, "extra", 0, new.text_bytes))
            continue
        old = baseline.code(module.name)
        sizes = old.text_bytes, new.text_bytes
        if old.failure and new.failure:
            failing[module.name] = new.failure
        elif failure := old.failure or new.failure:
            status = "broken" if new.failure else "repaired"
            differences.append(Difference(module.name, status, *sizes, failure=failure))
        else:
            compared += 1
            if parts := _parts(old, new):
                differences.append(Difference(module.name, "changed", *sizes, parts))
    for name in sorted(baseline.modules.keys() - {module.name for module in corpus.modules}):
        differences.append(Difference(name, "missing", baseline.modules[name].text_bytes, 0))
    return Comparison(compared, differences, failing)


def _parts(old: Code, new: Code) -> tuple[Part, ...]:
    """What differs, the largest change first."""
    if old == new:
        return ()
    before, after = listing.split(old.assembly), listing.split(new.assembly)
    old_bytes, new_bytes = dict(old.function_bytes), dict(new.function_bytes)
    parts = [
        Part(n, old_bytes.get(n, 0), new_bytes.get(n, 0), before.get(n, []), after.get(n, []))
        for n in before | after
    ]
    differing = [part for part in parts if part.before != part.after]
    if not differing and list(before) != list(after):
        return (Part(ORDER, 0, 0, list(before), list(after)),)
    # Another assembler may encode the same lines at another length. Where lines differ too, a
    # length alone is not reported, as it may only be a neighbour's padding.
    differing = differing or [part for part in parts if part.baseline_bytes != part.current_bytes]
    return tuple(sorted(differing, key=lambda part: -abs(part.current_bytes - part.baseline_bytes)))
