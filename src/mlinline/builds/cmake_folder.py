"""A CMake build folder as a Build.

The user's tree is never written to, so the build that is recorded is a copy's, made from the same
cache. The recording is then moved to the user's path, which a program may hold, and must give
the binaries that the user's folder has.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mlinline.builds import cmake, recorder
from mlinline.builds.build import Needs, Remade
from mlinline.builds.host import Host
from mlinline.builds.recorded import AFTER, RecordedBuild
from mlinline.builds.recording import Command
from mlinline.builds.replay import Products
from mlinline.support import MlinlineError, process
from mlinline.toolchain import Context, build_tools

_PREFERRED = ("MinSizeRel", "Release", "RelWithDebInfo")


class CMakeFolder(RecordedBuild):
    def __init__(
        self, folder: Path, out: Path, scratch: Path, context: Context, needs: Needs | None
    ) -> None:
        cmake.require_apart(out, folder)
        cache, self._folder, self._copy = cmake.Cache.of(folder), folder, out.resolve() / AFTER
        project = cmake.Project.of_build(folder)
        # A wrapper or a cache in the compiler's place shows its Clang only when it runs.
        if (clang := cmake.clang_of(folder)) and re.fullmatch(
            r"clang(-\d+)?", clang.resolve().name
        ):
            context = Host.of(clang, context).context
        program = shutil.which(cache["CMAKE_COMMAND"]) or str(build_tools.ensure("cmake"))
        build = ["--parallel", str(context.jobs)]
        build += ["--target", *project.targets] if project.targets else []

        context.progress.note(f"Recording a copy of {folder} in {self._copy}")
        cmake.claim(self._copy, project, context.toolchain, afresh=True)
        configure = [
            program,
            f"-S{cache.source}",
            f"-B{self._copy}",
            "-G",
            cache["CMAKE_GENERATOR"],
        ]
        failure = f"CMake cannot configure a copy of {folder}. Use `mlinline record` on the build."
        process.run([*configure, *cache.options(self._copy).values()], failure)
        found = cmake.configurations(self._copy)
        chosen = self._configuration(cache, {name: each.programs for name, each in found.items()})
        if needs:
            needs.require(found[chosen].programs, found[chosen].compiles)
        if cmake.is_ours(folder):  # Not the user's tree, so it may be brought up to date.
            process.run([program, "--build", folder, *build], f"{cache.source} does not build.")
        build = [program, "--build", str(self._copy), *build, "--config", chosen]
        with tempfile.TemporaryFile() as log:
            try:
                stored = recorder.record(build, scratch / "recording", self._copy, log)
            except recorder.BuildFailed as error:
                log.seek(0)
                said = process.tail(os.fsdecode(log.read()))
                raise MlinlineError(f"{cache.source} does not build. Mend it.\n{said}") from error
        moved = stored.relocated(str(self._copy), cache["CMAKE_CACHEFILE_DIR"])
        super().__init__(moved, out, scratch, context)

    def _configuration(self, cache: cmake.Cache, artifacts: dict[str, list[str]]) -> str:
        """Of several, an optimised one that the user has built."""
        order = [cache["CMAKE_DEFAULT_BUILD_TYPE"], *_PREFERRED, *artifacts]
        return min(
            artifacts,
            key=lambda name: (
                name == "Debug",
                not any((self._folder / each).is_file() for each in artifacts[name]),
                order.index(name),
            ),
        )

    def _own_binary(self, link: Command) -> Path | None:
        return path if (path := self._folder / link.name).is_file() else None

    def _why_different(self, made: Products) -> str:
        return (
            f"If the sources or the options have changed, run `cmake --build {self._folder}` "
            "first. If the build edits its programs, or they hold the time, use `mlinline record`."
        )

    def baseline(self, names: Sequence[str]) -> Remade:
        unbuilt = [name for name in names if not (self._folder / name).is_file()]
        warning = f"{self._folder} has no {', '.join(unbuilt[:3])} to prove the baseline against"
        if unbuilt and warning not in self.warnings:
            self.warnings.append(warning)
        return super().baseline(names)

    def _after(self) -> Path:
        """The copy, so that a check finds CTest's files and all else that the build made."""
        return self._copy
