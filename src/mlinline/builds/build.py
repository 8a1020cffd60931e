"""What the rest of the toolkit asks of a build."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from mlinline.builds.host import Host
from mlinline.compile import Flags
from mlinline.corpus import command
from mlinline.corpus.extract import Supply
from mlinline.model import Objective, Policy
from mlinline.replay.outline import Outline
from mlinline.support import MlinlineError
from mlinline.toolchain import Context
from mlinline.toolchain.calls import Graph


@dataclass(frozen=True)
class Remade:
    """One side of a comparison."""

    folder: Path  # Holds each program under its name.
    frames: Mapping[str, Counter[str]]  # For each program, its functions' bytes of stack.
    audit: list[str]  # What the plugin wrote to MLINLINE_AUDIT.


@dataclass(frozen=True)
class Needs:
    """What a command asks of a build."""

    binaries: Sequence[str] = ()  # None listed: all that it links, and at least one.
    to_train: bool = False

    def require(self, programs: Sequence[str], compiles: Sequence[Sequence[str]] = ()) -> list[str]:
        """Return the programs to measure. `compiles` has the words of each, if they are known."""
        names = list(dict.fromkeys(map(os.path.normpath, self.binaries)))
        for name in names:
            if name not in programs:
                raise MlinlineError(
                    f"the build makes no {name}. Give a path relative to the build folder; "
                    f"it links: {', '.join(programs) or 'nothing'}."
                )
        if not programs:
            raise MlinlineError(
                "the build links no program or shared library, so there is no linked size to "
                "compare. Record a command that links one, or turn one on with a CMake option "
                "such as -DBUILD_SHARED_LIBS=ON."
            )
        levels = set(map(command.optimisation_level, compiles))
        if self.to_train and levels == {"-O0"}:
            raise MlinlineError(
                "the build is not optimised, and at -O0 nothing is inlined. Build with -Oz."
            )
        is_profiled = any(re.match("-fprofile.*-use", word) for argv in compiles for word in argv)
        if self.to_train and levels and not levels & {"-Oz", "-Os"} and not is_profiled:
            raise MlinlineError(
                f"the build is optimised for speed ({', '.join(sorted(levels))}), and a policy "
                "leaves such code alone. Build with -Oz or -Os, or use `mlinline profile run`."
            )
        return names or list(programs)


class Commands(NamedTuple):
    """The words of each, from its program on."""

    compiles: list[list[str]]
    links: list[list[str]]
    drivers: list[list[str]]  # Of the links that Clang started.


class Build(Protocol):
    """It works below an output folder of ours, and never in the user's tree."""

    @property
    def context(self) -> Context:
        """The command's own, with the LLVM that trains for it."""

    @property
    def host(self) -> Host: ...

    @property
    def programs(self) -> list[str]:
        """The names of the executables and shared libraries."""

    @property
    def warnings(self) -> list[str]:
        """What a verdict on it leaves out."""

    @property
    def policy_in_use(self) -> Policy | None:
        """The one whose flags it has, if that is still to be had."""

    @property
    def links_past_clang(self) -> bool:
        """Whether a link finds lld in a way that the flags for Clang do not reach."""

    @property
    def has_x86_unwind_tables(self) -> bool:
        """Whether some compile writes them."""

    def lto(self, names: Sequence[str]) -> str:
        """The value of -flto= that most objects of these programs have, or ""."""

    def objectives(self, names: Sequence[str]) -> list[Objective]:
        """Those for which a network can be trained on these programs, the default first."""

    def supply(self, names: Sequence[str], objective: Objective, as_built: bool = False) -> Supply:
        """The modules and links of these programs, for a corpus.

        With `as_built`, objects that the build has left are not made again. They give the same
        code, but another digest.
        """

    def baseline(self, names: Sequence[str]) -> Remade:
        """Make the programs without a policy. Raises MlinlineError unless they are the user's."""

    def has(self, flags: Flags) -> bool:
        """Whether all its commands have these flags already."""

    def size(self, names: Sequence[str], flags: Flags) -> int:
        """The programs' linked bytes with `flags` added. Nothing is left in the output folder."""

    def remake(self, flags: Flags) -> Remade:
        """Make the programs with `flags` added, and nothing else changed."""

    def runnable(self, flags: Flags) -> dict[str, str]:
        """The environment in which the programs last made load the libraries made with them."""

    @property
    def counterparts(self) -> Mapping[str, Collection[Path]]:
        """For each name of a program or an image in a side's folder, the user's own files of it."""

    @property
    def commands(self) -> Commands: ...

    def outlines(self, flags: Flags) -> dict[str, Outline]:
        """What others rely on in each output of a link, with `flags` added."""

    def calls(self, name: str, flags: Flags) -> Graph:
        """Which function of this program calls which, with `flags` added."""

    @property
    def original(self) -> "Build":
        """The user's own build, without what is `added`."""

    def adding(self, flags: Flags) -> "Build":
        """The same build with these flags too. Its baseline stays the user's own."""

    @property
    def added(self) -> Flags:
        """What it has that its baseline lacks."""
