"""The builds around a profile: instrumented, with the profile, and with the policy too."""

import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlinline import evaluate, files, limits, project, timing
from mlinline.errors import MlinlineError
from mlinline.outputs import require_outside, require_replaceable
from mlinline.policy import Policy
from mlinline.profile import data, inspection, speed, supplement
from mlinline.profile.text import Profile
from mlinline.progress import Progress
from mlinline.project import Project
from mlinline.toolchain import plugin
from mlinline.toolchain.llvm import Toolchain

PROFILE_FILE = "profile.profdata"
_RECORD = "mlinline-profile.json"
_FORMAT_VERSION = 1
# Of one length with the gate's "policy", since a program may hold its build's path.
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


@dataclass(frozen=True)
class Flow:
    root: Path
    toolchain: Toolchain
    jobs: int
    progress: Progress

    @property
    def profiled(self) -> Path:
        """The build to train on."""
        return self.root / _PROFILED

    def _build(self, configured: Project, name: str, *flags: str) -> None:
        variant = replace(configured, flags=flags)
        project.build(variant, self.root / name, self.toolchain, self.jobs, self.progress)

    def prepare(self, configured: Project, request: Request) -> dict[str, Any]:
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
            "format_version": _FORMAT_VERSION,
            "workloads": request.workloads,
            "cutoff_percent": request.cutoff_percent,
        }
        files.write_json(self.root / _RECORD, record)

        source = request.profile or self._collect(
            configured, request.workloads, "production.profdata"
        )
        file = self.root / PROFILE_FILE
        supplement.list_file(file).unlink(missing_ok=True)
        result: dict[str, Any] = {"added": supplement.listed(source), "left_out": []}
        if request.rare_workloads:
            marked = data.MARK in data.load(source, self.toolchain).records
            rare = self._collect(configured, request.rare_workloads, "rare.profdata", marked)
            self._build(configured, _BASELINE)
            inputs = source, rare, self.root / _BASELINE, request.prefixes, ()
            tools = self.toolchain, self.jobs, self.progress
            result = supplement.run(*inputs, request.cutoff_percent, file, *tools)
        else:
            data.save(data.load(source, self.toolchain), file, self.toolchain)
            if result["added"]:
                files.write_bytes(
                    supplement.list_file(file), supplement.list_file(source).read_bytes()
                )
        self._build(
            configured, _PROFILED, *data.flags(file, request.cutoff_percent, self.toolchain)
        )
        profile = data.load(file, self.toolchain)
        if request.profile:  # This refuses one that no function matches.
            inspection.smallness(self.profiled, (), self.toolchain, self.jobs, self.progress)
        return result | {
            "profile": str(file),
            "cold_threshold": data.cold_threshold(profile, request.cutoff_percent),
            "database": str(self.profiled / "compile_commands.json"),
        }

    def _collect(
        self, configured: Project, workloads: Sequence[Workload], name: str, marked: bool = True
    ) -> Path:
        # Threads must not lose each other's counts, or no two runs would give the same profile.
        flags = ["-fprofile-generate", "-fprofile-update=prefer-atomic"]
        self._build(configured, _INSTRUMENTED, *flags, *[data.NO_EARLY_INLINER] * marked)
        with tempfile.TemporaryDirectory(prefix="mlinline-") as scratch:
            for workload in workloads:
                self.progress.note(f"Profiling: {shlex.join(workload)}")
                command = _command(workload, self.root / _INSTRUMENTED)
                command.run({"LLVM_PROFILE_FILE": f"{scratch}/%m.profraw"})
            if not (raw := sorted(path for path in Path(scratch).iterdir() if path.stat().st_size)):
                raise MlinlineError(
                    "the workloads wrote no profile. Have them run a program of the build, "
                    "as {build}/NAME, that ends by itself."
                )
            if marked:
                raw.append(Path(scratch, "mark.proftext"))
                data.save(Profile((":ir",), (data.MARK,)), raw[-1], self.toolchain)
            data.merge(raw, self.root / name, self.toolchain)
        return self.root / name

    def _record(self) -> tuple[list[list[str]], float]:
        try:
            record = limits.read_json(self.root / _RECORD)
            if record["format_version"] != _FORMAT_VERSION:
                raise MlinlineError(
                    f"{self.root} has format {record['format_version']}. Upgrade mlinline."
                )
            return list(record["workloads"]), float(record["cutoff_percent"])
        except (OSError, ValueError, TypeError, LookupError) as error:
            raise MlinlineError(
                f"{self.root} is not from `mlinline profile build`: {error!r}. Run that first."
            ) from error

    def judge(
        self,
        policy: Policy,
        out: Path,
        gate: evaluate.Gate,
        limit_percent: float,
        repeats: int,
        timed: Sequence[Workload] = (),
    ) -> dict[str, Any]:
        """Rebuild with the policy, and report its size and speed against the build for speed."""
        recorded, percent = self._record()
        workloads = timed or recorded
        configured, file = (
            replace(Project.of_build(self.profiled), flags=()),
            self.root / PROFILE_FILE,
        )
        guided = data.flags(file, percent, self.toolchain)
        self._build(configured, _BASELINE)
        tools = self.toolchain, gate, self.jobs, self.progress
        report = evaluate.evaluate(self.root / _BASELINE, policy, out, *tools, also=guided)
        if added := supplement.listed(file):
            flags = [*guided, *plugin.flags(self.toolchain, policy)]
            is_small = inspection.smallness(
                self.root / _BASELINE, flags, self.toolchain, self.jobs, self.progress
            )
            report["failures"] += inspection.still_small(added, is_small)

        self._build(configured, _SMALLEST, "-Oz")
        self._build(configured, _PROFILED, *guided)
        folders = {
            "For speed": self.root / _BASELINE,
            "Profile and policy": out.resolve() / "policy",  # These two run back to back.
            "Profile alone": self.profiled,
            "-Oz": self.root / _SMALLEST,
        }
        if workloads:
            report |= self._time(
                workloads,
                folders,
                [row["name"] for row in report["binaries"]],
                limit_percent,
                repeats,
            )
            report["failures"] += [
                row["text"] for row in report["speed"] if row["verdict"] == "slower"
            ]
            report["warnings"] = [
                row["text"] for row in report["speed"] if row["verdict"] == "undecided"
            ]
        else:
            report["warnings"] = ["speed was not measured, since there is no workload"]
        return report | {"passed": not report["failures"], "supplemented": added}

    def _time(
        self,
        workloads: Sequence[Workload],
        folders: dict[str, Path],
        binaries: list[str],
        limit_percent: float,
        repeats: int,
    ) -> dict[str, Any]:
        totals, rows = np.zeros((len(folders), repeats)), []
        for workload in workloads:
            seconds = timing.interleaved(
                [_command(workload, folder) for folder in folders.values()],
                repeats,
                lambda done: self.progress.status(f"Timing: {done} of {repeats}"),
            )
            totals += seconds
            rows += speed.compare(shlex.join(workload), seconds[0], seconds[1], limit_percent)
        variants = [
            {
                "name": name,
                "bytes": sum(
                    evaluate.text_bytes(self.toolchain, folder / each) for each in binaries
                ),
                "median_s": round(float(np.median(seconds)), 5),
                "p95_s": round(float(np.percentile(seconds, 95)), 5),
            }
            for (name, folder), seconds in zip(folders.items(), totals, strict=True)
        ]
        return {"variants": variants, "speed": rows}
