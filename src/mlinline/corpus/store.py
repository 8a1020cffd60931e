"""A corpus on disk, in MLGO's layout."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from mlinline.corpus import command
from mlinline.model import Objective, Place, Policy, migration, objectives
from mlinline.support import Format, MlinlineError, files, limits

DESCRIPTION = "corpus_description.json"
_FORMAT = Format("corpus", "Extract it again with `mlinline corpus`.", version=3)
# MLGO's tools refuse to combine corpora whose descriptions differ, so our facts stand apart.
_OURS = "mlinline.json"
_COMPILES = "compiles.safetensors"
_LINK_OPTIONS = ("gc_sections", "icf", "dynamic")
_PROFILE = re.compile(r"profiles/[0-9a-f]{64}")

Completer = Callable[[Path, Sequence[str]], Sequence[str]]
"""Gives -cc1 arguments for bitcode, from the driver's flags."""


@dataclass(frozen=True)
class Module:
    name: str
    bitcode: Path
    arguments: tuple[str, ...]  # -cc1 and its flags, without input or output.
    root: Path  # What the paths of its profiles are relative to.
    objective: Objective = objectives.COMPILE  # Without its fixed networks.

    @property
    def pipeline(self) -> str:
        """The passes of the link that optimises it, as LLVM writes them. Empty for a compile."""
        level = command.optimisation_level(self.arguments).lstrip("-")
        name = "lto" if self.objective.is_whole_program else "thinlto"
        return f"{name}<{level}>" if self.objective.is_in_link else ""

    @property
    def profiles(self) -> list[str]:
        flags = (word for word in self.arguments if word.startswith(command.PROFILE_FLAGS))
        return [word.partition("=")[2] for word in flags]

    @property
    def index(self) -> Path:
        """Where a ThinLTO module's index is. Only MLGO's tools read it."""
        return self.bitcode.with_suffix(".thinlto.bc")

    def command(self) -> list[str]:
        """The arguments, for use in any folder."""
        return [
            word.replace("=", f"={self.root}/", 1)
            if word.startswith(command.PROFILE_FLAGS)
            else word
            for word in self.arguments
        ]

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(self.bitcode.read_bytes())
        content.update(os.fsencode("\0".join(self.arguments)))
        return content.hexdigest()


@dataclass(frozen=True)
class Link:
    """What a program's link does that changes its size."""

    gc_sections: bool = False
    icf: bool = False
    dynamic: bool = False  # Undefined functions come from shared libraries.
    objective: Objective = objectives.COMPILE  # The one that its modules are ready for.
    # If the real link is known: the symbols that it kept, and those that it exports.
    kept: frozenset[str] = frozenset()
    exported: frozenset[str] = frozenset()
    icf_is_safe: bool = False  # It folds no function that is exported, or whose address is used.

    def folding(self, options: str) -> "Link":
        """With the folding that the last --icf among a link's options asks for."""
        mode = ["none", *re.findall(r"(?<![\w-])--?icf[= ,](\w+)", options)][-1]
        return replace(self, icf=mode != "none", icf_is_safe=mode == "safe")

    @property
    def stored(self) -> dict[str, object]:
        options = {name: getattr(self, name) for name in _LINK_OPTIONS}
        symbols = {"kept": sorted(self.kept), "exported": sorted(self.exported)}
        safe = {"icf_is_safe": True} if self.icf_is_safe else {}
        return {**options, **safe, **(symbols if self.kept else {})}

    @staticmethod
    def of_stored(stored: Any, objective: Objective) -> "Link":
        gc_sections, icf, dynamic = (bool(stored.get(name)) for name in _LINK_OPTIONS)
        kept, exported = (frozenset(map(str, stored.get(key, ()))) for key in ("kept", "exported"))
        return Link(gc_sections, icf, dynamic, objective, kept, exported, "icf_is_safe" in stored)


@dataclass(frozen=True)
class Program:
    """Modules that are linked together, in link order."""

    modules: tuple[Module, ...]
    link: Link
    code_base: str = ""  # Its name, if the corpus has several.


@dataclass(frozen=True)
class Corpus:
    root: Path
    programs: tuple[Program, ...]
    notes: tuple[str, ...] = ()  # What its user should know, if an earlier release made it.

    @cached_property
    def modules(self) -> list[Module]:
        """Each one once, though several programs may link it."""
        return list(dict.fromkeys(each for program in self.programs for each in program.modules))

    @cached_property
    def members(self) -> list[list[int]]:
        """Each program's modules, by their positions in `modules`."""
        numbers = {module: number for number, module in enumerate(self.modules)}
        return [[numbers[each] for each in program.modules] for program in self.programs]

    @cached_property
    def code_bases(self) -> dict[str, list[Module]]:
        found: dict[str, dict[Module, None]] = {}
        for program in self.programs:
            found.setdefault(program.code_base, {}).update(dict.fromkeys(program.modules))
        return {name: list(modules) for name, modules in found.items()}

    @property
    def is_general(self) -> bool:
        """Whether a policy that is trained on it is meant for other code too."""
        return len(self.code_bases) > 1

    @property
    def objective(self) -> Objective:
        """Format 2 could mix several: the last counts."""
        return max((each.link.objective for each in self.programs), key=objectives.ALL.index)

    @property
    def digest(self) -> str:
        """The same in every format, since a policy's provenance names its corpus by it."""

        def facts(link: Link) -> list[object]:
            rows = sorted((link.stored | migration.FIELDS[link.objective.name]).items())
            return [name if value is True else value for name, value in rows if value]

        listing = [
            (
                facts(program.link) + ([program.code_base] if self.is_general else []),
                [(module.name, module.digest) for module in program.modules],
            )
            for program in self.programs
        ]
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def is_corpus(path: Path) -> bool:
    return (path / DESCRIPTION).is_file()


def add_module(root: Path, name: str, bitcode: bytes, arguments: Sequence[str]) -> Module:
    path = root / f"{name}.bc"
    path.parent.mkdir(parents=True, exist_ok=True)
    root.chmod(files.PRIVATE_FOLDER)  # Bitcode holds all that its sources did.
    files.put(path, bitcode, files.PRIVATE)
    files.put(root / f"{name}.cmd", os.fsencode("\0".join(arguments)), files.PRIVATE)
    return Module(name, path, tuple(arguments), root)


def remove_module(module: Module) -> None:
    module.bitcode.unlink()
    module.bitcode.with_suffix(".cmd").unlink()


def add_profiles(root: Path, arguments: Sequence[str], directory: Path) -> list[str]:
    """Copy the profiles that `arguments` name, from `directory`, and name the copies instead."""
    result = []
    for word in arguments:
        if word.startswith(command.PROFILE_FLAGS):
            flag, _, name = word.partition("=")
            if not (source := directory / name).is_file():
                return command.without_profile(arguments)
            stored = f"profiles/{_file_digest(source, source.stat().st_mtime_ns)}"
            if not (root / stored).exists():
                files.write_bytes(root / stored, source.read_bytes(), files.PRIVATE)
            word = f"{flag}={stored}"
        result.append(word)
    return result


@cache
def _file_digest(path: Path, _changed_ns: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _require_one_plan(programs: Sequence[Program]) -> None:
    found = {
        f"{each.name} after the network {each.fixed[Place.COMPILE].digest[:12]}"
        if each.fixed
        else each.name
        for each in (program.link.objective for program in programs)
    }
    if len(found) > 1:
        raise MlinlineError(
            f"a corpus is for one plan, and these inputs are for {' and '.join(sorted(found))}. "
            "Build them all with the same -flto, or make a corpus for each."
        )


def describe(root: Path, programs: Sequence[Program]) -> None:
    """Raises MlinlineError if the programs are for different plans."""
    _require_one_plan(programs)
    corpus = Corpus(root, tuple(programs))
    names = [module.name for module in corpus.modules]
    thin = all(module.index.is_file() for module in corpus.modules)
    files.write_json(root / DESCRIPTION, {"has_thinlto": thin, "modules": names})
    if corpus.objective.fixed:
        Policy(corpus.objective.fixed).save(root / _COMPILES)
    rows = [
        {"modules": members, "link": program.link.stored}
        | ({"code_base": program.code_base} if corpus.is_general else {})
        for program, members in zip(programs, corpus.members, strict=True)
    ]
    files.write_json(
        root / _OURS, {**_FORMAT.stamp, "plan": corpus.objective.name, "programs": rows}
    )


def load(root: Path, complete: Completer | None = None) -> Corpus:
    """Read a corpus, ours or MLGO's. Raises MlinlineError if it is missing or damaged."""
    root = root.resolve()
    if not is_corpus(root):
        raise MlinlineError(
            f"{root} is not a corpus: it has no {DESCRIPTION}. Make one with `mlinline corpus`."
        )
    with _FORMAT.reading(root):
        return _read(root, complete)


def _objective(name: str, root: Path, version: int) -> Objective:
    objective = migration.nearest(name)
    if objective == objectives.THIN_LINK_AFTER_SHIPPED and version < 3:
        return objective.after(migration.shipped_then())
    if objective.follows_compiles:
        return objective.after(Policy.load(limits.member(root, _COMPILES)).networks)
    return objective


def _notes(names: Sequence[str]) -> tuple[str, ...]:
    cure = "extract it again"
    notes = [migration.note("corpus", name, cure) for name in migration.DROPPED if name in names]
    if len(set(names)) > 1:
        mixed = " and ".join(sorted(set(names)))
        notes.append(f"this corpus mixes the plans {mixed}, and a policy has one: extract each")
    return tuple(notes)


def _read(root: Path, complete: Completer | None) -> Corpus:
    description = limits.read_json(limits.member(root, DESCRIPTION))
    names = description["modules"]
    if not isinstance(names, list) or not names:
        raise ValueError("it lists no modules")
    implied = objectives.THIN_LINK if description.get("has_thinlto") else objectives.COMPILE
    whole = {"modules": range(len(names)), "link": {}}
    ours: Any = {**_FORMAT.stamp, "plan": implied.name, "programs": [whole]}
    if (root / _OURS).exists():
        ours = limits.read_json(limits.member(root, _OURS))
    _FORMAT.check(ours, root)
    members = [program["modules"] for program in ours["programs"]]
    if (version := ours[_FORMAT.key]) == 1:
        members = [range(*span) for span in pairwise([0, *accumulate(members)])]
    if set[int]().union(*members) != set(range(len(names))):
        raise ValueError(f"the programs of {_OURS} do not add up to its modules")
    override = description.get("global_command_override")
    stored = [program["link"] for program in ours["programs"]]
    made_for = [ours["plan"] if version >= 3 else migration.name_of_fields(row) for row in stored]
    by_name = {name: _objective(name, root, version) for name in set(made_for)}
    links = [Link.of_stored(row, by_name[name]) for row, name in zip(stored, made_for, strict=True)]
    made_as = {
        n: replace(link.objective, fixed={})
        for link, numbers in zip(links, members, strict=True)
        for n in numbers
    }
    modules = [
        replace(_module(root, name, override, complete), objective=made_as[number])
        for number, name in enumerate(names)
    ]
    programs = tuple(
        Program(tuple(modules[number] for number in numbers), link, str(row.get("code_base", "")))
        for link, numbers, row in zip(links, members, ours["programs"], strict=True)
        if numbers
    )
    return Corpus(root, programs, _notes(made_for))


def _module(root: Path, name: str, override: Any, complete: Completer | None) -> Module:
    bitcode = limits.member(root, f"{name}.bc")
    if not bitcode.stat().st_size:  # Clang would take it for a module with no code.
        raise ValueError(f"{name}.bc is empty")
    if override is None:
        line = limits.member(root, f"{name}.cmd").read_bytes()
        words = os.fsdecode(line).rstrip("\0").split("\0")
    else:
        words = [word for word in map(os.fspath, override) if word != "<UNSPECIFIED>"]
    if "-cc1" not in words:
        if override is None or not complete:
            raise ValueError(f"{name}.cmd is not a -cc1 command")
        words = list(complete(bitcode, words))
    module = Module(name, bitcode, tuple(command.backend(words)), root)
    if not all(map(_PROFILE.fullmatch, module.profiles)):
        # MLGO's tools leave a profile in the build tree.
        return replace(module, arguments=tuple(command.without_profile(module.arguments)))
    for profile in module.profiles:
        limits.member(root, profile)
    return module
