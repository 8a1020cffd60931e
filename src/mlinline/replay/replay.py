"""Makes a recording's programs again, with or without more flags."""

import itertools
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

from mlinline.compile import Flags, channel, flags, hazards
from mlinline.corpus import Skip
from mlinline.model import Policy
from mlinline.record import archives
from mlinline.record.recording import Command, Recording, digest_of
from mlinline.replay import derived, relink, restep
from mlinline.replay.objects import Objects
from mlinline.replay.recompile import Job
from mlinline.support import MlinlineError, files, process
from mlinline.toolchain import Context

_NONE = Flags()


@dataclass
class Products:
    """What commands gave in a replay. A compile that is not C or C++ gives nothing new."""

    files: dict[Command, Path] = field(default_factory=dict)
    frames: dict[Command, Counter[str]] = field(default_factory=dict)
    audit: list[str] = field(default_factory=list)
    sides: dict[str, Path] = field(default_factory=dict)  # By their recorded digests.
    flags: Flags = _NONE  # That the compiles got.

    def copy(self) -> "Products":
        parts = dict(self.files), dict(self.frames), list(self.audit), dict(self.sides)
        return Products(*parts, self.flags)


class Replay:
    """Runs a recording's commands again in a scratch folder, which must outlive it.

        replay = Replay(stored, scratch, context, Objects())
        replay.make(Flags()).files[link]            # the user's own program
        replay.make(Flags(("-Oz",))).files[link]    # the same, had the build got that flag

    It keeps all that it has made, so each set of flags is built once. Compiles go through
    `Objects`, and so do not run if any earlier command has run the same.
    """

    def __init__(
        self, stored: Recording, scratch: Path, context: Context, objects: Objects
    ) -> None:
        self.stored, self.context, self._objects = stored, context, objects
        self._scratch, self._numbers = scratch, itertools.count()
        self._linked: dict[Flags, Products] = {}
        self._compiled: dict[Flags, Products] = {}
        self._steps = restep.Steps(stored, self.folder)
        self._derived = derived.Checks(stored, context, self.folder)
        self._makers = cache(stored.makers_of_inputs)
        self.loads_plugin = cache(partial(relink.loads_plugin, stored))

    def folder(self) -> Path:
        (folder := self._scratch / str(next(self._numbers))).mkdir()
        return folder

    def compiles_behind(self, maker: Command) -> list[Command]:
        """The compiles whose code is in the object that `maker` gave."""
        stored = self.stored
        if maker in stored.linked:
            parts = stored.parts(maker) if maker.is_partial else ()
            earlier = [stored.maker(part.name, part.digest, maker) for part in parts]
        else:
            # A step may edit an object, and an assembler take what `clang -S` wrote.
            is_step = maker in stored.steps
            earlier = [
                each
                for each in self._makers(maker)
                if is_step or ("-S" in each.argv and each not in stored.steps)
            ]
            if not earlier and not is_step:
                return [maker]
        return [found for each in earlier if each for found in self.compiles_behind(each)]

    def _variant(
        self,
        for_driver: Callable[[Sequence[str]], list[str]],
        for_linker: Callable[[Command], list[str]],
    ) -> "Replay":
        """A replay with other words in the commands.

        Their digests still name the old outputs, which is how a replay knows each one's maker.
        """
        compiles = [replace(each, argv=for_driver(each.argv)) for each in self.stored.compiles]
        links = [
            replace(each, argv=for_linker(each), driver=tuple(for_driver(each.driver)))
            if each.driver
            else replace(each, argv=for_linker(each))
            for each in self.stored.links
        ]
        other = replace(self.stored, compiles=compiles, links=links)
        return Replay(other, self.folder(), self.context, self._objects)

    def without_ours(self) -> "Replay | None":
        """The same build without the flags of a policy that it already uses, if it does."""
        commands = self.stored.compiles + self.stored.links
        if all(flags.without_ours(each.argv) == each.argv for each in commands):
            return None
        return self._variant(flags.without_ours, lambda link: flags.without_ours(link.argv))

    def adding(self, more: Flags) -> "Replay":
        """The same build, had it been given these flags too."""
        is_lto = any(word.startswith("-flto") for word in more.compile)

        def for_linker(link: Command) -> list[str]:
            if not link.driver or (link.is_partial and not is_lto):
                return [*link.argv, *more.for_linker]
            # A compile's flag can change the link too, as by a run-time library.
            return relink.through_driver(self.stored, link, more, self.folder())

        return self._variant(lambda argv: flags.added(argv, more.compile + more.link), for_linker)

    @cached_property
    def _waves(self) -> list[list[Command]]:
        """The compiles that depend on no link. Each wave reads only what earlier ones made."""
        depths: dict[Command, int] = {}
        for command in sorted(self.stored.compiles, key=lambda each: each.order):
            if all(each in depths for each in self._makers(command)):
                depths[command] = max((depths[e] + 1 for e in self._makers(command)), default=0)
        waves: list[list[Command]] = [[] for _ in range(max(depths.values(), default=0) + 1)]
        for command, depth in depths.items():
            waves[depth].append(command)
        return waves

    @cached_property
    def _read_by_compiles(self) -> set[Command]:
        return {maker for each in self.stored.compiles for maker in self._makers(each)}

    @cached_property
    def _after_waves(self) -> list[Command]:
        """All else that a program needs, in the build's order."""
        stored = self.stored
        needed = {*stored.compiles, *stored.links, *stored.finals.values()}
        needed |= {each for each in stored.steps if each.is_pinned}
        for command in sorted(stored.commands, key=lambda each: -each.order):
            if command in needed:
                needed.update(self._makers(command))
        return sorted(needed.difference(*self._waves), key=lambda each: each.order)

    def _made(self, made: Products, reader: Command) -> relink.Made:
        def find(name: str, digest: str) -> Path | None:
            if not (maker := self.stored.maker(name, digest, reader)):
                return None
            return made.files.get(maker) if maker.digest == digest else made.sides.get(digest)

        return find

    def _contents(self, command: Command, made: Products) -> Mapping[str, Path]:
        find = self._made(made, command)
        return {n: find(n, each) or self.stored.file(each) for n, each in command.inputs.items()}

    def job(self, command: Command, more: Sequence[str], made: Products, scratch: Path) -> Job:
        """Raises Skip."""
        return Job.of(command, self._contents(command, made), more, scratch)

    def _launched(
        self, compiles: Sequence[Command], policy: Policy, given: Flags, made: Products
    ) -> dict[Command, hazards.Clearance]:
        """What the launcher would do with each compile."""
        if given.without_rules:
            return {each: [] for each in compiles}

        def tried(command: Command) -> hazards.Clearance:
            try:
                job = self.job(command, given.compile, made, scratch := self.folder())
            except Skip:
                return []
            found = hazards.clearance(job.arguments, policy, job.run, scratch)
            shutil.rmtree(scratch)
            return found

        # It decides for a whole command, which can compile several files.
        by_command = defaultdict(list)
        results = process.in_parallel(tried, compiles, self.context.jobs)
        for each, found in zip(compiles, results, strict=True):
            by_command[*each.argv, each.directory].append(found)
        return {c: hazards.for_command(by_command[*c.argv, c.directory]) for c in compiles}

    def _compile(self, compiles: Sequence[Command], given: Flags, made: Products) -> None:
        """Run compiles that do not depend on each other, and add what they give to `made`."""
        policy, more = given.launched and Policy.load(given.launched), given.compile
        cleared = self._launched(compiles, policy, given, made) if policy else {}

        def one(command: Command) -> None:
            scratch = self.folder()
            keeping = cleared.get(command)
            agent = channel.Follower(policy) if policy and keeping is not None else None
            try:
                job = self.job(command, [*more, *(keeping or ())], made, scratch)
                out = scratch / "out.o"
                if agent:
                    compiled = job.make(out, given.env, agent)
                    made.audit.append(agent.audit)
                else:
                    compiled = self._objects.make(job, out, given.env)
                made.files[command], made.frames[command] = out, compiled.frames
                made.audit.extend(compiled.audit)
                self._derived.require_pinned_stays(command, out)
            except Skip as skip:
                if skip.cause != "not C or C++":
                    how = f"with {process.command_line(more)}" if more else "as it was recorded"
                    raise MlinlineError(
                        f"cannot make {command.output} again {how}: {skip.cause} ({skip.detail}). "
                        "Check that its Clang and system headers are as when it was recorded."
                    ) from skip
                if self._makers(command):  # Assembly that takes in what was made anew.
                    self.step(command, made)
            if command not in self._read_by_compiles:  # Those name their sources in the mirror.
                shutil.rmtree(scratch / "root")

        for done, _ in enumerate(process.in_parallel(one, compiles, self.context.jobs), 1):
            self.context.progress.status(f"Compiling again: {done} of {len(compiles)}")

    def compile(self, given: Flags = _NONE) -> Products:
        """Run every compile that depends on no link with these flags too, once."""
        key = replace(given, link=(), lld=()) if given.compile or given.launched else _NONE
        if key not in self._compiled:
            made = Products(flags=key)
            for wave in self._waves:
                self._compile(wave, key, made)
            self._compiled[key] = made
        return self._compiled[key]

    def step(self, step: Command, made: Products) -> Path:
        """Run it, after any steps before it that have not run, and add its output to `made`."""
        for earlier in self._makers(step):
            if earlier not in made.files and earlier in self.stored.steps:
                self.step(earlier, made)

        def again(more: tuple[str, ...]) -> Path:
            other, given = made.copy(), replace(made.flags, compile=(*made.flags.compile, *more))
            self._compile(
                [c for c in self._makers(step) if c in self.stored.compiles], given, other
            )
            return self._steps.run(step, self._step_inputs(step, other))

        contents = self._step_inputs(step, made)
        try:
            output = self._steps.run(step, contents)
        except restep.StepFailed:
            self._derived.require_same_kinds(step, contents, None, again)
            raise
        if digest_of(output.read_bytes()) != step.digest:
            self._derived.require_same_kinds(step, contents, output, again)
        self._derived.require_pinned_stays(step, output)
        made.files[step] = output
        return output

    def _step_inputs(self, step: Command, made: Products) -> dict[str, Path]:
        contents = self._contents(step, made)
        return {name: self._renewed(file, step, made) for name, file in contents.items()}

    def _renewed(self, file: Path, reader: Command, made: Products) -> Path:
        """The same file, unless it is an archive of which a member was made anew."""
        if not (content := file.read_bytes()).startswith(archives.REGULAR):
            return file
        find, old = self._made(made, reader), archives.members(content)
        remade = (find(each.name, digest_of(each.content)) for each in old)
        new = [
            each._replace(content=path.read_bytes()) if path else each
            for each, path in zip(old, remade, strict=True)
        ]
        if new == old:
            return file
        files.put(file := self.folder() / "renewed.a", archives.unindexed(new))
        tool = self.context.toolchain.tool("llvm-ar")
        process.run([tool, "s", file], f"cannot make an archive for {reader.output} again.")
        return file

    def link(
        self,
        link: Command,
        argv: Sequence[str],
        made: Products,
        more: Flags = _NONE,
        instead: Mapping[str, Path] = {},  # Files to read in place of these inputs.
    ) -> relink.Linked:
        """Run `argv` in the link's place, and add what it gives to `made`."""
        scratch, plain = self.folder(), self._made(made, link)
        named = dict(instead)
        for name in relink.named_by_path(self.stored, link):
            maker = self.stored.maker(name, link.inputs[name], link)
            if library := maker and self.stored.link_of(maker):
                # A soname puts the old path into the output, wherever the library now is.
                named[name] = self.link(
                    library, [*library.argv, "-soname", name], made.copy()
                ).output
        (audit := scratch / "audit").touch()
        linked = relink.run(
            self.stored,
            link,
            argv,
            lambda name, digest: named.get(name) or plain(name, digest),
            scratch,
            self.context.toolchain,
            {"MLINLINE_AUDIT": str(audit), **more.env},
        )
        frames = Counter(linked.frames)
        for part in self.stored.parts(link):
            if maker := self.stored.maker(part.name, part.digest, link):
                for compile_ in self.compiles_behind(maker):
                    frames |= made.frames.get(compile_, Counter())
        made.sides |= {digest: linked.mirror.place(name) for name, digest in link.sides.items()}
        made.files[link], made.frames[link] = linked.output, frames
        made.audit += audit.read_text().splitlines()
        return linked

    def make(self, more: Flags) -> Products:
        """Run the whole build with `more` flags, once."""
        if more not in self._linked:
            self._linked[more] = self._finish(self.compile(more).copy(), self._after_waves, more)
        return self._linked[more]

    def inputs_of_links(self, more: Flags) -> Products:
        """What `make` gives for others to read. The build's own objects serve, if unchanged."""
        if more in self._linked:
            return self._linked[more]
        read = {maker for each in self.stored.commands for maker in self._makers(each)}
        made = (more == _NONE and self._left_by_build()) or self.compile(more).copy()
        return self._finish(made, [each for each in self._after_waves if each in read], more)

    def _left_by_build(self) -> Products | None:
        made, folder = Products(), self.folder()
        for number, command in enumerate(itertools.chain(*self._waves)):
            try:
                content = Path(command.directory, command.output).read_bytes()
            except OSError:
                return None
            if digest_of(content) != command.digest or command in self._read_by_compiles:
                return None
            made.files[command] = folder / f"{number}.o"
            files.put(made.files[command], content)
        return made

    def _finish(self, made: Products, commands: Sequence[Command], more: Flags) -> Products:
        for done, command in enumerate(commands):
            self.context.progress.status(f"Linking again: {done} of {len(commands)}")
            if command in self.stored.linked:
                self.link(command, self.linker_words(command, more), made, more)
            elif command in self.stored.steps:
                self.step(command, made)
            else:
                self._compile([command], more, made)
        return made

    def linker_words(self, link: Command, more: Flags) -> list[str]:
        other_linker = "-fuse-ld=lld" in more.link and not relink.is_lld(link.argv[0])
        # The driver hands its level on to LTO.
        is_lto = bool(link.driver) and any(each.lto for each in self.stored.compiles)
        other_level = is_lto and any(word.startswith("-O") for word in more.compile)
        # lld needs no option for LTO, and another linker needs the driver to name a plugin.
        is_direct_lld = not link.driver and relink.is_lld(link.argv[0])
        adds_lto = any(word.startswith("-flto") for word in more.compile)
        if other_linker or other_level or (adds_lto and not is_direct_lld):
            argv = relink.through_driver(self.stored, link, more, self.folder())
        else:
            argv = [*link.argv, *more.for_linker]
        # Our flag for Clang leaves any other linker as it is.
        if more.lld and not self.loads_plugin(argv[0]):
            return [word for word in argv if word not in more.lld]
        return argv
