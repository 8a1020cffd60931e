"""A table of programs by candidates, and the only rules by which anything passes or fails."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mlinline.gate.candidate import BASELINE, IN_USE, Candidate, Cell


def gain_percent(baseline_bytes: float, policy_bytes: float) -> float:
    return round(100 * (1 - policy_bytes / baseline_bytes), 2) if baseline_bytes else 0.0


@dataclass(frozen=True)
class Marks:
    min_gain_percent: float = 0.0
    max_stack_growth_bytes: int | None = None  # Of any one function's frame.
    may_grow: Literal["none", "some", "all"] = "none"  # Programs. With "some", not their total.
    max_growth_percent: float = 0.0  # With "none", one may still grow by this much.


@dataclass(frozen=True)
class Group:
    """The programs of one code base."""

    name: str
    programs: Sequence[str]
    held_out: bool = False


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
    code_bases: Sequence[Group] = ()  # If there are several.

    @property
    def deciding(self) -> list[Group]:
        """The code bases whose sizes rank the candidates."""
        return [each for each in self.code_bases if each.held_out] or list(self.code_bases)

    def ratio(self, candidate: Candidate) -> float:
        """Its size against the baseline's. Of several code bases, each has an equal say."""
        if not self.code_bases:
            return candidate.bytes / max(1, self.baseline.bytes)

        def size(column: Candidate, group: Group) -> int:
            return max(1, sum(column.programs[name].bytes for name in group.programs))

        ratios = (size(candidate, each) / size(self.baseline, each) for each in self.deciding)
        return statistics.geometric_mean(ratios)

    def gain_of(self, candidate: Candidate) -> float | None:
        if not candidate.programs or candidate.programs.keys() != self.baseline.programs.keys():
            return None
        return gain_percent(1, self.ratio(candidate))

    @property
    def replaces(self) -> bool:
        """Whether the winner is to take the place of the candidate in use, if there is one."""
        winner, used = self.winner, self.find(IN_USE)
        if not winner or not used:
            return bool(winner)
        return bool(self.failures_of(used)) or self.ratio(winner) < self.ratio(used)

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
        return min(passing, key=self.ratio, default=None)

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
            found += [f"in {where}, {new}" for new in self.failures_of(package) if new not in found]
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
        slack = 1 + self.marks.max_growth_percent / 100
        if found := [fault for row in rows if (fault := _in_row(*row, slack))]:
            return found
        ratio, mark = self.ratio(candidate), self.marks.min_gain_percent
        where = " on the held-out programs" if any(g.held_out for g in self.code_bases) else ""
        if ratio > 1:
            found.append(f"the size{where} grew by {ratio - 1:.3%}")
        elif (gain := gain_percent(1, ratio)) < mark:
            found.append(f"the gain of {gain}%{where} is below the pass mark, {mark:g}%")
        unaided = self.find(candidate.unaided)
        is_usable = unaided and unaided.programs and unaided.check != "failed"
        if unaided and is_usable and ratio > (without := self.ratio(unaided)) != 1:
            cost = f"{candidate.bytes - unaided.bytes:,} bytes"
            sizes = f"the total is {unaided.bytes:,} and not {candidate.bytes:,}"
            if self.code_bases:
                cost, sizes = f"{ratio / without - 1:.2%}{where}", f"the gain is {1 - without:.2%}"
            found.append(f"the model costs {cost}: with the same flags and no model, {sizes}")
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


def _in_row(name: str, old: Cell, new: Cell, slack: float) -> str:
    if old.parts is not None and new.parts is not None:
        if old.parts.keys() != new.parts.keys():
            return f"{name}: the two builds linked different binaries"
        if old.parts == new.parts:
            return f"{name}: no binary changed, so the model decided nothing"
    if new.bytes > old.bytes * slack:
        return f"{name} grew from {old.bytes:,} to {new.bytes:,} bytes"
    if new.flash_bytes > old.flash_bytes * slack:
        return f"{name} needs more flash: {new.flash_bytes:,} bytes, not {old.flash_bytes:,}"
    return ""
