"""A table of programs by candidates, and the only rules by which anything passes or fails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mlinline.gate.candidate import BASELINE, Candidate, Cell


def gain_percent(baseline_bytes: float, policy_bytes: float) -> float:
    return round(100 * (1 - policy_bytes / baseline_bytes), 2) if baseline_bytes else 0.0


@dataclass(frozen=True)
class Marks:
    min_gain_percent: float = 0.0
    max_stack_growth_bytes: int | None = None  # Of any one function's frame.
    may_grow: Literal["none", "some", "all"] = "none"  # Programs. With "some", not their total.


@dataclass(frozen=True)
class Split:
    """The bytes saved, divided in two ways."""

    by_other_flags: int  # What the printed flags give when the heuristic still decides.
    by_policy: int
    in_code: int
    in_tables: int  # Unwind and exception tables, symbols, relocations and constants.


@dataclass(frozen=True)
class Verdict:
    """The smallest candidate with no failure wins, and of two equal ones the earlier."""

    candidates: Sequence[Candidate]  # One is the baseline, and at least one competes.
    marks: Marks = Marks()
    measure: Literal["linked", "estimate"] = "linked"
    warnings: Sequence[str] = ()

    def find(self, name: str) -> Candidate | None:
        return next((each for each in self.candidates if each.name == name), None)

    @property
    def baseline(self) -> Candidate:
        return next(each for each in self.candidates if each.name == BASELINE)

    @property
    def rivals(self) -> list[Candidate]:
        return [each for each in self.candidates if each.competes]

    @property
    def winner(self) -> Candidate | None:
        passing = (each for each in self.rivals if not self.failures_of(each))
        return min(passing, key=lambda each: each.bytes, default=None)

    @property
    def passed(self) -> bool:
        return self.winner is not None

    @property
    def subject(self) -> Candidate:
        """The one that a report describes: the winner, or else the first that competes."""
        return self.winner or self.rivals[0]

    @property
    def failures(self) -> list[str]:
        return self.failures_of(self.subject)

    @property
    def totals(self) -> tuple[int, int]:
        """The bytes of the baseline and the subject. One that does not build gains nothing."""
        return self.baseline.bytes, (self.subject if self.subject.programs else self.baseline).bytes

    @property
    def split(self) -> Split | None:
        if (sections := self.subject.facts.sections) is None:
            return None
        before, after = self.totals
        unaided = self.find(self.subject.unaided) if self.subject.unaided else self.subject
        between = unaided.bytes if unaided and unaided.programs else before
        code = sum(row.baseline_bytes - row.policy_bytes for row in sections if row.is_code)
        return Split(before - between, between - after, code, before - after - code)

    def including(self, candidate: Candidate) -> "Verdict":
        """The table with this column, in the place of any of the same name."""
        columns = {each.name: each for each in (*self.candidates, candidate)}
        return replace(self, candidates=list(columns.values()))

    def noting(self, *warnings: str) -> "Verdict":
        return replace(self, warnings=[*self.warnings, *warnings])

    def settled(self, examine: Callable[[Candidate], Candidate]) -> "Verdict":
        """Take the costly measurements, such as a check, only of each winner until one stands."""
        verdict, examined = self, set()
        while (leader := verdict.winner) and leader.name not in examined:
            examined.add(leader.name)
            verdict = verdict.including(examine(leader))
        return verdict

    def failures_of(self, candidate: Candidate) -> list[str]:
        """A sentence for each reason against it."""
        if candidate.error:
            return [f"the program does not build: {candidate.error}"]
        sized = self._in_size(candidate) if candidate.programs else []
        found = [*sized, *self._in_stack(candidate), *self._in_running(candidate)]
        for where, package in candidate.as_package.items():
            found += [f"in {where}, {each}" for each in self.failures_of(package)]
        return found

    def _in_size(self, candidate: Candidate) -> list[str]:
        before, after = self.baseline.programs, candidate.programs
        if odd := sorted(before.keys() ^ after.keys()):
            return [f"only one of the two builds has {', '.join(odd)}"]
        rows = [(name, before[name], after[name]) for name in before]
        if self.marks.may_grow == "all":
            return []
        if self.marks.may_grow == "some":
            rows = [("the total", self.baseline.total, candidate.total)]
        if found := [fault for row in rows if (fault := _in_row(*row))]:
            return found
        gain, mark = gain_percent(self.baseline.bytes, candidate.bytes), self.marks.min_gain_percent
        if gain < mark:
            found.append(f"the gain of {gain}% is below the pass mark, {mark:g}%")
        unaided = self.find(candidate.unaided)
        is_usable = unaided and unaided.programs and unaided.check != "failed"
        if unaided and is_usable and candidate.bytes > unaided.bytes:
            found.append(
                f"the model costs {candidate.bytes - unaided.bytes:,} bytes: with the same flags "
                f"and no model, the total is {unaided.bytes:,} and not {candidate.bytes:,}"
            )
        return found

    def _in_stack(self, candidate: Candidate) -> Iterator[str]:
        limit = self.marks.max_stack_growth_bytes
        for row in candidate.grown_frames or ():
            if limit is not None and row.policy_bytes - row.baseline_bytes > limit:
                yield (
                    f"the stack frame of {row.name} in {row.binary} grew from "
                    f"{row.baseline_bytes:,} to {row.policy_bytes:,} bytes, by more than {limit:,}"
                )

    def _in_running(self, candidate: Candidate) -> Iterator[str]:
        if candidate.decisions == 0:
            lto = candidate.needs_lto
            how = f"for size, with -flto={lto}" if lto else "with -Oz or -Os, by Clang"
            yield f"the policy took no decision: is the project built {how}?"
        yield from candidate.faults
        if candidate.check == "failed":
            yield candidate.check_said
        yield from (row.text for row in candidate.speed or () if row.verdict != "within")


def _in_row(name: str, old: Cell, new: Cell) -> str:
    if old.parts is not None and new.parts is not None:
        if old.parts.keys() != new.parts.keys():
            return f"{name}: the two builds linked different binaries"
        if old.parts == new.parts:
            return f"{name}: no binary changed, so the model decided nothing"
    if new.bytes > old.bytes:
        return f"{name} grew from {old.bytes:,} to {new.bytes:,} bytes"
    if new.flash_bytes > old.flash_bytes:
        return f"{name} needs more flash: {new.flash_bytes:,} bytes, not {old.flash_bytes:,}"
    return ""
