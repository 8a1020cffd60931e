"""Builds a corpus from compilation databases, built objects and other corpora."""

import hashlib
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.corpus import command, database, lto, objects, sources, store
from mlinline.corpus.skips import Skip, Skipped
from mlinline.corpus.store import Corpus, Link, Module, Program
from mlinline.corpus.units import Unit
from mlinline.model import objectives, shipped
from mlinline.support import MlinlineError, files, process, require_outside, require_replaceable
from mlinline.toolchain import Context, Toolchain

Work = tuple[str, Callable[[], Unit]]
"""A module's name, and what makes it or raises Skip."""


@dataclass(frozen=True)
class Supply:
    """A build's programs. A module that several link is the same Work in each."""

    programs: Sequence[tuple[Sequence[Work], Link]]
    code_base: str = ""


def load(root: Path, toolchain: Toolchain) -> Corpus:
    """Read a corpus to compile it with `toolchain`."""

    def complete(bitcode: Path, flags: Sequence[str]) -> list[str]:
        try:
            return objects.implied_arguments(bitcode, toolchain, flags)
        except Skip as skip:
            raise MlinlineError(f"cannot use {bitcode}: {skip.cause} ({skip.detail}).") from skip

    corpus = store.load(root, complete)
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
    inputs: Sequence[Path | Supply],
    out: Path,
    context: Context,
    link_flags: Callable[[Path], str] = lambda folder: "",
) -> tuple[Corpus, Skipped]:
    """Write one corpus to `out`, in which each input is a code base of its own.

    `link_flags` says how the program in a folder is linked.
    """
    require_replaceable(out, store.is_corpus, "a corpus")
    paths = [each for each in inputs if isinstance(each, Path)]
    require_outside(out, *(path for path in paths if path.resolve() != out.resolve()))
    # Files named one by one are the parts of one program.
    loose = [path for path in paths if path.is_file() and path.suffix in objects.SUFFIXES]
    groups: list[list[Path] | Supply] = [
        [each] if isinstance(each, Path) else each for each in inputs if each not in loose
    ]
    groups += [loose] if loose else []
    with files.staged_folder(out) as draft:
        extraction = _Extraction(draft, context)
        programs: list[Program] = []
        for number, group in enumerate(groups):
            prefix = f"{number}/" if len(groups) > 1 else ""
            name = str(number)
            if isinstance(group, Supply):
                found, name = extraction.supplied(group, prefix), group.code_base or name
            elif store.is_corpus(group[0]):
                found = _copy(load(group[0], context.toolchain), draft, prefix)
            else:
                found = [extraction.program(group, out, prefix, link_flags)]
            for each in found:
                whole = "/".join(filter(None, (prefix and name, each.code_base)))
                programs.append(replace(each, code_base=whole))
        store.describe(draft, programs)
    for line in extraction.notes():
        context.progress.note(line)
    return store.load(out), extraction.skipped


class _Extraction:
    def __init__(self, root: Path, context: Context) -> None:
        self._root, self._toolchain = root, context.toolchain
        self._context, self._progress = context, context.progress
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
        made = dict(self._modules(work, prefix, f"entries of {path}", once=bool(found)).values())
        link = _link_from(link_flags(path if path.is_dir() else path.parent), next(iter(made)))
        kind = "full" if "full" in made.values() else "thin"
        if not (waiting := [module for module in made if made[module] == kind]):
            return Program(tuple(made), link)
        if kind == "full" and not found and lto.count_mains(waiting, self._context) > 1:
            self._progress.note(
                f"{path} has several programs and not their links, so training is for the "
                "compiles. That gains little under full LTO: `mlinline record` keeps the links."
            )
            return Program(tuple(made), link)
        self._progress.status("Doing the LTO link")
        # No decision in the link changes the other modules.
        others = [module for module in made if made[module] != kind]
        linked = lto.link(waiting, kind, bool(others), kind == "full" and not found, self._context)
        for module in others:
            store.remove_module(module)
        if kind == "full":
            objective = objectives.FULL_LINK
        elif found:
            objective = objectives.THIN_LINK
        else:
            objective = objectives.THIN_LINK_AFTER_SHIPPED.after(shipped().networks)
        return Program(tuple(linked), replace(link, objective=objective))

    def supplied(self, supply: Supply, prefix: str) -> list[Program]:
        every = list(dict.fromkeys(each for work, _ in supply.programs for each in work))
        made = self._modules(every, prefix, "compiles of the build", once=False)
        programs = (
            Program(tuple(made[each][0] for each in work if each in made), link)
            for work, link in supply.programs
        )
        return [program for program in programs if program.modules]

    def _modules(
        self, work: Sequence[Work], prefix: str, what: str, once: bool
    ) -> dict[Work, tuple[Module, str]]:
        """Store each module, with the kind of LTO that it awaits. With `once`, skip repeats."""
        modules, seen = {}, set()
        results = process.in_parallel(_attempt, work, self._context.jobs)
        for done, (job, unit) in enumerate(zip(work, results, strict=True), 1):
            self._progress.status(f"Extracting bitcode: {done} of {len(work)}")
            if once and isinstance(unit, Unit):
                digest = hashlib.sha256(unit.bitcode).digest()
                unit = Skip("repeats an earlier object") if digest in seen else unit
                seen.add(digest)
            if isinstance(unit, Skip):
                self.skipped.add(job[0], unit)
                continue
            arguments = store.add_profiles(self._root, unit.arguments, unit.directory)
            module = store.add_module(self._root, prefix + job[0], unit.bitcode, arguments)
            modules[job] = module, unit.lto
            self._dropped.update(unit.dropped)
            if not unit.at_link and not any(w.startswith(command.PROFILE_FLAGS) for w in arguments):
                self._levels[command.optimisation_level(arguments)] += 1
        if not modules:
            summary = (
                f"none of the {len(work)} {what} can be compiled for training. "
                "It needs C or C++ that Clang compiles, with -Oz or -Os."
            )
            raise MlinlineError("\n  ".join([summary, *self.skipped.lines()]))
        return modules

    def notes(self) -> Iterable[str]:
        yield from self.skipped.lines()
        if self._dropped:
            yield f"Left out flags that Clang does not take: {' '.join(sorted(self._dropped))}"
        for level in sorted(self._levels.keys() - {"-Oz", "-Os"}):
            yield f"{self._levels[level]} modules have {level}, which a policy leaves alone."


def _attempt(job: Work) -> Unit | Skip:
    try:
        return job[1]()
    except Skip as skip:
        return skip


def _copy(corpus: Corpus, root: Path, prefix: str) -> list[Program]:
    copies = {}
    for old in corpus.modules:
        arguments = store.add_profiles(root, old.arguments, old.root)
        copies[old] = store.add_module(root, prefix + old.name, old.bitcode.read_bytes(), arguments)
        if old.index.is_file():
            shutil.copyfile(old.index, copies[old].index)
    return [
        replace(each, modules=tuple(map(copies.__getitem__, each.modules)))
        for each in corpus.programs
    ]


def _link_from(flags: str, module: Module) -> Link:
    hosted = any("-linux" in word or "bsd" in word for word in module.arguments[:4])
    static = re.search(r"(^|\s)-static(-pie)?(\s|$)", flags)
    return Link("--gc-sections" in flags, dynamic=hosted and not static).folding(flags)
