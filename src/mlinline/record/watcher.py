"""Turns what the tracer reports of a build into its compiles and links."""

import contextlib
import itertools
import math
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mlinline.corpus import response_files
from mlinline.record import archives, recording
from mlinline.record.observed import PROBES, Files, Started
from mlinline.record.products import Origins, Product, Products
from mlinline.record.recording import Command
from mlinline.record.step_watcher import Process, StepWatcher
from mlinline.sandbox.syscalls import Use
from mlinline.sandbox.tracee import Tracee

_CLANG = re.compile(r"(.*-)?clang(\+\+|-cl)?(-[\d.]+)?(\.real)?")
_LINKER = re.compile(r"(.*-)?(ld(\.(lld|bfd|gold|mold))?|lld|mold)(-[\d.]+)?")
# Each by its whole name, since a variable that only looks like one of these may hold a secret.
_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "COMPILER_PATH", "LIBRARY_PATH"),
    *("LD_LIBRARY_PATH", "LD_RUN_PATH", "LDEMULATION", "SDKROOT", "SOURCE_DATE_EPOCH"),
    *("COLLECT_GCC", "COLLECT_GCC_OPTIONS", "COLLECT_LTO_WRAPPER", "COLLECT_NO_DEMANGLE"),
    *("CCC_OVERRIDE_OPTIONS", "CLANG_NO_DEFAULT_CONFIG"),
)
_CLOCK_TICK_S = 0.01  # A file's time can lag by this.
_STOPS_EARLY = {"-c", "-S", "--precompile"}
_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|c\+\+|C|m|mm)")
_WRITES_CODE = {"-emit-obj", "-emit-llvm-bc"}


@dataclass
class _Tool:
    """A Clang or a linker that is running."""

    process: Process
    argv: list[str]
    directory: str
    is_linker: bool
    parent: "_Tool | None"
    response_files: list[str]
    names: dict[str, None] = field(default_factory=dict)  # What it opened to read, in order.
    written: set[str] = field(default_factory=set)
    # Of a driver: the source behind each file that its jobs made, and the compile that made it.
    sources: dict[str, str] = field(default_factory=dict)
    results: dict[str, Command] = field(default_factory=dict)


def _option(argv: Sequence[str], *names: str) -> str:
    values = [argv[i + 1] for i, word in enumerate(argv[:-1]) if word in names]
    values += [word.partition("=")[2] for word in argv if word.partition("=")[0] in names[1:]]
    return next(filter(None, reversed(values)), "")


def _in_working_directory(argv: list[str], directory: str) -> tuple[list[str], str]:
    """The same command of Clang's, started in the folder that it would change to."""
    kept, words, chosen = [], iter(argv), ""
    for word in words:
        if word == "-working-directory":
            chosen = next(words, "")
        elif word.startswith("-working-directory"):
            chosen = word.removeprefix("-working-directory").removeprefix("=")
        else:
            kept.append(word)
    return kept, os.path.realpath(os.path.join(directory, chosen)) if chosen else directory


def _if_compiler(started: Started) -> str:
    """The program, if its command looks like a compile."""
    given = (word for before, word in itertools.pairwise(started.argv) if before != "-o")
    compiles = not {"-c", "-o"}.isdisjoint(started.argv) and any(map(_SOURCE.fullmatch, given))
    return started.program if compiles else ""


def _as_called(started: Started) -> str:
    """The name beside the real program outlasts a link to it that the build made."""
    beside = os.path.join(os.path.dirname(started.program), os.path.basename(started.argv[0]))
    return beside if os.path.realpath(beside) == started.program else started.called


class Watcher:
    def __init__(self, files: Files) -> None:
        self._files, self._orders = files, itertools.count(1)
        self.products = Products(files)
        self._steps = StepWatcher(files, self.products, self._orders.__next__)
        self._processes: dict[int, Process] = {}
        self._tools: dict[Process, _Tool] = {}  # The tool that each process is, or serves.
        self._behind_modules: dict[str, dict[str, str]] = {}  # Inputs, by a module's digest.
        self.compiles: list[Command] = []
        self.links: list[Command] = []
        self.steps, self.suspect = self._steps.steps, self._steps.suspect
        self.hidden: dict[Command, Origins] = {}  # Dependences that cannot be repeated.
        self.read_by_builders = self._steps.read_by_builders
        self.programs: set[str] = set()
        self.other_compiler = ""  # The first program that seems to compile, and is not Clang.
        self._hiding: dict[Process, list[float]] = {}  # From when to when each was not followed.
        self.unfollowed: dict[Command, str] = {}  # The program that may have made an input.

    def executes(self, pid: int, parent: int | None) -> None:
        above = self._processes.get(parent or 0)
        try:
            started = self._files.started(pid)
            process = self._processes[pid] = self._steps.executes(pid, above, started)
        except OSError:
            return  # It has been killed.
        self.programs.add(name := os.path.basename(started.program))
        if name == "llvm":  # One program for all tools, told apart by the name that it is run by.
            name = os.path.basename(started.argv[0])
        if served := above and self._tools.get(above):
            self._tools[process] = served
        if (served and served.is_linker) or not (_CLANG.fullmatch(name) or _LINKER.fullmatch(name)):
            return
        process.runs_tools = True
        read: list[str] = []

        def find(name: str) -> Path:
            read.append(name)
            return Path(self._files.real(os.path.join(started.directory, name), pid))

        with contextlib.suppress(OSError, ValueError):  # It is about to fail by itself.
            argv = response_files.expanded([_as_called(started), *started.argv[1:]], find)
            argv, directory = _in_working_directory(argv, started.directory)
            is_linker = bool(_LINKER.fullmatch(name))
            self._tools[process] = _Tool(process, argv, directory, is_linker, served or None, read)

    def uses(self, pid: int, thread: Tracee) -> None:
        call, flags = thread.call, thread.flags
        is_open = call.use is Use.OPEN
        if not (process := self._processes.get(pid)) or (is_open and flags & os.O_DIRECTORY):
            return
        tool, only_reads = self._tools.get(process), is_open and not flags & os.O_ACCMODE
        is_step = not process.runs_tools or not tool
        if only_reads and not tool and not self.products:
            return
        try:
            if not (name := thread.text(call.path if is_open else call.to_path)):
                return
            if only_reads and tool:
                tool.names[name] = None
                if tool.is_linker or not is_step:
                    return
            path = thread.path() if is_open else os.path.join(thread.folder(call.to_folder), name)
        except PermissionError:
            self.hides(pid)
            return
        except OSError:
            return
        path = self._files.shown(path)
        if only_reads:
            self._steps.reads(process, path, thread.address)
            return
        self._files.written.add(os.path.normpath(path))
        if tool:
            tool.written.add(name)
        if call.use is Use.LINK and self.products:
            self.products.second_names.append(os.path.normpath(path))
        if is_step and not (tool and tool.is_linker):
            self._steps.writes(process, path, is_open and not flags & os.O_TRUNC)

    def hides(self, pid: int) -> None:
        if (process := self._processes.get(pid)) and self.products:
            self._hiding.setdefault(process, [time.time() - _CLOCK_TICK_S, math.inf])

    def exits(self, pid: int, succeeded: bool, leaves_forks: bool) -> None:
        process = self._processes.get(pid) if leaves_forks else self._processes.pop(pid, None)
        while process and process.pid == pid:  # With each program that it ran before.
            tool = self._tools.pop(process, None)
            if tool and tool.process is process and succeeded:
                keep = self._linked if tool.is_linker else self._compiled
                keep(pid, tool)
            elif succeeded and not (tool or process.runs_tools or process.is_shell):
                self.other_compiler = self.other_compiler or _if_compiler(process.started)
            if process in self._hiding:
                self._hiding[process][1] = time.time()
            self._steps.exits(process, succeeded)
            process = process.parent

    def _real(self, pid: int, tool: _Tool, name: str) -> str:
        return self._files.real(os.path.join(tool.directory, name), pid)

    def _compiled(self, pid: int, tool: _Tool) -> None:
        output = _option(tool.argv, "-o", "--output")
        is_header = output.endswith((".pch", ".gch"))
        if tool.parent:
            if tool.argv[1:2] in (["-cc1"], ["-cc1as"]):
                self._job_ended(pid, tool, tool.parent, output)
        elif not tool.results and (is_header or not _STOPS_EARLY.isdisjoint(tool.argv)):
            self._keep_compile(pid, tool, output or self._unnamed_output(pid, tool), "")

    def _job_ended(self, pid: int, job: _Tool, driver: _Tool, output: str) -> None:
        """One job may read what another wrote, as under -save-temps. The last one counts."""
        given = job.argv[-1]
        driver.names |= job.names
        driver.written |= job.written | {output}
        source = driver.sources[output] = driver.sources.get(given, given)
        if earlier := driver.results.pop(given, None):
            self.compiles.remove(earlier)
        writes_code = job.argv[1] == "-cc1as" or not _WRITES_CODE.isdisjoint(job.argv)
        if writes_code or not {"-S", "--precompile"}.isdisjoint(driver.argv):
            self._keep_compile(pid, driver, output, source)

    def _keep_compile(self, pid: int, tool: _Tool, output: str, source: str) -> None:
        if any(word == "-" and before != "-o" for before, word in itertools.pairwise(tool.argv)):
            return  # Its source came through a pipe.
        stdout, given = tool.process.stdout, output
        is_piped = output == "-" and stdout.is_pipe and not tool.process.prints_to_log
        if is_piped:  # We never see what it printed, so that gets a name and a digest of its own.
            output = os.path.join(tool.directory, f"{recording.PRINTED}{next(self._orders)}")
            digest = recording.digest_of(os.fsencode(output))
        else:
            output = stdout.name if output == "-" and stdout.is_file else output
            if not (digest := self._files.keep(self._real(pid, tool, output))):
                return
        # The driver only checks that its other inputs exist.
        made = self._command(pid, tool, [*tool.names, *tool.argv[1:]], output, digest)
        if is_piped and (made.lto or "-emit-llvm" in tool.argv):
            return  # A replay takes all that was printed for assembly.
        # A C++ module names its sources, which a compile that imports it may then look for.
        inputs = made.inputs
        for each in made.inputs.values():
            inputs = self._behind_modules.get(each, {}) | inputs
        for name in tool.written:
            if name.endswith(".pcm") and (kept := self._files.keep(self._real(pid, tool, name))):
                paths = (os.path.join(tool.directory, each) for each in inputs)
                self._behind_modules[kept] = dict(zip(paths, inputs.values(), strict=True))
        sides = self._side_files(pid, tool, digest)
        tool.results[given] = made = replace(made, source=source, inputs=inputs, sides=sides)
        self.compiles.append(made)
        self._note_hidden(tool, made)
        if is_piped:
            self._steps.compiled_to_pipe(tool.process, made)
        elif not PROBES.search(os.path.join(tool.directory, output)):
            for name, each in {output: digest, **sides}.items():
                product = Product(each, frozenset([made]), made, None)
                self.products.add_object(self._real(pid, tool, name), product)

    def _side_files(self, pid: int, tool: _Tool, output: str) -> dict[str, str]:
        """Such as its stack usage. A list of dependencies is only for the build system."""
        found = {}
        for name in sorted(tool.written - {_option(tool.argv, "-MF")}):
            digest = self._files.digest(real := self._real(pid, tool, name))
            is_other = digest not in ("", output) and not self.products.at(real)
            if is_other and os.path.getsize(real) and not name.endswith((".d", ".pcm")):
                found[name] = digest
        return found

    def _unnamed_output(self, pid: int, tool: _Tool) -> str:
        ending = ".s" if "-S" in tool.argv else ".pcm" if "--precompile" in tool.argv else ".o"
        joined = (word[2:] for word in tool.argv if word.startswith("-o") and "=" not in word)
        opened = {os.path.join(tool.directory, name) for name in tool.names}
        sources = (word for word in tool.argv[1:] if os.path.join(tool.directory, word) in opened)
        guessed = (Path(word).stem + ending for word in sources)
        found = (
            name for name in (*joined, *guessed) if os.path.isfile(self._real(pid, tool, name))
        )
        return next(found, "")

    def _linked(self, pid: int, tool: _Tool) -> None:
        store, output = self._files.store, _option(tool.argv, "-o", "--output") or "a.out"
        if not (digest := self._files.keep(real := self._real(pid, tool, output))):
            return
        names = list(tool.names)
        for name, each in self._inputs(pid, tool, names, output).items():
            if store.magic(each).startswith(archives.THIN):
                names += recording.thin_members(name, store.file(each).read_bytes())
        # Such as its map. A list of dependencies is only for the build system.
        beside = sorted(name for name in tool.written - {output} if not name.endswith(".d"))
        places = {name: self._real(pid, tool, name) for name in beside}
        sides = {name: kept for name, each in places.items() if (kept := self._files.keep(each))}
        link = replace(
            self._command(pid, tool, names, output, digest),
            driver=tuple(tool.parent.argv) if tool.parent else (),
            sides=sides,
        )
        self.links.append(link)
        self._note_hidden(tool, link)
        self.products.forget_deleted()
        for name, each in sides.items():
            self.products.add(places[name], Product(each, frozenset([link]), link, link))
        self.products.add(real, Product(digest, frozenset([link]), link, link))

    def _inputs(self, pid: int, tool: _Tool, names: list[str], output: str) -> dict[str, str]:
        written = {output, _option(tool.argv, "-o"), _option(tool.argv, "-MF"), *tool.written}
        return {
            name: kept
            for name in dict.fromkeys(names)
            if name not in written
            and not (name.startswith("/") and self._files.is_installed(name, tool.argv[0]))
            and (kept := self._files.keep(self._real(pid, tool, name)))
        }

    def _command(
        self, pid: int, tool: _Tool, names: list[str], output: str, digest: str
    ) -> Command:
        given = tool.process.started.env
        env = {name: given[name] for name in _VARIABLES if name in given}
        inputs, order = self._inputs(pid, tool, names, output), next(self._orders)
        return Command(tool.argv, tool.directory, env, inputs, output, digest, order=order)

    def _note_hidden(self, tool: _Tool, command: Command) -> None:
        names = command.inputs.keys() - {*tool.response_files}
        paths = [os.path.join(tool.directory, name) for name in names]
        for path in paths if self.products else ():
            self.products.at(self._files.real(path))  # Notices one that was edited unseen.
        if found := self._steps.hidden_in(tool.process, paths):
            self.hidden[command] = found
        for process, (start, end) in self._hiding.items():
            for path in {*map(os.path.normpath, paths)} - self._files.written:
                with contextlib.suppress(OSError):
                    if start <= os.stat(self._files.real(path)).st_ctime <= end:
                        self.unfollowed[command] = process.started.program
