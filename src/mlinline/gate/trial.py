"""Measures a build with one set of flags after another, as the columns of a verdict."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlinline.builds.build import Build, Needs, Remade
from mlinline.compile import Flags
from mlinline.gate import witness
from mlinline.gate.candidate import BASELINE, Candidate, Cell
from mlinline.support import MlinlineError, limits, process
from mlinline.toolchain import symbols

CHECK_TIMEOUT_S = 3600


@dataclass(frozen=True)
class Gate:
    binaries: Sequence[str] = ()  # Relative to the build folder. None listed: all that it links.
    check: Sequence[str] = ()  # `{build}` stands for the rebuilt folder, where the command runs.
    min_gain_percent: float = 0.0
    max_stack_growth_bytes: int | None = None  # Of any one function's frame.
    max_growth_percent: float = 0.0  # Of any one program.
    as_package: Sequence[str] = ()  # Where its package runs, and must pass too: BUILT_IN, IN_SLOT.


def cause(error: MlinlineError) -> str:
    """Why some flags do not build, in one line. Raises the error if they are not to blame."""
    if isinstance(error, limits.DiskFull):
        raise error
    limits.require_space(str(error))
    lines = [line.strip() for line in str(error).splitlines()]
    # A link's first lines are its command, which may hold the word too.
    return next((line for line in reversed(lines) if "error:" in line), lines[0])[:300]


class Trial:
    def __init__(self, build: Build, gate: Gate) -> None:
        self.build, self.gate = build, gate
        self.names = Needs(gate.binaries).require(build.programs)
        self.before = build.baseline(self.names)
        self.baseline = Candidate(BASELINE, self._cells(self.before), competes=False)
        build.original.outlines(Flags())  # A fault in this is the build's, and no candidate's.

    def _cells(self, side: Remade) -> dict[str, Cell]:
        toolchain = self.build.context.toolchain
        found = {name: symbols.memory(toolchain, side.folder / name) for name in self.names}
        return {n: Cell(m.text, m.text + m.data, m.data + m.bss) for n, m in found.items()}

    def measured(self, name: str, flags: Flags) -> tuple[Candidate, Remade | None]:
        """Its sizes, and its programs until the next call. It may fail to build, and have none."""
        try:
            self.build.size(self.names, flags)
        except MlinlineError as error:
            return Candidate(name, error=cause(error)), None
        after = self.build.remake(flags)
        return Candidate(name, self._cells(after)), after

    def checked(self, candidate: Candidate, flags: Flags) -> Candidate:
        """With the outcome of the project's own check, if there is one."""
        if not self.gate.check or candidate.error:
            return candidate
        folder = self.build.remake(flags).folder
        env = self.build.runnable(flags)
        argv = [word.replace("{build}", str(folder)) for word in self.gate.check]
        self.build.context.progress.note(f"Checking: {shlex.join(argv)}")
        done, doubt = witness.watching(
            self.build,
            folder,
            lambda: process.attempt(argv, cwd=folder, env=env, timeout_s=CHECK_TIMEOUT_S),
        )
        if done.returncode:
            said = f"the check exited with {done.returncode}\n{process.tail(done.stdout)}".rstrip()
            return replace(candidate, check="failed", check_said=said)
        if doubt:
            return replace(candidate, check="failed", check_said=f"the check {doubt}")
        return replace(candidate, check="passed")

    def sound_baseline(self) -> Candidate:
        """The baseline with its check. Raises MlinlineError if that could judge no change."""
        found = self.checked(self.baseline, Flags())
        if found.check == "failed":
            raise MlinlineError(
                "the check fails on your build as it is, so it cannot judge a change. It runs in "
                f"a folder with the programs made again: name data by its full path.\n"
                f"{found.check_said}"
            )
        return found
