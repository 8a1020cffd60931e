"""Runs workloads on one form of a build's programs."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlinline.builds.build import Build
from mlinline.compile import Flags
from mlinline.profile.folder import Workload
from mlinline.support import files, timing


@dataclass(frozen=True)
class Site:
    """A folder with programs, and the environment in which they load their own libraries."""

    folder: Path
    env: Mapping[str, str]

    @staticmethod
    def of(build: Build, flags: Flags) -> "Site":
        """It lasts until the build makes its programs again."""
        folder = build.remake(flags).folder
        return Site(folder, build.runnable(flags))

    def copied(self, folder: Path) -> "Site":
        old, new = str(self.folder), str(folder)
        shutil.copytree(old, new, symlinks=True)
        for file in folder.rglob("CTestTestfile.cmake"):  # Or CTest would run the old programs.
            files.put(file, file.read_bytes().replace(os.fsencode(old), os.fsencode(new)))
        return Site(folder, {name: value.replace(old, new) for name, value in self.env.items()})

    def command(self, workload: Workload, **env: str) -> timing.Command:
        argv = [word.replace("{build}", str(self.folder)) for word in workload]
        return timing.Command(argv, self.folder, {**self.env, **env})
