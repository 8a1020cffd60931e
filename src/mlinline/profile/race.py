"""What the gate also measures of a build with a profile: its speed, and its supplements."""

import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlinline.builds.build import Build
from mlinline.compile import Flags
from mlinline.gate import witness
from mlinline.gate.candidate import Candidate, Slowdown, Variant
from mlinline.gate.trial import Trial
from mlinline.model import Policy
from mlinline.profile import speed, supplement
from mlinline.profile.folder import Folder, Workload
from mlinline.profile.workloads import Site
from mlinline.support import MlinlineError, timing

# Noise that leaves a result undecided gets up to so many times the runs.
_MOST_ROUNDS = 5
LEAST_REPEATS = 5  # Fewer runs give an interval that is too narrow to trust.


@dataclass(frozen=True)
class Limits:
    max_slowdown_percent: float = 3.0
    repeats: int = 20


@dataclass(frozen=True)
class Race:
    """An Examiner for the gate."""

    for_speed: Build  # Without the profile.
    folder: Folder
    workloads: Sequence[Workload]
    limits: Limits

    def __call__(self, trial: Trial, candidate: Candidate, policy: Policy) -> Candidate:
        profile, context = self.folder.profile, self.for_speed.context
        added, percent = supplement.listed(profile), self.folder.record()[1]
        small = (
            supplement.verify(profile, self.for_speed, policy, percent, context) if added else []
        )
        facts = replace(candidate.facts, supplemented=added)
        candidate = replace(candidate, faults=[*candidate.faults, *small], facts=facts)
        if not self.workloads:
            return candidate
        builds = {
            "For speed": (self.for_speed, Flags()),
            "Profile and policy": (trial.build, trial.build.host.route.following(policy)),
            "Profile alone": (trial.build, Flags()),
            "-Oz": (self.for_speed, Flags(("-Oz",))),
        }
        fast, ours, *others = builds.values()
        # Beside the programs, since the system's scratch folder may not let any run.
        with tempfile.TemporaryDirectory(prefix=".timed-", dir=trial.before.folder.parent) as name:
            rivals = enumerate((fast, *others))
            sites = [Site.of(*each).copied(Path(name, f"timed{number}")) for number, each in rivals]
            sites.insert(1, Site.of(*ours))  # These two run back to back.
            if fault := self._crash(sites[0], sites[1]):
                return replace(candidate, faults=[*candidate.faults, fault])
            timed = [self._time(workload, sites) for workload in self.workloads]
        variants = [
            Variant(
                name,
                build.size(trial.names, flags),
                round(float(np.median(seconds)), 5),
                round(float(np.percentile(seconds, 95)), 5),
            )
            for (name, (build, flags)), seconds in zip(
                builds.items(), np.sum([seconds for seconds, _ in timed], axis=0), strict=True
            )
        ]
        rows = [row for _, found in timed for row in found]
        return replace(candidate, speed=rows, facts=replace(facts, variants=variants))

    def rehearse(self, trial: Trial) -> None:
        site = Site.of(trial.build, Flags())
        for workload in self.workloads:
            if doubt := self._doubt(site, workload):
                raise MlinlineError(f"{doubt}.")

    def _doubt(self, site: Site, workload: Workload) -> str:
        """Run it, and say why its time would not be that of the site's programs, if so."""
        _, doubt = witness.watching(self.for_speed, site.folder, site.command(workload).run)
        return doubt and f"the workload {shlex.join(workload)} {doubt}"

    def _crash(self, fast: Site, ours: Site) -> str:
        """A workload that fails only with the policy is the policy's fault, and no bad input."""
        for workload in self.workloads:
            try:
                doubt = self._doubt(ours, workload)
            except MlinlineError as error:
                fast.command(workload).run()
                return f"with the policy, {error}"
            if doubt:
                raise MlinlineError(f"{doubt}.")
        return ""

    def _time(
        self, workload: Workload, sites: Sequence[Site]
    ) -> tuple[list[list[float]], list[Slowdown]]:
        """Each site's seconds in the first round, and the slowdown of the second site."""
        commands, repeats = [site.command(workload) for site in sites], self.limits.repeats
        progress = self.for_speed.context.progress

        def tick(done: int) -> None:
            progress.status(f"Timing: {done} of {repeats}")

        def compared() -> list[Slowdown]:
            return speed.compare(shlex.join(workload), fast, ours, self.limits.max_slowdown_percent)

        fast, ours, *_ = first = timing.interleaved(commands, repeats, tick)
        for _ in range(_MOST_ROUNDS - 1):
            outcomes = {row.verdict for row in compared()}
            if "slower" in outcomes or "undecided" not in outcomes:
                break
            progress.note(f"Undecided after {len(ours)} runs, so timing {repeats} more")
            more = timing.interleaved(commands[:2], repeats, tick)
            fast, ours = fast + more[0], ours + more[1]
        return first, compared()
