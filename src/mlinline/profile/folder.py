"""What `mlinline profile build` writes: a build for speed, and its profile."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.builds import cmake, kinds
from mlinline.builds.build import Build, Needs
from mlinline.builds.cmake import Project
from mlinline.compile import Flags
from mlinline.profile import data
from mlinline.record import recording
from mlinline.support import Format, MlinlineError, files, limits, outputs
from mlinline.toolchain import Context, Toolchain

_RECORD = "mlinline-profile.json"
_FORMAT = Format("folder from `mlinline profile build`", "Run that first.")
_GUIDED = "guided"

Workload = Sequence[str]
"""A command. It runs in a folder with the programs, which `{build}` also names."""

Source = Project | Path
"""A CMake project, or a recording."""


def source_in(path: Path, out: Path, options: Sequence[str], targets: Sequence[str]) -> Source:
    """A recording, the project of a source folder at -O2, or as a build folder configures it."""
    if not cmake.is_cmake_build(path) and not recording.is_recording(path):
        return Project.for_speed(path, options, targets)
    cmake.require_apart(out, path)
    if recording.is_recording(path):
        if options or targets:
            raise MlinlineError(
                f"{path} is a recording, whose options and targets are settled. Leave out "
                "--cmake-option and --target, or record the build that you want."
            )
        return path
    own = Project.of_build(path)
    return Project(own.source, (*own.options, *options), tuple(targets or own.targets))


@dataclass(frozen=True)
class Folder:
    root: Path

    @staticmethod
    def around(path: Path) -> "Folder | None":
        """The one that `path` is, or whose build with the profile it names."""
        path = path.resolve()
        roots = [path, *(each.parent for each in (path, path.parent) if each.name == _GUIDED)]
        return next((Folder(root) for root in roots if (root / _RECORD).is_file()), None)

    @staticmethod
    def made(
        root: Path, source: Source, workloads: Sequence[Workload], percent: float, context: Context
    ) -> "Folder":
        """With the build for speed, and no profile yet."""
        what = "a folder that `mlinline profile` made"
        outputs.require_replaceable(root, lambda old: (old / _RECORD).is_file(), what)
        record = {**_FORMAT.stamp, "workloads": workloads, "cutoff_percent": percent}
        before = root / "before"
        if isinstance(source, Path):
            outputs.require_outside(root, source)
            source = recording.load(source).root
        files.write_json(root / _RECORD, record)
        if isinstance(source, Path):
            outputs.publish(source, before)
        else:
            if recording.is_recording(before):
                files.remove_folder(before)
            cmake.build(source, before, context)
        return Folder(root)

    @property
    def profile(self) -> Path:
        return self.root / "profile.profdata"

    @property
    def guided(self) -> Path:
        """Holds the programs that were made with the profile, and stands for that build."""
        return self.root / _GUIDED

    def build_for_speed(self, context: Context) -> Path:
        self.record()
        before = self.root / "before"
        if not before.exists() and cmake.is_ours(self.guided):  # As release 0.1 left it.
            cmake.build(replace(Project.of_build(self.guided), flags=()), before, context)
        return before

    def record(self) -> tuple[list[list[str]], float]:
        """Its workloads, and its cold cut-off in percent."""
        with _FORMAT.reading(self.root):
            _FORMAT.check(record := limits.read_json(self.root / _RECORD), self.root)
            return list(record["workloads"]), float(record["cutoff_percent"])

    def flags(self, toolchain: Toolchain) -> Flags:
        return Flags(tuple(data.flags(self.profile, self.record()[1], toolchain)))

    def with_profile(self, for_speed: Build) -> Build:
        return for_speed.adding(self.flags(for_speed.context.toolchain))


@contextlib.contextmanager
def opened(
    path: Path, out: Path | None, context: Context, needs: Needs | None = None
) -> Iterator[Build]:
    """As `kinds.opened`, but `path` may also name a folder's build with the profile."""
    if folder := Folder.around(path):
        # Without the profile it is built for speed, which training would refuse.
        path, needs = folder.build_for_speed(context), needs and Needs(needs.binaries)
    with kinds.opened(path, out, context, needs) as build:
        yield folder.with_profile(build) if folder else build
