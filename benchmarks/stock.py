"""Builds the benchmark programs, and keeps each build for later runs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from build_kinds import Kind
from harness import CONTEXT, LOG, record
from programs import Program

from mlinline.builds import cmake
from mlinline.record import recording
from mlinline.support import files, process
from mlinline.toolchain import symbols


@dataclass(frozen=True)
class Stock:
    """A program's build without a policy. All that is measured on it goes below `folder`."""

    program: Program
    source: Path
    folder: Path

    @property
    def build(self) -> Path:
        return self.folder / "build"

    @property
    def recording(self) -> Path:
        return self.folder / "recording"

    @property
    def linked_bytes(self) -> int:
        return symbols.text_bytes(CONTEXT.toolchain, self.build / self.program.binary)

    def bytes_by_hand(self, changed: Program, name: str, env: Mapping[str, str] = {}) -> int:
        """The size of another build of the same source, which must pass the program's check."""
        files.remove_folder(build := self.folder / name)
        command = cmake.configured(changed.prepare(self.source), build, CONTEXT)
        process.run(command, f"{changed.name} does not build in {build}.", env=env)
        check = changed.check_command(self.source, str(build))
        process.run(check, f"{changed.name} fails its check in {build}.", cwd=build)
        return symbols.text_bytes(CONTEXT.toolchain, build / changed.binary)


def recorded(program: Program, out: Path) -> Stock:
    """Its folder is named after its settings, so that kinds of build can share it."""
    source = out / program.name / "source"
    project = program.prepare(source, LOG)
    key = hashlib.sha256(repr((CONTEXT.toolchain.banner, project)).encode()).hexdigest()[:8]
    name = f"{program.level.removeprefix('-')}-{program.lto or 'no'}-lto-{key}"
    stock = Stock(program, source, out / program.name / name)
    if not recording.is_recording(stock.recording):
        files.remove_folder(stock.build)  # A recording must see every compile.
        record(cmake.configured(project, stock.build, CONTEXT), stock.build, stock.recording)
    return stock


def smallest(kind: Kind, name: str, out: Path) -> Stock:
    """Of the ways in which this kind builds the program."""
    builds = (recorded(program, out) for program in kind.variants(name))
    return min(builds, key=lambda stock: stock.linked_bytes)
