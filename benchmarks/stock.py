"""Builds the benchmark programs as a user would, with and without a policy's flags."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from build_kinds import Kind
from harness import CONTEXT, children_cpu_s, record
from programs import Program

from mlinline.compile import following
from mlinline.model import Policy
from mlinline.record import recording
from mlinline.support import files, process
from mlinline.toolchain import symbols


class Sizes(NamedTuple):
    whole: int  # The `text` column of llvm-size.
    code: int  # The executable sections.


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

    def sizes(self, build: Path | None = None) -> Sizes:
        toolchain, binary = CONTEXT.toolchain, (build or self.build) / self.program.binary
        code = filter(symbols.is_code, symbols.rows_of(toolchain, binary, "Section"))
        return Sizes(symbols.text_bytes(toolchain, binary), sum(each["Size"] for each in code))

    def check(self, build: Path) -> None:
        """Raises MlinlineError."""
        if argv := self.program.check_command(self.source, str(build)):
            process.run(argv, f"{self.program.name} fails its check in {build}.", cwd=build)

    def rebuild(self, changed: Program, build: Path, env: Mapping[str, str] = {}) -> None:
        """Build the same source anew, in the folder `build`."""
        files.remove_folder(build)
        command = changed.configured(self.source, build, CONTEXT)
        process.run(command, f"{changed.name} does not build in {build}.", cwd=build, env=env)

    def relink(self, policy: Policy | None, build: Path) -> float:
        """Link the same objects again, in the folder `build`. Returns the link's CPU seconds."""
        files.remove_folder(build)
        shutil.copytree(self.build, build, symlinks=True, copy_function=os.link)
        (build / self.program.binary).unlink()
        links = recording.load(self.recording).links
        link = next(each for each in reversed(links) if each.name == self.program.binary)
        ours = following(CONTEXT.toolchain, policy).lld if policy else ()
        before_s = children_cpu_s()
        process.run([*link.argv, *ours], f"{self.program.name} does not link.", cwd=build)
        return children_cpu_s() - before_s


def recorded(program: Program, out: Path) -> Stock:
    """Its folder is named after its settings, so that kinds of build can share it."""
    unlike = {"target": program.target.name, "check": None, "clang": CONTEXT.toolchain.banner}
    settings = vars(program) | unlike
    key = hashlib.sha256(repr(settings).encode()).hexdigest()[:8]
    name = f"{program.level.removeprefix('-')}-{program.lto or 'no'}-lto-{key}"
    stock = Stock(program, out / program.name / "source", out / program.name / name)
    if not recording.is_recording(stock.recording):
        files.remove_folder(stock.build)  # A recording must see every compile.
        record(program.configured(stock.source, stock.build, CONTEXT), stock.build, stock.recording)
    return stock


def smallest(kind: Kind, name: str, out: Path) -> Stock:
    """Of the ways in which this kind builds the program."""
    builds = (recorded(program, out) for program in kind.variants(name))
    return min(builds, key=lambda stock: stock.sizes().whole)
