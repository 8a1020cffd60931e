"""The builds around a profile: instrumented, with the profile, and with the policy too."""

import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlinline.builds import cmake, kinds
from mlinline.builds.cmake import Project
from mlinline.compile import Flags, following
from mlinline.gate import evaluate
from mlinline.gate.verdict import Variant, Verdict
from mlinline.model import Policy
from mlinline.profile import data, inspection, speed, supplement
from mlinline.profile.text import Profile
from mlinline.support import (
    Format,
    MlinlineError,
    files,
    limits,
    require_outside,
    require_replaceable,
    timing,
)
from mlinline.toolchain import Context, loading, symbols

PROFILE_FILE = "profile.profdata"
_RECORD = "mlinline-profile.json"
_FORMAT = Format("folder from `mlinline profile build`", "Run that first.")
_WITH_POLICY = "Profile and policy"
# Of one length, since a program may hold its build's path.
_BASELINE, _INSTRUMENTED, _PROFILED, _SMALLEST = "before", "counts", "guided", "all-Oz"

Workload = Sequence[str]
"""A command. It runs in a build folder, which `{build}` also names."""


@dataclass(frozen=True)
class Request:
    workloads: Sequence[Workload]
    profile: Path | None  # Stands in for running them instrumented.
    cutoff_percent: float
    rare_workloads: Sequence[Workload] = ()
    prefixes: Sequence[str] = ()


def _command(workload: Workload, folder: Path) -> timing.Command:
    return timing.Command([word.replace("{build}", str(folder)) for word in workload], folder)


def project_in(source: Path, out: Path, options: Sequence[str], targets: Sequence[str]) -> Project:
    """The project of a source folder at -O2, or as a build folder configures it."""
    if not cmake.is_cmake_build(source):
        return Project.for_speed(source, options, targets)
    cmake.require_apart(out, source)
    own = Project.of_build(source)
    return Project(own.source, (*own.options, *options), tuple(targets or own.targets))


def verify(
    profile: Path, build: Path, policy: Policy, percent: float, context: Context
) -> list[str]:
    """A failure for each supplemented function that the build still optimises for size."""
    flags = data.flags(profile, percent, context.toolchain)
    plugin = loading.of(context.toolchain, policy, context.progress).for_frontend
    is_small = inspection.smallness(build, flags, context, [plugin])
    return inspection.still_small(supplement.listed(profile), is_small)


@dataclass(frozen=True)
class Prepared(supplement.Supplement):
    profile: Path
    database: Path


@dataclass(frozen=True)
class Flow:
    root: Path
    context: Context

    @property
    def profiled(self) -> Path:
        """The build to train on."""
        return self.root / _PROFILED

    def _build(self, configured: Project, name: str, *flags: str) -> None:
        variant = replace(configured, flags=flags)
        cmake.build(variant, self.root / name, self.context)

    def prepare(self, configured: Project, request: Request) -> Prepared:
        """Get the profile, and build with it."""
        if not request.workloads and not request.profile:
            raise MlinlineError(
                "there is nothing to make a profile from. Give --workload or --profile."
            )
        if bool(request.rare_workloads) != bool(request.prefixes):
            raise MlinlineError(
                "--supplement-workload and --prefix go together. Give both or neither."
            )
        data.cutoff(request.cutoff_percent)
        require_replaceable(
            self.root,
            lambda root: (root / _RECORD).is_file(),
            "a folder that `mlinline profile` made",
        )
        require_outside(self.root, request.profile)
        record = {
            **_FORMAT.stamp,
            "workloads": request.workloads,
            "cutoff_percent": request.cutoff_percent,
        }
        files.write_json(self.root / _RECORD, record)

        source = request.profile or self._collect(
            configured, request.workloads, "production.profdata"
        )
        file = self.root / PROFILE_FILE
        supplement.list_file(file).unlink(missing_ok=True)
        made = supplement.Supplement(0, supplement.listed(source), [])
        if request.rare_workloads:
            marked = data.MARK in data.load(source, self.context.toolchain).records
            rare = self._collect(configured, request.rare_workloads, "rare.profdata", marked)
            self._build(configured, _BASELINE)
            inputs = source, rare, self.root / _BASELINE, request.prefixes, ()
            made = supplement.run(*inputs, request.cutoff_percent, file, self.context)
        else:
            data.save(data.load(source, self.context.toolchain), file, self.context.toolchain)
            if made.added:
                files.write_bytes(
                    supplement.list_file(file), supplement.list_file(source).read_bytes()
                )
        self._build(
            configured, _PROFILED, *data.flags(file, request.cutoff_percent, self.context.toolchain)
        )
        profile = data.load(file, self.context.toolchain)
        if request.profile:  # This refuses one that no function matches.
            inspection.smallness(self.profiled, (), self.context)
        threshold = data.cold_threshold(profile, request.cutoff_percent)
        database = self.profiled / "compile_commands.json"
        return Prepared(threshold, made.added, made.left_out, file, database)

    def _collect(
        self, configured: Project, workloads: Sequence[Workload], name: str, marked: bool = True
    ) -> Path:
        # Threads must not lose each other's counts, or no two runs would give the same profile.
        flags = ["-fprofile-generate", "-fprofile-update=prefer-atomic"]
        self._build(configured, _INSTRUMENTED, *flags, *[data.NO_EARLY_INLINER] * marked)
        with tempfile.TemporaryDirectory(prefix="mlinline-") as scratch:
            for workload in workloads:
                self.context.progress.note(f"Profiling: {shlex.join(workload)}")
                command = _command(workload, self.root / _INSTRUMENTED)
                replace(command, env={"LLVM_PROFILE_FILE": f"{scratch}/%m.profraw"}).run()
            if not (raw := sorted(path for path in Path(scratch).iterdir() if path.stat().st_size)):
                raise MlinlineError(
                    "the workloads wrote no profile. Have them run a program of the build, "
                    "as {build}/NAME, that ends by itself."
                )
            if marked:
                raw.append(Path(scratch, "mark.proftext"))
                data.save(Profile((":ir",), (data.MARK,)), raw[-1], self.context.toolchain)
            data.merge(raw, self.root / name, self.context.toolchain)
        return self.root / name

    def _record(self) -> tuple[list[list[str]], float]:
        with _FORMAT.reading(self.root):
            _FORMAT.check(record := limits.read_json(self.root / _RECORD), self.root)
            return list(record["workloads"]), float(record["cutoff_percent"])

    def judge(
        self,
        policy: Policy,
        out: Path,
        gate: evaluate.Gate,
        limit_percent: float,
        repeats: int,
        timed: Sequence[Workload] = (),
    ) -> Verdict:
        """Rebuild with the policy, and report its size and speed against the build for speed."""
        recorded, percent = self._record()
        workloads = timed or recorded
        configured, file = (
            replace(Project.of_build(self.profiled), flags=()),
            self.root / PROFILE_FILE,
        )
        guided = data.flags(file, percent, self.context.toolchain)
        self._build(configured, _BASELINE)
        with kinds.opened(self.root / _BASELINE, out, self.context) as build:
            verdict = evaluate.evaluate(build, policy, gate, guided)
            env = build.runnable(Flags(tuple(guided)) + following(self.context.toolchain, policy))
        added = supplement.listed(file)
        small = verify(file, self.root / _BASELINE, policy, percent, self.context) if added else []
        verdict = replace(verdict, faults=verdict.faults + small, supplemented=added)
        if not workloads:
            unmeasured = "speed was not measured, since there is no workload"
            return replace(verdict, warnings=[*verdict.warnings, unmeasured])

        self._build(configured, _SMALLEST, "-Oz")
        self._build(configured, _PROFILED, *guided)
        folders = {
            "For speed": self.root / _BASELINE,
            _WITH_POLICY: out.resolve() / "policy",  # These two run back to back.
            "Profile alone": self.profiled,
            "-Oz": self.root / _SMALLEST,
        }
        return self._time(verdict, workloads, folders, env, limit_percent, repeats)

    def _time(
        self,
        verdict: Verdict,
        workloads: Sequence[Workload],
        folders: dict[str, Path],
        env: dict[str, str],
        limit_percent: float,
        repeats: int,
    ) -> Verdict:
        totals, rows = np.zeros((len(folders), repeats)), []
        for workload in workloads:
            seconds = timing.interleaved(
                [
                    replace(_command(workload, folder), env=env if name == _WITH_POLICY else None)
                    for name, folder in folders.items()
                ],
                repeats,
                lambda done: self.context.progress.status(f"Timing: {done} of {repeats}"),
            )
            totals += seconds
            rows += speed.compare(shlex.join(workload), seconds[0], seconds[1], limit_percent)
        toolchain = self.context.toolchain
        variants = [
            Variant(
                name,
                sum(symbols.text_bytes(toolchain, folder / row.name) for row in verdict.binaries),
                round(float(np.median(seconds)), 5),
                round(float(np.percentile(seconds, 95)), 5),
            )
            for (name, folder), seconds in zip(folders.items(), totals, strict=True)
        ]
        undecided = [row.text for row in rows if row.verdict == "undecided"]
        return replace(
            verdict, variants=variants, speed=rows, warnings=verdict.warnings + undecided
        )
