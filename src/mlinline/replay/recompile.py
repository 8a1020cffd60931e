"""Runs a recorded compile again, from the kept sources, with the user's own Clang and flags."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mlinline.compile import channel
from mlinline.compile.flags import added
from mlinline.corpus import Skip, command, driver
from mlinline.corpus.skips import first_error
from mlinline.corpus.units import run_clang
from mlinline.record.recording import Command
from mlinline.replay.mirror import Mirror
from mlinline.sandbox import Boundary
from mlinline.support import Limits, files

_INPUT = re.compile(r"(--config=|-f[\w-]+=(?:[^/=]+=)?|)(/[^=]*)")


def _chain(jobs: list[list[str]], source: str) -> list[list[str]]:
    """The jobs that take `source` to its object, each of which reads the last one's output."""
    chain: list[list[str]] = []
    for job in jobs:
        if source in ("", job[-1]) and (chain or job[1] == "-cc1"):
            chain.append(job)
            source = job[job.index("-o") + 1] if "-o" in job else "-"
    return chain


class Compiled(NamedTuple):
    """What a compile tells beside its object."""

    frames: Counter[str]  # The bytes of each function's stack frame.
    audit: list[str]  # What the advisor wrote to MLINLINE_AUDIT.


@dataclass(frozen=True)
class Job:
    """The part of a compile that Clang's driver has left to `clang -cc1`."""

    recorded: Command
    mirror: Mirror
    arguments: list[str]  # Without any file that it writes, and ending in `-x LANGUAGE FILE`.
    assembler: list[str]  # An outside one, if the build uses that.

    @staticmethod
    def of(
        recorded: Command, contents: Mapping[str, Path], flags: Sequence[str], scratch: Path
    ) -> "Job":
        """Raises Skip if it is not C or C++."""
        mirror = Mirror(scratch, recorded, contents)
        program, *words = recorded.argv
        # The driver checks that its inputs exist, and knows nothing of overlays.
        words = [m[1] + mirror.if_kept(m[2]) if (m := _INPUT.fullmatch(w)) else w for w in words]
        jobs = driver.jobs(
            [program, *added(words, flags)], mirror.directory, recorded.env, mirror.root
        )
        chain = _chain([list(map(mirror.original, job)) for job in jobs], recorded.source)
        fronts = [command.without_side_files(job[1:]) for job in chain if job[1] == "-cc1"]
        if not fronts or "-E" in fronts[-1]:
            raise Skip("not C or C++")
        assembler = chain[len(fronts)] if "-S" in fronts[-1] and len(chain) > len(fronts) else []
        job = Job(recorded, mirror, fronts[-1], assembler)
        # Under -save-temps, and for a C++ module, earlier jobs make the last one's input.
        for earlier, later in pairwise(fronts):
            later[-1] = str(scratch / os.path.basename(later[-1]))
            job.run([*earlier, "-o", later[-1]])
        return job

    def run(
        self,
        arguments: Sequence[str],
        agent: channel.Agent | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """Run `clang -cc1` where it sees the kept files. Raises Skip."""
        # The copies of a precompiled header's sources have other times.
        own = ["-ivfsoverlay", str(self.mirror.overlay()), "-fno-validate-pch"]
        if "-fmodules" in arguments:
            own.append(f"-fmodules-cache-path={self.mirror.root.with_name('modules')}")
        argv = [self.recorded.argv[0], *arguments, *own]
        folder, env = self.mirror.directory, self.recorded.env | dict(env or {})
        within = self._boundary
        if not agent:
            run_clang(argv, folder, env, within=within)
        elif (
            done := channel.attempt(argv, agent, folder, Limits.chosen().seconds, env, within)
        ).returncode:
            raise Skip("does not compile", first_error(done.stdout))

    @property
    def _boundary(self) -> Boundary:
        # An assembler knows nothing of the overlay, and would take an .incbin from the disk.
        within = self.mirror.boundary
        return within.with_layer() if self.mirror.differs_from_disk else within

    def make(
        self, out: Path, env: Mapping[str, str], agent: channel.Agent | None = None
    ) -> Compiled:
        """Write the object. Raises Skip."""
        files.put(audit := out.with_suffix(".audit"), b"")
        env = {**env, "MLINLINE_AUDIT": str(audit)}
        frames, first = out.with_suffix(".su"), out.with_suffix(".s") if self.assembler else out
        self.run([*self.arguments, "-stack-usage-file", str(frames), "-o", str(first)], agent, env)
        if self.assembler:
            at = self.assembler.index("-o")
            argv: list[str | Path] = [*self.assembler[:at], "-o", out, first]
            run_clang(argv, self.mirror.directory, within=self._boundary)
        rows = os.fsdecode(frames.read_bytes()).splitlines() if frames.exists() else []
        fields = (row.rsplit("\t", 2) for row in rows)
        sizes = Counter({place.rpartition(":")[2]: int(size) for place, size, _ in fields})
        return Compiled(sizes, audit.read_text().splitlines())
