"""Compiles a corpus to assembly, with a chosen Clang and a chosen source of inlining decisions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlinline.compile import channel
from mlinline.corpus.skips import first_error
from mlinline.corpus.store import Corpus, Module
from mlinline.diff import listing
from mlinline.sandbox import Boundary
from mlinline.support import SILENT, Limits, MlinlineError, Progress, files, process
from mlinline.toolchain import symbols
from mlinline.toolchain.llvm import Toolchain

_FOR_ASSEMBLER = {"-triple", "-target-cpu", "-target-feature", "-target-abi", "-mrelocation-model"}


@dataclass(frozen=True)
class Code:
    """What a module compiled to, or with `failure` why it did not."""

    assembly: str = ""
    text_bytes: int = 0  # The `text` column of llvm-size.
    function_bytes: tuple[tuple[str, int], ...] = ()
    failure: str = ""


@dataclass(frozen=True)
class Generator:
    toolchain: Toolchain  # Its tools measure, whichever Clang compiles.
    clang: Path
    arguments: tuple[str, ...]
    agent: channel.Agent | None
    description: dict[str, str]

    def run(self, module: Module, output: str, cwd: Path) -> str:
        """Compile to `cwd`/`output`, a .s or .o file. Returns why that failed, or ""."""
        action = "-S" if output.endswith(".s") else "-emit-obj"
        kept = [word for word in module.command() if word not in ("-emit-obj", "-fno-verbose-asm")]
        argv = [str(self.clang), *kept, *self.arguments, action, "-o", output]
        argv += ["-x", "ir", str(module.bitcode)]
        within = Boundary(cwd)
        if self.agent:
            done = channel.attempt(argv, self.agent, cwd, Limits.chosen().seconds, within=within)
        else:
            done = process.attempt(argv, cwd=cwd, limits=Limits.chosen(), within=within)
        if not done.returncode:
            return ""
        return first_error(done.stdout) or f"exit code {done.returncode}"

    def code(self, module: Module) -> Code:
        with files.scratch() as scratch:
            failure = self.run(module, "module.s", scratch) or self._assemble(module, scratch)
            if failure:
                return Code(failure=failure)
            assembly = (scratch / "module.s").read_text("utf-8", "backslashreplace")
            size = symbols.text_bytes(self.toolchain, scratch / "module.o")
            argv: list[str | Path] = [self.toolchain.tool("llvm-objdump"), "-ht", "module.o"]
            table = process.run(argv, "cannot read an object's symbols.", cwd=scratch)
        functions = _function_bytes(table, listing.function_names(assembly))
        return Code(assembly, size, tuple(functions.items()))

    def _assemble(self, module: Module, scratch: Path) -> str:
        """Make the object from the assembly, which costs less than a second compile."""
        words = [*module.arguments, *self.arguments]
        flags = [w for i, word in enumerate(words) if word in _FOR_ASSEMBLER for w in words[i:][:2]]
        argv = [str(self.clang), "-cc1as", *flags, "-filetype", "obj", "module.s", "-o", "module.o"]
        if process.attempt(argv, cwd=scratch).returncode:
            return self.run(module, "module.o", scratch)
        return ""

    def each(
        self, corpus: Corpus, jobs: int, progress: Progress = SILENT
    ) -> Iterator[tuple[Module, Code]]:
        """Yields each module's code. Raises MlinlineError at the end if none compiled."""
        failures = []
        results = process.in_parallel(self.code, corpus.modules, jobs)
        for done, (module, code) in enumerate(zip(corpus.modules, results, strict=True), 1):
            progress.status(f"Generating code: {done} of {len(corpus.modules)}")
            if code.failure:
                failures.append(f"{module.name}: {code.failure}")
            yield module, code
        if len(failures) == len(corpus.modules):
            raise MlinlineError(
                f"no module of {corpus.root} compiles with {self.clang}. Check --clang-arg, and "
                f"use a Clang no older than the one that extracted the corpus.\n  {failures[0]}"
            )


_SECTION = re.compile(r"^ *(\d+) (\S+) +([0-9a-f]+) ([0-9a-f]+) TEXT", re.MULTILINE)
_ELF_SYMBOL = re.compile(r"^\w+ .{7} \S+\t([0-9a-f]+) (?:(?:\.\w+|0x\w+) )*(.+)$", re.MULTILINE)
_MACH_O_SYMBOL = re.compile(r"^([0-9a-f]+) .{7} \w+,(\w+) (?:\.hidden )?(.+)$", re.MULTILINE)
_COFF_SYMBOL = re.compile(r"^\[ *\d+\]\(sec +(\d+)\).* 0x([0-9a-f]+) (.+)$", re.MULTILINE)


def _function_bytes(table: str, names: set[str]) -> dict[str, int]:
    """Each function's size, from `llvm-objdump -ht`.

    Only ELF records it. Elsewhere a function reaches to the next one, or to its section's end.
    """
    sized = {name: int(size, 16) for size, name in _ELF_SYMBOL.findall(table) if name in names}
    if sized:
        return sized
    ends = {}
    for index, section, size, address in _SECTION.findall(table):
        ends[section] = ends[str(int(index) + 1)] = int(address, 16) + int(size, 16)
    starts = [(section, at, name) for at, section, name in _MACH_O_SYMBOL.findall(table)]
    starts += _COFF_SYMBOL.findall(table)
    for section, at, name in sorted(starts, reverse=True):
        if name in names and section in ends:
            sized[name], ends[section] = ends[section] - int(at, 16), int(at, 16)
    return sized
