"""What the rest of the toolkit asks of a build, and how a recording answers."""

import contextlib
import copy
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mlinline.builds import supply
from mlinline.builds.host import Host
from mlinline.builds.sides import Side, Sides
from mlinline.compile import Flags
from mlinline.compile.flags import policy_files
from mlinline.compile.routes import Plugin
from mlinline.corpus import Skip, command
from mlinline.corpus.extract import Supply
from mlinline.model import Objective, Policy, objectives
from mlinline.record import elf, recorder, recording
from mlinline.record.recording import Command, Recording
from mlinline.replay import counterparts, offers, outline, proof, relink
from mlinline.replay.objects import Objects
from mlinline.replay.replay import Products, Replay
from mlinline.support import MlinlineError
from mlinline.toolchain import Context, calls, llvm, symbols
from mlinline.toolchain.calls import Graph

_FOR_TARGET = re.compile(r"-[fm]|--target")
_UNWINDS = re.compile(r"-funwind-tables(=\d)?|-fexceptions")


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


def _is_assembly(compile_: Command) -> bool:
    return any(word.endswith((".s", ".S")) for word in compile_.argv if word in compile_.inputs)


def _host(stored: Recording, context: Context) -> Host:
    """The build's compiler is never exchanged for ours."""
    programs = {os.path.realpath(each.argv[0]) for each in stored.compiles}
    for program in sorted(programs | {each.argv[0] for each in stored.links}):
        if not os.path.isfile(program):
            raise MlinlineError(f"the build used {program}, which is gone. Install it again.")
    if (banners := {llvm.banner_of(Path(each)) for each in programs}) != {stored.compiler}:
        raise MlinlineError(
            f"the build was recorded with {stored.compiler}, and its compilers are now "
            f"{' and '.join(sorted(banners))}. Record it again, with one Clang."
        )
    if any("-inliner-interactive-channel" in w for each in stored.compiles for w in each.argv):
        raise MlinlineError("the build runs through `mlinline launch`. Record it without that.")
    is_wasm = any(relink.is_wasm(stored, link) for link in stored.links)
    return Host.of(Path(min(programs)), context, is_wasm)


class Build:
    """Makes the programs again by replaying the recorded commands, and never in the user's tree.

    `kinds.opened` gives one, with a scratch folder that lasts as long as its block. `baseline`
    comes first, and proves that the replay gives the user's own programs. Then `remake` puts
    them into --out with any flags, and `adding` gives a copy whose commands all have more flags.
    """

    def __init__(self, stored: Recording, sides: Sides, scratch: Path, context: Context) -> None:
        self.host, self._sides = _host(stored, context), sides
        self.context = self.host.context  # The command's own, with the LLVM that trains for it.
        self.original = self  # The user's own build, without what is `added`.
        self.added = Flags()  # What it has that its baseline lacks.
        self._as_recorded = Replay(stored, scratch, self.context, Objects())
        self._replay = self._as_recorded.without_ours() or self._as_recorded
        self._choose_route()
        self.programs = stored.programs  # The names of the executables and shared libraries.
        self.warnings = recorder.gaps(stored)  # What a verdict on it leaves out.
        if self._replay is not self._as_recorded:
            self.warnings.append("the build already uses a policy, which the baseline leaves out")
        self.warnings += self.host.route.warnings
        is_full = any(each.lto == "full" for each in stored.compiles)
        if is_full and not self.host.route.reaches_links:
            self.warnings.append(
                "this linker can take no policy, and one in the compiles gains little under LTO"
            )
        self._baselines: dict[tuple[str, ...], Remade] = {}
        self._outlines: dict[tuple[Command, Flags], outline.Outline] = {}
        self._graphs: dict[tuple[Command, Flags], Graph] = {}

    def _choose_route(self) -> None:
        """Tell the plugin's route what this build's links are like."""
        if not self.host.route.has_advisor:
            return
        ltos = frozenset(
            each.lto for each in self._replay.stored.compiles if not _is_assembly(each)
        )
        obstacle = self._why_links_take_no_plugin() if any(ltos) else ""
        names_lld = any(ltos) and not obstacle and self._has_link_that_names_lld()
        self.host = replace(self.host, route=Plugin(self.context, ltos, obstacle, names_lld))

    @property
    def _finals(self) -> dict[str, Command]:
        return self._replay.stored.finals

    @property
    def _links(self) -> dict[str, Command]:
        return self._replay.stored.program_links

    @property
    def _deciding_links(self) -> list[Command]:
        """Those with LTO, if any. Another, such as that of a tool for the build, asks no policy."""
        links = self._links.values()
        return [*filter(self._lto_objects, links)] or [*links]

    def _own_binary(self, final: Command) -> Path | None:
        """What the user's build gave."""
        return self._replay.stored.file(final.digest)

    def _why_different(self, made: Products) -> str:
        changed = [
            each.output
            for each in self._as_recorded.stored.compiles
            if (file := made.files.get(each))
            and recording.digest_of(file.read_bytes()) != each.digest
        ]
        objects = (
            f"{len(changed)} objects differ, first {changed[0]}" if changed else "no object differs"
        )
        return (
            f"Of what it compiled, {objects}. The system's headers, libraries or tools may have "
            "changed, or the build does not repeat itself. Record it again."
        )

    def baseline(self, names: Sequence[str]) -> Remade:
        """Make the programs without a policy. Raises MlinlineError unless they are the user's."""
        if self.original is not self:
            return self.original.baseline(names)
        if (key := tuple(names)) in self._baselines:
            return self._baselines[key]
        finals = [self._as_recorded.stored.finals[name] for name in names]
        if faulty := [each for each in finals if each.fault]:
            raise MlinlineError(f"{recorder.no_verdict(faulty[0])}, or leave it out with --binary.")
        compiles = self._as_recorded.stored.compiles
        if any(word.startswith("-fthinlto-index=") for each in compiles for word in each.argv):
            raise MlinlineError(
                "this build generates ThinLTO's code in steps of its own (-fthinlto-index), which "
                "load no plugin and whose index cannot be made again. Record a build in which lld "
                "does that work, and build the policy into your toolchain."
            )
        if gone := [each.parent for each in self._policy_files if not each.exists()]:
            raise MlinlineError(
                f"the build follows a policy in {gone[0]}, which is gone. Run `mlinline flags` "
                "with that policy to restore it, or record the build again."
            )
        self.context.progress.note("Replaying the build without a policy")
        made = self._as_recorded.make(Flags())
        for final in finals:
            own = self._own_binary(final)
            if own and (found := proof.differences(self.context.toolchain, own, made.files[final])):
                raise MlinlineError(
                    f"without a policy, the replay does not give your {final.name}, so there is no "
                    f"verdict. What differs: {'; '.join(found[:4])}. {self._why_different(made)}"
                )
        if self._replay is not self._as_recorded:
            made = self._replay.make(Flags())
        return self._baselines.setdefault(key, self._place(made, self._sides.before.cleared()))

    def _after(self) -> Side:
        return self._sides.after.cleared()

    @property
    def _images(self) -> list[Command]:
        return [each for each in self._replay.stored.steps if each.is_image]

    def _place(self, made: Products, side: Side) -> Remade:
        for final in self._finals.values():
            side.put(final, made.files[final].read_bytes())
        for image in self._images:  # One of the old program would pass a check in this one's place.
            side.remove(image)
        frames = {name: made.frames[link] for name, link in self._links.items()}
        return Remade(side.folder, frames, made.audit)

    def remake(self, flags: Flags) -> Remade:
        """Make the programs with `flags` added, and nothing else changed."""
        return self._place(self._replay.make(flags), self._after())

    def runnable(self, flags: Flags) -> dict[str, str]:
        """The environment in which the programs last made load the libraries made with them."""
        made, side = self._replay.make(flags), self._sides.after
        for image in self._images:
            try:
                side.put(image, self._replay.step(image, made).read_bytes())
            except MlinlineError as error:
                self.context.progress.note(f"The check runs without {image.name}: {error}")
        shared = [self._finals[n] for n, link in self._links.items() if relink.makes_library(link)]
        if not shared:
            return {}
        names = [name for each in shared for name in (os.path.basename(each.name), *each.aliases)]
        for final in self._finals.values():
            content = made.files[final].read_bytes()
            side.put(final, elf.searching(content, {*names}))
        folders = [*dict.fromkeys(str((side.folder / each.name).parent) for each in shared)]
        inherited = os.environ.get("LD_LIBRARY_PATH")
        return {"LD_LIBRARY_PATH": os.pathsep.join([*folders, *([inherited] if inherited else [])])}

    @cached_property
    def counterparts(self) -> dict[str, set[Path]]:
        """For each name of a program or an image in a side's folder, the user's own files of it."""
        return counterparts.of(self._as_recorded.stored)

    def _why_links_take_no_plugin(self) -> str:
        if self.host.is_wasm:
            return "wasm-ld loads no plugin. Train a policy on this build."
        links = self._deciding_links
        if any(map(relink.has_distributor, links)):
            return (
                "distributed ThinLTO loads no plugin. Train a policy on this build, or build the "
                "policy into your toolchain."
            )
        for link in links:
            if not self._replay.loads_plugin(program := link.argv[0]):
                return (
                    f"that needs lld {llvm.major_in(self.host.banner)}, and {link.name} is linked "
                    f"by {program}. Switch the build to -fuse-ld=lld, or train a policy for it as "
                    "it is."
                )
        return ""

    @property
    def _policy_files(self) -> list[Path]:
        commands = self._as_recorded.stored.commands
        return policy_files([word for each in commands for word in (*each.argv, *each.driver)])

    @property
    def policy_in_use(self) -> Policy | None:
        """The one whose flags it has, if that is still to be had."""
        found = self._policy_files
        return Policy.load(found[0]) if found and found[0].exists() else None

    @property
    def links_past_clang(self) -> bool:
        """Whether a link finds lld in a way that the flags for Clang do not reach."""
        names_lld = isinstance(route := self.host.route, Plugin) and route.names_lld
        return names_lld or not all(link.driver for link in self._deciding_links)

    def _has_link_that_names_lld(self) -> bool:
        """Whether Clang runs an lld that it does not search for, as with --ld-path."""
        replay, major = self._replay, llvm.major_in(self.host.banner)
        return not all(
            relink.searches_for_lld(replay.stored, link, major, replay.folder())
            for link in self._deciding_links
            if link.driver and relink.is_lld(link.argv[0])
        )

    @property
    def has_x86_unwind_tables(self) -> bool:
        """Whether some compile writes them."""
        replay = self._replay
        # The driver is asked once for each set of options that can matter.
        kinds = {
            (each.argv[0], *filter(_FOR_TARGET.match, each.argv)): each
            for each in replay.stored.compiles
            if not _is_assembly(each)
        }
        for compile_ in kinds.values():
            with contextlib.suppress(Skip):
                arguments = replay.job(compile_, (), Products(), replay.folder()).arguments
                is_x86 = re.fullmatch(r"x86_64|i\d86", command.architecture(arguments))
                if is_x86 and any(map(_UNWINDS.fullmatch, arguments)):
                    return True
        return False

    def _lto_objects(self, link: Command) -> Counter[str]:
        """How many of its objects have each value of -flto=."""
        stored = self._replay.stored
        return Counter(
            maker.lto
            for part in stored.parts(link)
            if (maker := stored.maker(part.name, part.digest, link))
            and maker.lto
            # A fat object is also native code, which the link takes unless it is told otherwise.
            and ("-ffat-lto-objects" not in maker.argv or "--fat-lto-objects" in link.argv)
        )

    def lto(self, names: Sequence[str]) -> str:
        """The value of -flto= that most objects of these programs have, or ""."""
        kinds = sum((self._lto_objects(self._links[name]) for name in names), Counter[str]())
        if not kinds:
            return ""
        return "thin" if kinds["thin"] > kinds["full"] else "full"

    def objectives(self, names: Sequence[str]) -> list[Objective]:
        """Those for which a network can be trained on these programs, the default first."""
        if not (lto := self.lto(names)) or not self.host.route.reaches_links:
            return [objectives.COMPILE]
        if lto == "thin":
            return [objectives.THIN_LINK_AFTER_SHIPPED, objectives.THIN_BOTH, objectives.THIN_LINK]
        if self.takes_plan(names):
            return [objectives.FULL_LINK, objectives.FULL_LINK_OZ]
        return [objectives.FULL_LINK]

    def takes_plan(self, names: Sequence[str]) -> bool:
        """Whether the advisor would give any code of these programs the extra passes."""
        if not (lto := self.lto(names)) or not self.host.route.reaches_links:
            return False
        compiles = (each for each in self._replay.stored.compiles if each.lto)
        levels = {command.optimisation_level(each.argv) for each in compiles}
        return "-Oz" in levels if lto == "thin" else levels == {"-Oz"}

    def has(self, flags: Flags) -> bool:
        """Whether all its commands have these flags already."""
        stored = self._replay.stored
        compiles = (each for each in stored.compiles if not _is_assembly(each))
        return all({*flags.compile} <= {*each.argv} for each in compiles) and all(
            {*flags.for_linker} <= {*link.argv} for link in self._links.values()
        )

    def size(self, names: Sequence[str], flags: Flags) -> int:
        """The programs' linked bytes with `flags` added. Nothing is left in the output folder."""
        made = self._replay.make(flags)
        files = (made.files[self._finals[name]] for name in names)
        return sum(symbols.text_bytes(self.context.toolchain, file) for file in files)

    def supply(self, names: Sequence[str], objective: Objective, as_built: bool = False) -> Supply:
        """The modules and links of these programs, for a corpus.

        With `as_built`, objects that the build has left are not made again. They give the same
        code, but another digest.
        """
        links = list(dict.fromkeys(self._links[name] for name in names))
        return supply.of(self._replay, self.host, links, objective, as_built)

    @property
    def commands(self) -> Commands:
        stored = self._replay.stored
        compiles = [each.argv for each in stored.compiles if not _is_assembly(each)]
        links = self._links.values()
        drivers = [list(link.driver) for link in links if link.driver]
        return Commands(compiles, [link.argv for link in links], drivers)

    @property
    def _watched_links(self) -> dict[str, Command]:
        """Those of the programs, and those whose outputs are for other links."""
        stored = self._replay.stored
        others = {
            link.name or link.output: link
            for link in stored.links
            if (link.is_partial and link.name) or offers.lends_symbols(stored, link)
        }
        return {
            n: each for n, each in others.items() if each not in self._links.values()
        } | self._links

    def outlines(self, flags: Flags) -> dict[str, outline.Outline]:
        """What others rely on in each output of a link, with `flags` added."""
        links = self._watched_links
        for link in links.values():
            if (link, flags) not in self._outlines:
                self._outlines[link, flags] = outline.of(self._replay, link, flags)
        return {name: self._outlines[link, flags] for name, link in links.items()}

    def calls(self, name: str, flags: Flags) -> Graph:
        """Which function of this program calls which, with `flags` added."""
        if (key := (self._links[name], flags)) not in self._graphs:
            binary = outline.with_symbols(self._replay, *key)
            self._graphs[key] = calls.graph(self.context.toolchain, binary)
        return self._graphs[key]

    def function_bytes(self, name: str, flags: Flags) -> Counter[str]:
        """Those of this program with `flags` added, even if the build strips it."""
        binary = outline.with_symbols(self._replay, self._links[name], flags)
        return symbols.function_bytes(self.context.toolchain, binary)

    def adding(self, flags: Flags) -> "Build":
        """The same build with these flags too. Its baseline stays the user's own."""
        if flags == Flags():
            return self
        other = copy.copy(self)
        other._replay = self._replay.adding(flags)
        other.added = self.added + flags
        other._choose_route()
        return other
