"""Finds a build's *steps*: the commands that read an object or a linked program and write a file.

Such a command strips the program, or makes a table from its addresses. No tool is known by name.
A step is the smallest process, or pipeline, that holds the whole way from the program to the file.
Where that is the process that also runs the compilers, it cannot be repeated alone, and what it
passes on is only marked as depending on the program.
"""

import contextlib
import os
import re
import shlex
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mlinline.record import archives, elf, in_place
from mlinline.record.observed import Files, Started
from mlinline.record.products import Origins, Product, Products
from mlinline.record.recording import Command, digest_of

_SHELLS = ("sh", "dash", "bash", "ash", "zsh", "ksh", "mksh")
# Those that say which tools and modules a script finds, and how they sort and print.
_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "SOURCE_DATE_EPOCH")
# What an address, a size or a checksum looks like, and a version or a part of a path does not.
_NUMBER = re.compile(r"(?<![\w./-])(?:0x[\da-f]+|(?=[a-f]*\d)[\da-f]{3,})(?![\w./-])", re.I)
_NONE: Origins = frozenset()


class _Stream(NamedTuple):
    name: str  # A path, or "pipe:[NUMBER]".
    is_file: bool = False

    @property
    def is_pipe(self) -> bool:
        return self.name.startswith("pipe:")


@dataclass(eq=False)
class Process:
    pid: int
    parent: "Process | None"
    started: Started
    stdin: _Stream
    stdout: _Stream
    prints_to_log: bool
    appends: bool = False
    runs_tools: bool = False  # It is a compiler or a linker, or has started one.
    reads: dict[str, Product | None] = field(default_factory=dict)  # With its children's.
    writes: set[str] = field(default_factory=set)  # The same.
    origins: Origins = _NONE  # Of all that it may have learnt.
    has_read: Origins = _NONE  # Of the files that it read itself.
    has_heard: dict[str, Origins] = field(default_factory=dict)  # From children, by pipe.
    was_told: Origins = _NONE  # Of the numbers on its command line.

    @property
    def is_shell(self) -> bool:
        return os.path.basename(self.started.program) in _SHELLS


class StepWatcher:
    def __init__(self, files: Files, products: Products, next_order: Callable[[], int]) -> None:
        self._files, self._products, self._next_order = files, products, next_order
        self._feeders: dict[str, Process] = {}  # The first process to write to each pipe.
        self._piped: set[str] = set()  # The pipes that are some process's standard input.
        self._numbers: set[str] = set()  # All that command lines have had.
        self.suspect: dict[str, Origins] = {}  # Files written by one that knew of a program.
        self.steps: list[Command] = []
        self.read_by_builders: set[Command] = set()  # Origins that such a process read itself.
        self._printed: dict[str, tuple[str, Product]] = {}  # By pipe: see `compiled_to_pipe`.

    def _stream(self, pid: int, number: int) -> _Stream:
        try:
            facts = os.stat(link := f"/proc/{pid}/fd/{number}")
            is_file = stat.S_ISREG(facts.st_mode) and facts.st_nlink > 0
            return _Stream(self._files.shown(os.readlink(link)), is_file)
        except OSError:
            return _Stream("")

    def executes(self, pid: int, parent: Process | None, started: Started) -> Process:
        stdin, stdout, stderr = (self._stream(pid, number) for number in range(3))
        if not parent or stdout == parent.stdout:
            is_log = not parent or parent.prints_to_log or stdout == stderr
        else:  # Ninja gives each command one pipe for its messages. A shell wants the text.
            is_log = stdout == stderr and not (stdout.is_pipe and parent.is_shell)
        is_log = is_log or not (stdout.is_file or stdout.is_pipe)
        process = Process(pid, parent, started, stdin, stdout, is_log)
        numbers = set(_NUMBER.findall(" ".join(started.argv[1:])))
        if parent:
            process.was_told = parent.was_told
            if numbers - self._numbers:
                process.was_told |= self._heard(parent)
            if stdin.is_pipe and stdin != parent.stdin:
                self._piped.add(stdin.name)
            elif stdin.is_file and stdin != parent.stdin:
                self._read(process, stdin.name)
        self._numbers |= numbers
        process.reads[started.program] = None
        if stdout.is_pipe and not is_log:
            self._feeders.setdefault(stdout.name, process)
        elif not is_log:
            process.appends = os.path.getsize(f"/proc/{pid}/fd/1") > 0
            self.writes(process, stdout.name, process.appends)
        return process

    def compiled_to_pipe(self, process: Process, compile_: Command) -> None:
        """What reads the pipe is a step, which a replay gives the compile's output as a file."""
        product = Product(compile_.digest, frozenset([compile_]), compile_, None)
        pipe = process.stdout.name
        self._printed[pipe] = compile_.output, product
        if process.parent:
            process.parent.has_heard[pipe] = product.origins

    def _heard(self, process: Process) -> Origins:
        """What children printed, and it did not pass to another child."""
        return _NONE.union(*(o for pipe, o in process.has_heard.items() if pipe not in self._piped))

    def reads(self, process: Process, path: str, address: int) -> None:
        """`address` is that of the code which opens the file."""
        if not self._products:
            return
        # A shell opens a file for a child. A program that loads a library depends on what that
        # does, and not on its bytes.
        is_product = self._products.at(self._files.real(path))
        if not is_product or process.is_shell or _is_in_loader(process.pid, address):
            process.reads.setdefault(path, None)
        else:
            self._read(process, path)

    def _read(self, process: Process, path: str) -> None:
        path = self._files.resolved(path)
        product = self._products.at(self._files.real(path))
        if path not in process.writes and not process.reads.get(path):
            process.reads[path] = product
        if product:
            process.origins |= product.origins
            process.has_read |= _NONE if process.is_shell else product.origins

    def writes(self, process: Process, path: str, keeps_content: bool) -> None:
        if keeps_content:
            self._read(process, path)
        process.writes.add(path := self._files.resolved(path))
        if known := process.has_read | process.was_told | self._heard(process):
            self.suspect[path] = known
        else:
            self.suspect.pop(path, None)

    def hidden_in(self, process: Process, paths: Iterable[str]) -> Origins:
        """The links that a compile or a link depends on by a way that cannot be repeated."""
        found = process.was_told
        for path in paths if self.suspect else ():
            if known := self.suspect.get(self._files.resolved(path)):
                content = Path(self._files.real(path)).read_bytes()
                if b"\0" in content or _NUMBER.search(os.fsdecode(content)):
                    found |= known
        return found

    def exits(self, process: Process, succeeded: bool) -> None:
        parent = process.parent
        if process.runs_tools:
            self.read_by_builders |= process.has_read
            if parent:
                parent.runs_tools = True
            return
        pipeline = self._pipeline(process)
        if printed := self._printed.get(pipeline[0].stdin.name):
            first, (name, text) = pipeline[0], printed
            first.stdin, first.reads[name] = _Stream(name, True), text
            first.origins |= text.origins
        process.origins = _NONE.union(*(each.origins for each in pipeline))
        if process.origins and succeeded:
            self._keep(pipeline)
        if not parent:
            return
        if not parent.runs_tools:
            for path, product in process.reads.items():
                if path not in parent.writes and not parent.reads.get(path):
                    parent.reads[path] = product
            parent.writes |= process.writes
        is_fed = (process.stdin.is_pipe or printed) and process.stdin != parent.stdin
        if not process.prints_to_log or is_fed:
            parent.origins |= process.origins
        if process.origins and process.stdout.is_pipe and not process.prints_to_log:
            parent.has_heard[process.stdout.name] = process.origins

    def _pipeline(self, last: Process) -> list[Process]:
        found = [last]
        while (first := self._feeders.get(found[0].stdin.name)) and first not in found:
            if first.runs_tools or first.parent is not last.parent:
                break
            found.insert(0, first)
        return found

    def _keep(self, pipeline: list[Process]) -> None:
        last, files = pipeline[-1], self._files
        written = sorted({path for each in pipeline for path in each.writes})
        reads = {path: product for each in pipeline for path, product in each.reads.items()}
        sources = {path: product for path, product in reads.items() if product}
        if not (sources and written):
            return
        step, known = None, self._with_members(sources.values())
        linked = next((each.program for each in sources.values() if each.program), None)
        for path in written:
            if not (digest := files.keep(real := files.real(path))):
                continue
            if not (content := files.store.file(digest).read_bytes()):
                continue
            self.suspect.pop(path, None)
            if archives.is_archive(content) and self._only_packs(content, known, reads):
                # A replay puts the new members into it.
                self._products.add_object(real, Product(digest, last.origins, None, None))
            elif same := known.get(digest):
                add = self._products.add if same.program else self._products.add_object
                if path not in sources:
                    add(real, replace(same, is_copy=True))
            else:
                step = step or self._command(pipeline, sources, [*reads.keys() - {*written}])
                self.steps.append(maker := replace(step, output=path, digest=digest))
                self._products.unexplained.pop(digest, None)
                self._add(real, content, maker, linked, last.origins)

    def _add(
        self, real: str, content: bytes, step: Command, linked: Command | None, origins: Origins
    ) -> None:
        if linked and not archives.is_archive(content):
            program = step if elf.is_program(content) else linked
            self._products.add(real, Product(step.digest, origins, step, program))
        else:
            is_object = archives.is_archive(content) or content.startswith(b"\x7fELF")
            add = self._products.add_object if is_object else self._products.add
            add(real, Product(step.digest, frozenset([step]), step, None))

    def _members(self, content: bytes) -> list[str]:
        with contextlib.suppress(ValueError):
            if content.startswith(archives.REGULAR):
                return [digest_of(each.content) for each in archives.members(content)]
        return []

    def _with_members(self, products: Iterable[Product]) -> dict[str, Product]:
        """By digest: the products, and what those that are archives hold."""
        found, store = {each.digest: each for each in products}, self._files.store
        for product in list(found.values()):
            if store.magic(product.digest).startswith(archives.REGULAR):
                for digest in self._members(store.file(product.digest).read_bytes()):
                    found.setdefault(digest, replace(product, digest=digest))
        return found

    def _only_packs(self, archive: bytes, known: Iterable[str], reads: Iterable[str]) -> bool:
        """Whether each member is a file that the command read, or a member of one."""
        new = {*self._members(archive)}.difference(known)
        for real in map(self._files.real, reads) if new else ():
            if new and (digest := self._files.digest(real)):
                with open(real, "rb") as stream:
                    is_archive = stream.read(len(archives.REGULAR)) == archives.REGULAR
                new -= {digest, *(self._members(Path(real).read_bytes()) if is_archive else ())}
        return not new

    def _command(
        self, pipeline: list[Process], sources: dict[str, Product], others: list[str]
    ) -> Command:
        files, started = self._files, pipeline[-1].started
        inputs, left = {path: product.digest for path, product in sources.items()}, {}
        for path in sorted(map(in_place.lasting, others)):
            if any(files.belongs_to_tool(path, each.started.program) for each in pipeline):
                continue
            real = files.real(path := files.resolved(path))
            # Such as a tool that the build has linked.
            if self._products.at(real) or files.is_transient(path):
                if digest := files.keep(real):
                    inputs.setdefault(path, digest)
            elif path not in inputs and (digest := files.digest(real)):
                left[path] = digest
        env = {name: started.env[name] for name in _VARIABLES if name in started.env}
        argv, order = _command_line(pipeline), self._next_order()
        return Command(argv, started.directory, env, inputs, "", "", order=order, in_place=left)


def _command_line(pipeline: list[Process]) -> list[str]:
    first, last = pipeline[0], pipeline[-1]
    commands = [[each.started.called, *each.started.argv[1:]] for each in pipeline]
    lines = list(map(shlex.join, commands))
    if first.stdin.is_file and first.stdin.name in first.reads:
        lines[0] += f" < {shlex.quote(first.stdin.name)}"
    if last.stdout.is_file and not last.prints_to_log:
        lines[-1] += f" {'>>' if last.appends else '>'} {shlex.quote(last.stdout.name)}"
    if lines == [shlex.join(commands[0])]:
        return commands[0]
    return ["/bin/sh", "-c", " | ".join(lines)]


def _is_in_loader(pid: int, address: int) -> bool:
    with contextlib.suppress(OSError):
        for line in os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines():
            start, end = (int(each, 16) for each in line.partition(" ")[0].split("-"))
            if start <= address < end:
                return bool(re.search(r"/ld-(linux|[\d.]+so)[^/]*$", line))
    return False
