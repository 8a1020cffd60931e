"""Makes a recording's programs again, with or without more flags."""

import itertools
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mlinline.builds import relink
from mlinline.builds.recompile import Job
from mlinline.builds.recording import Command, Recording
from mlinline.compile import Flags, channel, flags, hazards
from mlinline.corpus import Skip
from mlinline.model import Policy
from mlinline.support import MlinlineError, process
from mlinline.toolchain import Context

_NONE = Flags()


@dataclass
class Products:
    """What commands gave in a replay. A compile that is not C or C++ gives nothing new."""

    files: dict[Command, Path] = field(default_factory=dict)
    frames: dict[Command, Counter[str]] = field(default_factory=dict)
    audit: list[str] = field(default_factory=list)

    def copy(self) -> "Products":
        return Products(dict(self.files), dict(self.frames), list(self.audit))


class Replay:
    def __init__(self, stored: Recording, scratch: Path, context: Context) -> None:
        self.stored, self.context = stored, context
        self._scratch, self._numbers = scratch, itertools.count()
        self._linked: dict[Flags, Products] = {}
        self._compiled: dict[Flags, Products] = {}

    def folder(self) -> Path:
        (folder := self._scratch / str(next(self._numbers))).mkdir()
        return folder

    @cached_property
    def _makers(self) -> dict[tuple[str, str], Command]:
        commands = (*self.stored.compiles, *self.stored.links)
        return {(n, c.digest): c for c in commands for n in ("", os.path.basename(c.output))}

    def maker(self, name: str, digest: str) -> Command | None:
        """Two commands that gave equal files may differ under a policy, so the name counts."""
        return self._makers.get((os.path.basename(name), digest)) or self._makers.get(("", digest))

    def without_ours(self) -> "Replay | None":
        """The same build without the flags of a policy that it already uses, if it does."""
        old = self.stored
        compiles = [replace(each, argv=flags.without_ours(each.argv)) for each in old.compiles]
        links = [
            replace(
                each,
                argv=flags.without_ours(each.argv),
                driver=tuple(flags.without_ours(each.driver)),
            )
            for each in old.links
        ]
        if [each.argv for each in compiles + links] == [c.argv for c in old.compiles + old.links]:
            return None
        return Replay(replace(old, compiles=compiles, links=links), self.folder(), self.context)

    @cached_property
    def _headers(self) -> list[Command]:
        """The compiles that make precompiled headers for others."""
        read = {digest for each in self.stored.compiles for digest in each.inputs.values()}
        made = (each for each in self.stored.compiles if each.digest in read)
        return [each for each in made if self.stored.magic(each.digest).startswith(b"CPCH")]

    def job(self, command: Command, more: Sequence[str], made: Products, scratch: Path) -> Job:
        """Raises Skip."""
        headers = {each.digest: made.files.get(each) for each in self._headers}
        contents = {
            name: headers.get(digest) or self.stored.file(digest)
            for name, digest in command.inputs.items()
        }
        return Job.of(command, contents, more, scratch)

    def _made(self, made: Products) -> relink.Made:
        def find(name: str, digest: str) -> Path | None:
            return made.files.get(maker) if (maker := self.maker(name, digest)) else None

        return find

    def _launched(self, policy: Policy, given: Flags) -> set[Command]:
        """The compiles that the launcher would not leave to the heuristic."""
        compiles, plain = self.stored.compiles, self.compile()
        if given.without_rules:
            return set(compiles)

        def is_fragile(command: Command) -> bool:
            try:
                job = self.job(command, given.compile, plain, scratch := self.folder())
            except Skip:
                return False
            found = hazards.first(job.arguments, policy, job.run, scratch)
            shutil.rmtree(scratch)
            return bool(found)

        found = process.in_parallel(is_fragile, compiles, self.context.jobs)
        # It decides for a whole command, which can compile several files.
        held = {(*c.argv, c.directory) for c, is_ in zip(compiles, found, strict=True) if is_}
        return {each for each in compiles if (*each.argv, each.directory) not in held}

    def compile(self, given: Flags = _NONE) -> Products:
        """Run every compile with these flags too, once."""
        policy, more = given.launched and Policy.load(given.launched), given.compile
        key = replace(given, link=(), lld=()) if more or policy else _NONE
        if key in self._compiled:
            return self._compiled[key]
        made, audit, compiles = Products(), self.folder() / "audit", self.stored.compiles
        audit.touch()
        followers = self._launched(policy, given) if policy else set()

        def one(command: Command) -> None:
            scratch = self.folder()
            agent = channel.Follower(policy) if policy and command in followers else None
            try:
                job = self.job(command, more, made, scratch)
                out = scratch / "out.o"
                made.frames[command] = job.make(
                    out, {"MLINLINE_AUDIT": str(audit), **key.env}, agent
                )
                made.files[command] = out
                if agent:
                    made.audit.append(agent.audit)
            except Skip as skip:
                if skip.cause != "not C or C++":
                    how = f"with {process.command_line(more)}" if more else "as it was recorded"
                    raise MlinlineError(
                        f"cannot make {command.output} again {how}: {skip.cause} ({skip.detail}). "
                        "Check that its Clang and system headers are as when it was recorded."
                    ) from skip
            if command not in self._headers:  # Those name their sources in the mirror.
                shutil.rmtree(scratch / "root")

        for command in self._headers:
            one(command)
        rest = [each for each in compiles if each not in self._headers]
        for done, _ in enumerate(process.in_parallel(one, rest, self.context.jobs), 1):
            self.context.progress.status(f"Compiling again: {done} of {len(rest)}")
        made.audit += audit.read_text().splitlines()
        return self._compiled.setdefault(key, made)

    def link(
        self, link: Command, argv: Sequence[str], made: Products, more: Flags = _NONE
    ) -> relink.Linked:
        """Run `argv` in the link's place, and add what it gives to `made`."""
        scratch, plain = self.folder(), self._made(made)
        named = {}
        for name in relink.named_by_path(self.stored, link):
            if library := self.maker(name, link.inputs[name]):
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
            if (maker := self.maker(part.name, part.digest)) and "-shared" not in maker.argv:
                frames |= made.frames.get(maker, Counter())
        made.files[link], made.frames[link] = linked.output, frames
        made.audit += audit.read_text().splitlines()
        return linked

    def make(self, more: Flags) -> Products:
        """Run the whole build with `more` flags, once."""
        if more in self._linked:
            return self._linked[more]
        made, links = self.compile(more).copy(), self.stored.links
        for done, link in enumerate(links):
            self.context.progress.status(f"Linking again: {done} of {len(links)}")
            argv = [*link.argv, *more.for_linker]
            other_linker = "-fuse-ld=lld" in more.link and not relink.is_lld(link.argv[0])
            if other_linker or any(word.startswith("-flto") for word in more.compile):
                argv = relink.through_driver(self.stored, link, more.line, self.folder())
            self.link(link, argv, made, more)
        return self._linked.setdefault(more, made)
