"""Gets a build's profile: instruments it, runs the workloads, and supplements the result."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlinline.builds.build import Build
from mlinline.compile import Flags
from mlinline.profile import data, inspection, supplement
from mlinline.profile.folder import Folder, Workload
from mlinline.profile.text import Profile
from mlinline.profile.workloads import Site
from mlinline.support import MlinlineError, files


@dataclass(frozen=True)
class Request:
    workloads: Sequence[Workload]
    profile: Path | None  # Stands in for running them instrumented.
    cutoff_percent: float
    rare_workloads: Sequence[Workload] = ()
    prefixes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.workloads and not self.profile:
            raise MlinlineError(
                "there is nothing to make a profile from. Give --workload or --profile."
            )
        if bool(self.rare_workloads) != bool(self.prefixes):
            raise MlinlineError(
                "--supplement-workload and --prefix go together. Give both or neither."
            )
        data.cutoff(self.cutoff_percent)


@dataclass(frozen=True)
class Prepared(supplement.Supplement):
    profile: Path
    database: Path  # What to train on.


def prepare(build: Build, folder: Folder, request: Request) -> Prepared:
    """Write the folder's profile."""
    context, file, percent = build.context, folder.profile, request.cutoff_percent
    toolchain, counter = context.toolchain, _Counter(build, folder.root)
    source = request.profile or counter.collect(request.workloads, "production.profdata")
    supplement.list_file(file).unlink(missing_ok=True)
    made = supplement.Supplement(0, supplement.listed(source), [])
    if request.rare_workloads:
        marked = data.MARK in data.load(source, toolchain).records
        rare = counter.collect(request.rare_workloads, "rare.profdata", marked)
        made = supplement.run(source, rare, build, request.prefixes, (), percent, file, context)
    else:
        data.save(data.load(source, toolchain), file, toolchain)
        if made.added:
            files.write_bytes(supplement.list_file(file), supplement.list_file(source).read_bytes())
    if request.profile:  # This refuses one that no function matches.
        inspection.smallness(build, folder.flags(toolchain).compile, context)
    threshold = data.cold_threshold(data.load(file, toolchain), percent)
    return Prepared(threshold, made.added, made.left_out, file, folder.guided)


class _Counter:
    def __init__(self, build: Build, root: Path) -> None:
        self._build, self._root = build, root
        self._instrumented: dict[bool, Build] = {}

    def collect(self, workloads: Sequence[Workload], name: str, marked: bool = True) -> Path:
        context = self._build.context
        if marked not in self._instrumented:
            # Threads must not lose each other's counts, or no two runs would give the same profile.
            words = ["-fprofile-generate", "-fprofile-update=prefer-atomic"]
            words += [data.NO_EARLY_INLINER] if marked else []
            self._instrumented[marked] = self._build.adding(Flags(tuple(words)))
        site = Site.of(self._instrumented[marked], Flags())
        with files.scratch() as scratch:
            for workload in workloads:
                context.progress.note(f"Profiling: {shlex.join(workload)}")
                site.command(workload, LLVM_PROFILE_FILE=f"{scratch}/%m.profraw").run()
            if not (raw := sorted(path for path in scratch.iterdir() if path.stat().st_size)):
                raise MlinlineError(
                    "the workloads wrote no profile. Have them run a program of the build, "
                    "as {build}/NAME, that ends by itself. Clang must link that program."
                )
            if marked:
                raw.append(scratch / "mark.proftext")
                data.save(Profile((":ir",), (data.MARK,)), raw[-1], context.toolchain)
            files.write_bytes(self._root / name, data.merged(raw, context.toolchain))
        return self._root / name
