"""Builds a corpus from compilation databases and other corpora."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mlinline import files, process
from mlinline.corpus import command, database, store
from mlinline.corpus.command import Skip
from mlinline.corpus.store import Corpus, Link, Module, Program
from mlinline.errors import MlinlineError
from mlinline.outputs import require_replaceable
from mlinline.progress import SILENT, Progress
from mlinline.toolchain.llvm import Toolchain

# Passes iterate over use lists, so their order must survive for the object to be the same.
_TO_BITCODE = ("-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes")


@dataclass
class Skipped:
    """The entries that gave no module: how many for each cause, and the first as an example."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, entry: database.Entry, skip: Skip) -> None:
        self.counts[skip.cause] += 1
        self.examples.setdefault(skip.cause, f"{entry.file}: {skip.detail}".removesuffix(": "))

    def lines(self) -> list[str]:
        return [
            f"Skipped {count}: {cause} ({self.examples[cause]})"
            for cause, count in self.counts.most_common()
        ]


def extract(
    inputs: Sequence[Path],
    out: Path,
    toolchain: Toolchain,
    jobs: int,
    progress: Progress = SILENT,
    link_flags: str | None = None,
) -> tuple[Corpus, Skipped]:
    """Write one corpus to `out`, in which each input is a program of its own."""
    require_replaceable(out, store.is_corpus, "a corpus")
    if inside := [path for path in inputs if out.resolve() in path.resolve().parents]:
        raise MlinlineError(
            f"{inside[0]} is inside {out}, which would be replaced. Write elsewhere."
        )
    skipped = Skipped()
    programs: list[Program] = []
    with files.staged_folder(out) as draft:
        for number, path in enumerate(inputs):
            prefix = f"{number}/" if len(inputs) > 1 else ""
            if store.is_corpus(path):
                programs += [_copy(old, draft, prefix) for old in store.load(path).programs]
                continue
            found = database.locate(path)
            modules = _compile_all(found, draft, prefix, toolchain, jobs, skipped, progress)
            flags = _ninja_link_flags(found.parent) if link_flags is None else link_flags
            programs.append(Program(modules, _link_from(flags, modules[0])))
        store.describe(draft, programs)
    for line in skipped.lines():
        progress.note(line)
    corpus = store.load(out)
    levels = Counter(command.optimisation_level(module.arguments) for module in corpus.modules)
    for level in sorted(levels.keys() - {"-Oz", "-Os"}):
        progress.note(f"{levels[level]} modules are built with {level}, not for size. Prefer -Oz.")
    return corpus, skipped


def _copy(program: Program, root: Path, prefix: str) -> Program:
    modules = tuple(
        store.add_module(root, prefix + old.name, old.bitcode.read_bytes(), old.arguments)
        for old in program.modules
    )
    return Program(modules, program.link)


def _ninja_link_flags(build: Path) -> str:
    manifest = build / "build.ninja"
    text = manifest.read_text(errors="replace") if manifest.is_file() else ""
    return " ".join(re.findall(r"^\s+LINK_(?:FLAGS|ARGS|LIBRARIES) = (.*)", text, re.MULTILINE))


def _link_from(flags: str, module: Module) -> Link:
    hosted = any("-linux" in word or "bsd" in word for word in module.arguments[:4])
    static = re.search(r"(^|\s)-static(-pie)?(\s|$)", flags)
    return Link("--gc-sections" in flags, "--icf=all" in flags, dynamic=hosted and not static)


def _names(entries: Sequence[database.Entry]) -> list[str]:
    """Each source's path below the folder that holds them all, numbered if it repeats."""
    sources = [os.path.normpath(entry.source) for entry in entries]
    top = os.path.commonpath([os.path.dirname(source) for source in sources] or ["/"])
    seen: Counter[str] = Counter()
    names = []
    for source in sources:
        seen[source] += 1
        names.append(os.path.relpath(source, top) + (f"~{seen[source]}" * (seen[source] > 1)))
    return names


def _compile_all(
    path: Path,
    root: Path,
    prefix: str,
    toolchain: Toolchain,
    jobs: int,
    skipped: Skipped,
    progress: Progress,
) -> tuple[Module, ...]:
    def compile_one(job: tuple[str, database.Entry]) -> Module | Skip:
        name, entry = job
        try:
            frontend = command.frontend_arguments(entry, toolchain)
        except Skip as skip:
            return skip
        with tempfile.TemporaryDirectory(prefix="mlinline-") as scratch:
            bitcode = Path(scratch, "module.bc")
            argv = [str(toolchain.clang), *frontend, *_TO_BITCODE, "-o", str(bitcode)]
            done = process.attempt(argv, cwd=entry.directory)
            if done.returncode:
                return Skip("does not compile", command.first_error(done.stdout))
            backend = command.backend_arguments(frontend)
            return store.add_module(root, prefix + name, bitcode.read_bytes(), backend)

    entries = database.read(path)
    results = process.in_parallel(compile_one, zip(_names(entries), entries, strict=True), jobs)
    modules = []
    for done, (entry, result) in enumerate(zip(entries, results, strict=True), 1):
        progress.status(f"Extracting bitcode: {done} of {len(entries)}")
        if isinstance(result, Skip):
            skipped.add(entry, result)
        else:
            modules.append(result)
    if not modules:
        summary = (
            f"none of the {len(entries)} entries of {path} can be compiled for training. "
            "It needs C or C++ that Clang compiles, with -Oz or -Os."
        )
        raise MlinlineError("\n  ".join([summary, *skipped.lines()]))
    return tuple(modules)
