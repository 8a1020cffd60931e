"""Builds a corpus from compilation databases, built objects and other corpora."""

import hashlib
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mlinline.corpus import command, database, objects, sources, store, thinlto
from mlinline.corpus.skips import Skip, Skipped
from mlinline.corpus.store import Corpus, Link, Module, Program
from mlinline.corpus.units import Unit
from mlinline.model import Stage
from mlinline.support import MlinlineError, files, process, require_replaceable
from mlinline.toolchain import Context, Toolchain

_Job = tuple[str, Callable[[], Unit]]


def load(root: Path, toolchain: Toolchain) -> Corpus:
    """Read a corpus to compile it with `toolchain`."""
    corpus = store.load(root, objects.completer(toolchain))
    try:
        objects.disassembly(
            min(corpus.modules, key=lambda m: m.bitcode.stat().st_size).bitcode, toolchain
        )
    except Skip as skip:
        if skip.cause == objects.TOO_NEW:
            raise MlinlineError(
                f"{root} holds {skip.cause} than this one, {toolchain.version}. "
                f"Extract it again, or {skip.detail}."
            ) from skip
    return corpus


def extract(
    inputs: Sequence[Path],
    out: Path,
    context: Context,
    link_flags: Callable[[Path], str] = lambda folder: "",
) -> tuple[Corpus, Skipped]:
    """Write one corpus to `out`, in which each input is a program of its own.

    `link_flags` says how the program in a folder is linked.
    """
    require_replaceable(out, store.is_corpus, "a corpus")
    if inside := [path for path in inputs if out.resolve() in path.resolve().parents]:
        raise MlinlineError(
            f"{inside[0]} is inside {out}, which would be replaced. Write elsewhere."
        )
    # Files named one by one are the parts of one program.
    loose = [path for path in inputs if path.is_file() and path.suffix in objects.SUFFIXES]
    groups = [[path] for path in inputs if path not in loose] + [loose] * bool(loose)
    with files.staged_folder(out) as draft:
        extraction = _Extraction(draft, context)
        programs: list[Program] = []
        for number, group in enumerate(groups):
            prefix = f"{number}/" if len(groups) > 1 else ""
            if store.is_corpus(group[0]):
                programs += [
                    _copy(old, draft, prefix) for old in load(group[0], context.toolchain).programs
                ]
            else:
                programs.append(extraction.program(group, out, prefix, link_flags))
        store.describe(draft, programs)
    for line in extraction.notes():
        context.progress.note(line)
    return store.load(out), extraction.skipped


class _Extraction:
    def __init__(self, root: Path, context: Context) -> None:
        self._root, self._toolchain = root, context.toolchain
        self._jobs, self._progress = context.jobs, context.progress
        self.skipped = Skipped()
        self._dropped: set[str] = set()
        self._levels: Counter[str] = Counter()

    def program(
        self, paths: list[Path], out: Path, prefix: str, link_flags: Callable[[Path], str]
    ) -> Program:
        path = paths[0]
        found = (
            [] if (path / database.FILE_NAME).is_file() else objects.find(paths, [out, self._root])
        )
        if found:
            work = list(objects.jobs(found, self._toolchain))
        else:
            path = database.locate(path)
            work = list(sources.jobs(path, self._toolchain))
        made = self._modules(work, prefix, once=bool(found))
        if not made:
            summary = (
                f"none of the {len(work)} entries of {path} can be compiled for training. "
                "It needs C or C++ that Clang compiles, with -Oz or -Os."
            )
            raise MlinlineError("\n  ".join([summary, *self.skipped.lines()]))
        modules = list(made)
        if thin := [module for module in made if made[module]]:
            self._progress.status("Doing the ThinLTO link")
            linked = thinlto.link(thin, len(thin) < len(made), self._toolchain, self._jobs)
            modules = [module for module in made if not made[module]] + linked
        link = _link_from(link_flags(path if path.is_dir() else path.parent), modules[0])
        if thin:
            link = replace(link, stage=Stage.THIN_LINK if found else Stage.THIN_LINK_AFTER_SHIPPED)
        return Program(tuple(modules), link)

    def _modules(self, work: Sequence[_Job], prefix: str, once: bool) -> dict[Module, bool]:
        """Store each job's module, and say if it is for ThinLTO. With `once`, skip repeats."""
        modules, seen = {}, set()
        results = process.in_parallel(_attempt, work, self._jobs)
        for done, ((name, _), unit) in enumerate(zip(work, results, strict=True), 1):
            self._progress.status(f"Extracting bitcode: {done} of {len(work)}")
            if once and isinstance(unit, Unit):
                digest = hashlib.sha256(unit.bitcode).digest()
                unit = Skip("repeats an earlier object") if digest in seen else unit
                seen.add(digest)
            if isinstance(unit, Skip):
                self.skipped.add(name, unit)
                continue
            arguments = store.add_profiles(self._root, unit.arguments, unit.directory)
            modules[store.add_module(self._root, prefix + name, unit.bitcode, arguments)] = (
                unit.thin
            )
            self._dropped.update(unit.dropped)
            if not any(word.startswith(command.PROFILE_FLAGS) for word in arguments):
                self._levels[command.optimisation_level(arguments)] += 1
        return modules

    def notes(self) -> Iterable[str]:
        yield from self.skipped.lines()
        if self._dropped:
            yield f"Left out flags that Clang does not take: {' '.join(sorted(self._dropped))}"
        for level in sorted(self._levels.keys() - {"-Oz", "-Os"}):
            yield f"{self._levels[level]} modules are built with {level}, not for size. Prefer -Oz."


def _attempt(job: _Job) -> Unit | Skip:
    try:
        return job[1]()
    except Skip as skip:
        return skip


def _copy(program: Program, root: Path, prefix: str) -> Program:
    modules = []
    for old in program.modules:
        arguments = store.add_profiles(root, old.arguments, old.root)
        modules.append(
            store.add_module(root, prefix + old.name, old.bitcode.read_bytes(), arguments)
        )
        if old.index.is_file():
            shutil.copyfile(old.index, modules[-1].index)
    return Program(tuple(modules), program.link)


def _link_from(flags: str, module: Module) -> Link:
    hosted = any("-linux" in word or "bsd" in word for word in module.arguments[:4])
    static = re.search(r"(^|\s)-static(-pie)?(\s|$)", flags)
    return Link("--gc-sections" in flags, "--icf=all" in flags, dynamic=hosted and not static)
