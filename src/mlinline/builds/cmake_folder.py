"""A CMake build folder as a Build.

The user's tree is never written to, so the build that is recorded is a copy's, made from the same
cache. What that writes elsewhere, as into the sources, goes to a layer. The recording is then moved
to the user's path, which a program may hold, and must give the binaries that the user's folder has.
"""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mlinline.builds import cmake
from mlinline.builds.build import Build, Needs, Remade
from mlinline.builds.host import Host
from mlinline.builds.kept_recording import KeptRecording
from mlinline.builds.sides import Side, Sides
from mlinline.compile import Flags
from mlinline.record import in_place, recorder
from mlinline.record.recording import Command, Recording
from mlinline.replay.replay import Products
from mlinline.sandbox import Boundary, seal
from mlinline.support import MlinlineError, files, process, require_outside
from mlinline.toolchain import Context, build_tools

_PREFERRED = ("MinSizeRel", "Release", "RelWithDebInfo")


class CMakeFolder(Build):
    def __init__(
        self, folder: Path, sides: Sides, scratch: Path, context: Context, needs: Needs | None
    ) -> None:
        cache, self._folder, self._copy = cmake.Cache.of(folder), folder, sides.after.folder
        project = cmake.Project.of_build(folder)
        # A wrapper or a cache in the compiler's place shows its Clang only when it runs.
        if (clang := cmake.clang_of(folder)) and re.fullmatch(
            r"clang(-\d+)?", clang.resolve().name
        ):
            context = (host := Host.of(clang, context)).context
            if needs and needs.to_train:
                host.require_route()
        program = shutil.which(cache["CMAKE_COMMAND"]) or str(build_tools.ensure("cmake"))
        build = ["--parallel", str(context.jobs)]
        build += ["--target", *project.targets] if project.targets else []

        context.progress.note(f"Configuring a copy of {folder} in {self._copy}")
        require_outside(self._copy, cache.source)
        cmake.ask_for_model(sides.after.cleared().folder)
        if not files.is_public(str(folder / "CMakeCache.txt")):
            self._copy.chmod(files.PRIVATE_FOLDER)
        within = cmake.boundary(self._copy, is_repeat=True)
        configure = [
            program,
            f"-S{cache.source}",
            f"-B{self._copy}",
            "-G",
            cache["CMAKE_GENERATOR"],
        ]
        failure = f"CMake cannot configure a copy of {folder}. Use `mlinline record` on the build."
        with self._blaming_refusals():
            options = cache.options(self._copy).values()
            self._deeds = seal.deeds_in(process.run([*configure, *options], failure, within=within))
        found = cmake.configurations(self._copy)
        chosen = self._configuration(cache, {name: each.programs for name, each in found.items()})
        self._outside = {name[1:] for name in found[chosen].programs if os.path.isabs(name)}
        if needs:
            needs.require(
                [name.lstrip("/") for name in found[chosen].programs], found[chosen].compiles
            )
        failure = f"{cache.source} does not build. Mend it."
        if cmake.is_ours(folder):  # Not the user's tree, so it may be brought up to date.
            with self._blaming_refusals():
                cmake.run_build(
                    [program, "--build", folder, *build], folder, failure, is_repeat=True
                )
        own_path, own = (
            cache["CMAKE_CACHEFILE_DIR"],
            [folder / each for each in found[chosen].programs],
        )
        kept = KeptRecording(self._copy, own_path, [chosen, project.targets], own)
        if self._deeds or not (stored := kept.restored(scratch / "kept")):
            context.progress.note(f"Recording a copy of {folder} in {self._copy}")
            build = [program, "--build", str(self._copy), *build, "--config", chosen]
            stored = self._record(build, scratch / "recording", within, failure)
            stored = stored.relocated(str(self._copy), own_path)
            if not self._deeds:
                kept.keep(stored)
        super().__init__(stored, sides, scratch, context)

    def _record(self, build: Sequence[str], out: Path, within: Boundary, failure: str) -> Recording:
        with tempfile.TemporaryFile(dir=within.folder) as log, self._blaming_refusals():
            try:
                stored = recorder.record(build, out, self._copy, log, within)
            except recorder.BuildFailed as error:
                log.seek(0)
                said = process.tail(os.fsdecode(log.read()))
                raise MlinlineError(f"{failure}\n{said}") from error
            log.seek(0)
            self._deeds += seal.deeds_in(os.fsdecode(log.read()))
        self._require_own_outputs(stored.steps)
        return stored

    def _needs_outside(self, deed: str) -> str:
        return (
            f"the build in {self._folder} needs to {deed}, and a repeated build may not reach "
            "outside, so there is no verdict. Run a build that leaves out any upload under "
            "`mlinline record`, where it may download, and give that recording."
        )

    @contextlib.contextmanager
    def _blaming_refusals(self) -> Iterator[None]:
        try:
            yield
        except MlinlineError as error:
            if deeds := seal.deeds_in(str(error)):
                said = str(error).partition("\n")[2]
                raise MlinlineError(f"{self._needs_outside(deeds[0])}\n{said}") from error
            raise

    def _require_own_outputs(self, steps: Sequence[Command]) -> None:
        """A step may have swallowed a refusal, and have written something else."""
        for step in steps if self._deeds else ():
            own = step.name and in_place.digest_at(str(self._own_place(step.name)))
            if own and own != step.digest:
                raise MlinlineError(self._needs_outside(self._deeds[0]))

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

    def _own_place(self, name: str) -> Path:
        return Path("/", name) if name in self._outside else self._folder / name

    def _own_binary(self, final: Command) -> Path | None:
        return path if (path := self._own_place(final.name)).is_file() else None

    def _why_different(self, made: Products) -> str:
        if self._deeds:
            return f"It may be that {self._needs_outside(self._deeds[0])}"
        return (
            f"If the sources or the options have changed, run `cmake --build {self._folder}` "
            "first. If its programs hold the time, use `mlinline record`."
        )

    def baseline(self, names: Sequence[str]) -> Remade:
        unbuilt = [name for name in names if not self._own_place(name).is_file()]
        warning = f"{self._folder} has no {', '.join(unbuilt[:3])} to prove the baseline against"
        if unbuilt and warning not in self.warnings:
            self.warnings.append(warning)
        return super().baseline(names)

    def _after(self) -> Side:
        """The copy, so that a check finds CTest's files and all else that the build made."""
        return self._sides.after

    def runnable(self, flags: Flags) -> dict[str, str]:
        # CTest must not run the user's own file of a program that lies outside the build folder.
        for file in self._copy.rglob("CTestTestfile.cmake") if self._outside else ():
            text = os.fsdecode(file.read_bytes())
            for name in self._outside:
                text = text.replace(f'"/{name}"', f'"{self._copy / name}"')
            files.write_bytes(file, os.fsencode(text))
        return super().runnable(flags)
