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
from mlinline.model import Policy, Stage
from mlinline.model.policy import for_stage
from mlinline.support import Format, MlinlineError, files, limits

DESCRIPTION = "corpus_description.json"
_FORMAT = Format("corpus", "Extract it again with `mlinline corpus`.", version=2)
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
    stage: Stage = Stage.COMPILE

    @property
    def pipeline(self) -> str:
        return self.stage.pipeline(command.optimisation_level(self.arguments).lstrip("-"))

    @property
    def profiles(self) -> list[str]:
        return [
            word.partition("=")[2]
            for word in self.arguments
            if word.startswith(command.PROFILE_FLAGS)
        ]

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
    stage: Stage = Stage.COMPILE  # The one that its modules are ready for.
    # If the real link is known: the symbols that it kept, and those that it exports.
    kept: frozenset[str] = frozenset()
    exported: frozenset[str] = frozenset()
    compiles: Policy | None = None  # The trained policy that its compiles followed, if any.

    @property
    def stored(self) -> dict[str, object]:
        options = {name: getattr(self, name) for name in _LINK_OPTIONS} | self.stage.traits
        symbols = {"kept": sorted(self.kept), "exported": sorted(self.exported)}
        return {**options, **(symbols if self.kept else {})}

    @staticmethod
    def of_stored(stored: Any, root: Path) -> "Link":
        gc_sections, icf, dynamic = (bool(stored.get(name)) for name in _LINK_OPTIONS)
        kept, exported = (frozenset(map(str, stored.get(key, ()))) for key in ("kept", "exported"))
        stage = Stage.of_traits(stored)
        compiles = Policy.load(limits.member(root, _COMPILES)) if stage.follows_trained else None
        return Link(gc_sections, icf, dynamic, stage, kept, exported, compiles)


@dataclass(frozen=True)
class Program:
    """Modules that are linked together, in link order."""

    modules: tuple[Module, ...]
    link: Link


@dataclass(frozen=True)
class Corpus:
    root: Path
    programs: tuple[Program, ...]

    @cached_property
    def modules(self) -> list[Module]:
        """Each one once, though several programs may link it."""
        return list(dict.fromkeys(each for program in self.programs for each in program.modules))

    @cached_property
    def members(self) -> list[list[int]]:
        """Each program's modules, by their positions in `modules`."""
        numbers = {module: number for number, module in enumerate(self.modules)}
        return [[numbers[each] for each in program.modules] for program in self.programs]

    @property
    def stage(self) -> Stage:
        """The stage of a policy that is trained on it: the latest of its programs'."""
        return max((program.link.stage for program in self.programs), key=lambda each: each.value)

    @property
    def compiles(self) -> Policy | None:
        """The trained policy that made its modules. Of several, the first."""
        return next((each.link.compiles for each in self.programs if each.link.compiles), None)

    def staged(self, policy: Policy) -> Policy:
        """The policy, set to decide on modules like these."""
        return for_stage(policy, self.stage, self.compiles)

    @property
    def digest(self) -> str:
        listing = [
            (
                # Only what is set, so that a new trait changes no stored digest.
                [t if on is True else on for t, on in sorted(program.link.stored.items()) if on],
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
    files.put(path, bitcode)
    files.put(root / f"{name}.cmd", os.fsencode("\0".join(arguments)))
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
                files.write_bytes(root / stored, source.read_bytes())
            word = f"{flag}={stored}"
        result.append(word)
    return result


@cache
def _file_digest(path: Path, _changed_ns: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def describe(root: Path, programs: Sequence[Program]) -> None:
    corpus = Corpus(root, tuple(programs))
    names = [module.name for module in corpus.modules]
    thin = all(module.index.is_file() for module in corpus.modules)
    files.write_json(root / DESCRIPTION, {"has_thinlto": thin, "modules": names})
    if corpus.compiles:
        corpus.compiles.save(root / _COMPILES)
    # Format 1 counts each program's modules, and knows no real link or full LTO.
    is_plain = sum(map(len, corpus.members)) == len(names) and not any(
        p.link.kept or p.link.compiles or p.link.stage.lto == "full" for p in programs
    )
    rows = [
        {"modules": len(members) if is_plain else members, "link": program.link.stored}
        for program, members in zip(programs, corpus.members, strict=True)
    ]
    files.write_json(root / _OURS, {_FORMAT.key: 1 if is_plain else 2, "programs": rows})


def load(root: Path, complete: Completer | None = None) -> Corpus:
    """Read a corpus, ours or MLGO's. Raises MlinlineError if it is missing or damaged."""
    root = root.resolve()
    if not is_corpus(root):
        raise MlinlineError(
            f"{root} is not a corpus: it has no {DESCRIPTION}. Make one with `mlinline corpus`."
        )
    with _FORMAT.reading(root):
        return Corpus(root, _programs(root, complete))


def _programs(root: Path, complete: Completer | None) -> tuple[Program, ...]:
    description = limits.read_json(limits.member(root, DESCRIPTION))
    names = description["modules"]
    if not isinstance(names, list) or not names:
        raise ValueError("it lists no modules")
    link = Link(stage=Stage.THIN_LINK if description.get("has_thinlto") else Stage.COMPILE)
    ours: Any = {_FORMAT.key: 1, "programs": [{"modules": len(names), "link": link.stored}]}
    if (root / _OURS).exists():
        ours = limits.read_json(limits.member(root, _OURS))
    _FORMAT.check(ours, root)
    members = [program["modules"] for program in ours["programs"]]
    if ours[_FORMAT.key] == 1:
        members = [range(*span) for span in pairwise([0, *accumulate(members)])]
    if set[int]().union(*members) != set(range(len(names))):
        raise ValueError(f"the programs of {_OURS} do not add up to its modules")
    override = description.get("global_command_override")
    links = [Link.of_stored(program["link"], root) for program in ours["programs"]]
    stages = {n: link.stage for link, numbers in zip(links, members, strict=True) for n in numbers}
    modules = [
        replace(_module(root, name, override, complete), stage=stages[number])
        for number, name in enumerate(names)
    ]
    return tuple(
        Program(tuple(modules[number] for number in numbers), link)
        for link, numbers in zip(links, members, strict=True)
        if numbers
    )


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
