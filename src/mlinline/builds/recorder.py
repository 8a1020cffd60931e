"""Runs a user's build, and keeps its compiles and links as they happen."""

import contextlib
import os
import re
import resource
import shutil
import stat
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from mlinline.builds import archives, recording, tracer
from mlinline.builds.recording import Command, Recording
from mlinline.corpus import driver
from mlinline.support import MlinlineError, files, process, require_outside, require_replaceable
from mlinline.toolchain import llvm

_CLANG = re.compile(r"(.*-)?clang(\+\+|-cl)?(-[\d.]+)?(\.real)?")
_LINKER = re.compile(r"(.*-)?(ld(\.(lld|bfd|gold|mold))?|lld|mold)(-[\d.]+)?")
_VARIABLES = re.compile(
    r"(C_INCLUDE_|CPLUS_INCLUDE_|C|COMPILER_|LIBRARY_|LD_LIBRARY_|LD_RUN_)PATH|COLLECT_\w+"
    r"|SOURCE_DATE_EPOCH|CCC_OVERRIDE_OPTIONS|CLANG_NO_DEFAULT_CONFIG|SDKROOT|LDEMULATION"
)
# Where CMake and Meson leave the programs with which they try a compiler.
_PROBES = re.compile(r"/(CMakeFiles/[\d.]+/CompilerId\w+|CMakeTmp|CMakeScratch|meson-private)/")


@dataclass
class _Tool:
    """A Clang or a linker that is running."""

    argv: list[str]
    directory: str
    env: dict[str, str]
    is_linker: bool
    parent: "_Tool | None"
    names: dict[str, None] = field(default_factory=dict)  # What it opened, in order.
    has_recorded: bool = False  # A job that it started made its object.


def _option(argv: Sequence[str], *names: str) -> str:
    values = [argv[i + 1] for i, word in enumerate(argv[:-1]) if word in names]
    values += [word.partition("=")[2] for word in argv if word.partition("=")[0] in names[1:]]
    return next(filter(None, reversed(values)), "")


class _Watcher:
    def __init__(self, store: Recording) -> None:
        self._store = store
        self._tools: dict[int, _Tool] = {}
        self._digests: dict[tuple[int, ...], str] = {}
        self.compiles: list[Command] = []
        self.links: dict[Command, int | None] = {}  # With a handle that follows a renamed output.
        self.programs: set[str] = set()

    def executes(self, pid: int, parent: int | None) -> bool:
        above = self._tools.get(parent or 0)
        try:
            program = os.readlink(f"/proc/{pid}/exe")
            self.programs.add(name := os.path.basename(program))
            if not (name == "llvm" or _CLANG.fullmatch(name) or _LINKER.fullmatch(name)):
                return False
            first, *words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]
            lines = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
            directory = os.readlink(f"/proc/{pid}/cwd")
            words = driver.expanded(words, Path(f"/proc/{pid}/cwd"))
        except (OSError, ValueError):
            return False  # It has been killed, or is about to fail by itself.
        if name == "llvm":  # One program for all tools, told apart by the name that it is run by.
            name = os.path.basename(first)
        if (above and above.is_linker) or not (_CLANG.fullmatch(name) or _LINKER.fullmatch(name)):
            return False
        env = dict(line.partition("=")[::2] for line in lines)
        self._tools[pid] = _Tool(
            [_as_called(first, program, directory, env.get("PATH")), *words],
            directory,
            {key: value for key, value in env.items() if _VARIABLES.fullmatch(key)},
            bool(_LINKER.fullmatch(name)),
            above,
        )
        return True

    def close(self) -> None:
        for handle in filter(None, self.links.values()):
            os.close(handle)

    def reads(self, pid: int, path: str) -> None:
        if tool := self._tools.get(pid):  # What it started may outlive it.
            tool.names[path] = None

    def exits(self, pid: int, succeeded: bool) -> None:
        tool = self._tools.pop(pid)
        if succeeded and tool.is_linker:
            self._linked(pid, tool)
        elif succeeded and not tool.has_recorded:
            self._compiled(pid, tool)

    def _compiled(self, pid: int, job: _Tool) -> None:
        tool, source, output = job, "", _option(job.argv, "-o", "--output")
        if job.argv[1:2] == ["-cc1"] and job.parent:
            tool, source = job.parent, job.argv[-1]
            tool.names |= job.names
            if {"-emit-obj", "-emit-llvm-bc"}.isdisjoint(job.argv) or "ir" in job.argv[-2:]:
                return
            tool.has_recorded = True
        elif job.parent or not ("-c" in job.argv or output.endswith((".pch", ".gch"))):
            return
        elif not output:
            joined = (word[2:] for word in job.argv if word.startswith("-o") and "=" not in word)
            guessed = (f"{Path(word).stem}.o" for word in job.argv[1:] if word in job.names)
            output = next((n for n in (*joined, *guessed) if os.path.isfile(_seen_by(pid, n))), "")
        if (file := Path(_seen_by(pid, output))).is_file() and "-" not in tool.argv:
            # The driver only checks that its other inputs exist.
            names = [*tool.names, *tool.argv[1:]]
            digest = recording.digest_of(file.read_bytes())
            self.compiles.append(self._command(pid, tool, names, output, digest, source))

    def _linked(self, pid: int, tool: _Tool) -> None:
        output = _option(tool.argv, "-o", "--output") or "a.out"
        if not (digest := self._keep(file := _seen_by(pid, output))):
            return
        names = list(tool.names)
        link = self._command(pid, tool, names, output, digest)
        for name, each in link.inputs.items():
            if self._store.magic(each).startswith(archives.THIN):
                names += recording.thin_members(name, self._store.file(each).read_bytes())
        link = self._command(pid, tool, names, output, digest)
        for earlier, handle in self.links.items():
            if handle is not None and not os.fstat(handle).st_nlink:
                os.close(handle)
                self.links[earlier] = None
        started_by = tuple(tool.parent.argv) if tool.parent else ()
        self.links[replace(link, driver=started_by)] = os.open(file, os.O_PATH)

    def _command(
        self, pid: int, tool: _Tool, names: list[str], output: str, digest: str, source: str = ""
    ) -> Command:
        written = {output, _option(tool.argv, "-o"), _option(tool.argv, "-MF")}
        inputs = {
            name: kept
            for name in dict.fromkeys(names)
            if name not in written
            and not (name.startswith("/") and recording.is_installed(name, tool.argv[0]))
            and (kept := self._keep(_seen_by(pid, name)))
        }
        return Command(tool.argv, tool.directory, tool.env, inputs, output, digest, source)

    def _keep(self, file: str) -> str:
        """The digest of the file, which is now in the recording, or "" if there is none."""
        try:
            facts = os.stat(file)
        except (OSError, ValueError):
            return ""
        if not stat.S_ISREG(facts.st_mode):
            return ""
        key = facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
        # A file that is this new can be written again without a change to its times.
        if key not in self._digests or time.time() - facts.st_ctime < 0.05:
            self._digests[key] = self._store.keep(Path(file).read_bytes())
        return self._digests[key]


def _seen_by(pid: int, name: str) -> str:
    """A sandboxed process has a file system of its own."""
    return f"/proc/{pid}/root{name}" if name.startswith("/") else f"/proc/{pid}/cwd/{name}"


def _as_called(first: str, program: str, directory: str, path: str | None) -> str:
    """These tools act by the name that they were called by, such as clang++ or ld.lld."""
    called = os.path.join(
        directory, first if "/" in first else shutil.which(first, path=path) or ""
    )
    beside = os.path.join(os.path.dirname(program), os.path.basename(first))
    for candidate in (beside, called):
        if os.path.realpath(candidate) == program:
            return candidate
    return program


def _named(links: dict[Command, int | None], top: Path) -> list[Command]:
    """Give a name to each link whose output is still there."""
    places = {
        Path(now): link
        for link, handle in links.items()
        if handle is not None
        and os.path.isfile(now := os.readlink(f"/proc/self/fd/{handle}"))
        and not _PROBES.search(now)
    }
    if not any(place.is_relative_to(top) for place in places) and places:
        top = Path(os.path.commonpath([place.parent for place in places]))
    named = {}
    for place, link in places.items():
        beside = (each for each in place.parent.glob("*.so*") if each != place)
        named[link] = replace(
            link,
            name=str(place.relative_to(top if place.is_relative_to(top) else "/")),
            aliases=tuple(sorted(each.name for each in beside if each.resolve() == place)),
        )
    return [named.get(link, link) for link in links]


def _pruned(whole: Recording) -> Recording:
    """Keep the links that outlived the build and hold code by Clang, and all that they need."""
    ours, links = {each.digest for each in whole.compiles}, []
    parts = {link: list(whole.parts(link)) for link in whole.links}
    for link in whole.links:
        if any(part.digest in ours for part in parts[link]):
            ours.add(link.digest)
            links.append(link)
    needed: set[str] = set()
    for link in reversed(list(links)):
        if link.name or link.digest in needed:
            needed.update(part.digest for part in parts[link])
        else:
            links.remove(link)
    compiles = []
    for each in reversed(whole.compiles):
        path = os.path.join(each.directory, each.output)
        if each.digest in needed or (not links and os.path.isfile(path)):
            needed.update(each.inputs.values())
            compiles.append(each)
    unseen = {
        f"{part.archive}({part.name})" if part.archive else part.name: None
        for link in whole.links
        if link.name
        for part in parts[link]
        if part.digest not in ours and whole.is_by_clang(link, part)
    }
    return replace(whole, compiles=compiles[::-1], links=links, unseen=list(unseen))


def _nothing_seen(programs: set[str]) -> MlinlineError:
    if programs & {"cc1", "cc1plus"}:
        cure = "It compiles with GCC: choose Clang, as with CC=clang CXX=clang++, and clean it."
    elif programs & {"sccache", "distcc", "icecc", "bazel", "bazel-real", "docker", "podman"}:
        cure = (
            "A server, a container or another machine may have done the work: turn off sccache "
            "and distcc, give Bazel --batch, or record from inside the container. Then clean it."
        )
    else:
        cure = (
            "If it is up to date, clean it first, as with `make clean`. If a compiler cache such "
            "as ccache answered, or a server or a sandbox did the work, turn that off."
        )
    return MlinlineError(f"the build compiled nothing with Clang that could be kept. {cure}")


def record(
    argv: Sequence[str | Path], out: Path, top: Path, output: IO[bytes] | None = None
) -> Recording:
    """Run the build, whose messages go to `output` or else to standard error.

    Programs are named from the folder `top`. Raises BuildFailed, or another MlinlineError.
    """
    require_replaceable(out, recording.is_recording, "a recording")
    require_outside(out, Path.cwd())
    # A cache would answer in Clang's place, and __TIME__ must be the same in a replay.
    env = {"SOURCE_DATE_EPOCH": str(int(time.time())), **os.environ, "CCACHE_DISABLE": "1"}
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
    with files.staged_folder(out) as draft, contextlib.ExitStack() as handles:
        watcher = _Watcher(empty := Recording(draft, "", [], [], []))
        handles.callback(watcher.close)
        if code := tracer.run(argv, env, output or sys.stderr.fileno(), watcher):
            raise BuildFailed(
                f"the build exited with {code}, so nothing was recorded. Mend it, clean it, and "
                f"record it again.\n  $ {process.command_line(argv)}"
            )
        links = _named(watcher.links, top.resolve())
        made = _pruned(replace(empty, compiles=watcher.compiles, links=links))
        if not made.compiles:
            raise _nothing_seen(watcher.programs)
        made = replace(made, compiler=llvm.banner_of(Path(made.compiles[-1].argv[0])))
        if "wasm-opt" in watcher.programs:
            made = replace(made, rewritten=made.programs)
        made.save()
    return replace(made, root=out.resolve())


class BuildFailed(MlinlineError):
    """The user's command itself failed."""


def gaps(made: Recording) -> list[str]:
    """What a recording lacks, with the cure."""
    found = []
    if made.unseen:
        found.append(
            f"{len(made.unseen)} linked objects by Clang, such as {made.unseen[0]}, were not "
            "compiled while recording, so no policy reaches them. If they are this build's own, "
            "it was partly up to date, a cache or a server made them, or a tool edited them: "
            "clean it, turn that off, and record it again"
        )
    if made.rewritten:
        found.append(
            "the build runs wasm-opt after the link, and these sizes are from before that. To have "
            "Clang leave it out, give it --no-wasm-opt"
        )
    if not made.links:
        found.append(
            "the build linked no program or shared library from what it compiled, so there is no "
            "linked size to compare. Record a command that also links"
        )
    return found
