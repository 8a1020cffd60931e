"""A corpus on disk, in MLGO's layout."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mlinline import files
from mlinline.errors import MlinlineError

DESCRIPTION = "corpus_description.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Module:
    name: str
    bitcode: Path
    arguments: tuple[str, ...]  # -cc1 and its flags, without input or output.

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


@dataclass(frozen=True)
class Program:
    """Modules that are linked together, in link order."""

    modules: tuple[Module, ...]
    link: Link


@dataclass(frozen=True)
class Corpus:
    root: Path
    programs: tuple[Program, ...]

    @property
    def modules(self) -> list[Module]:
        return [module for program in self.programs for module in program.modules]

    @property
    def digest(self) -> str:
        listing = [
            (asdict(program.link), [(module.name, module.digest) for module in program.modules])
            for program in self.programs
        ]
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def is_corpus(path: Path) -> bool:
    return (path / DESCRIPTION).is_file()


def add_module(root: Path, name: str, bitcode: bytes, arguments: Sequence[str]) -> Module:
    path = root / f"{name}.bc"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bitcode)
    (root / f"{name}.cmd").write_bytes(os.fsencode("\0".join(arguments)))
    return Module(name, path, tuple(arguments))


def describe(root: Path, programs: Sequence[Program]) -> None:
    """Write the description. MLGO's tools read its first two keys and ignore ours."""
    files.write_json(
        root / DESCRIPTION,
        {
            "has_thinlto": False,
            "modules": [module.name for program in programs for module in program.modules],
            "mlinline": {
                "format_version": FORMAT_VERSION,
                "programs": [
                    {"modules": len(program.modules), "link": asdict(program.link)}
                    for program in programs
                ],
            },
        },
    )


def load(root: Path) -> Corpus:
    """Read a corpus, ours or MLGO's. Raises MlinlineError if it is missing or damaged."""
    root = root.resolve()
    if not is_corpus(root):
        raise MlinlineError(
            f"{root} is not a corpus: it has no {DESCRIPTION}. Make one with `mlinline corpus`."
        )
    try:
        return Corpus(root, _programs(root, json.loads((root / DESCRIPTION).read_bytes())))
    except (OSError, ValueError, TypeError, LookupError, RecursionError) as error:
        fault = f"its description lacks {error}" if isinstance(error, KeyError) else error
        raise MlinlineError(
            f"the corpus in {root} is damaged: {fault}. Extract it again with `mlinline corpus`."
        ) from error


def _programs(root: Path, description: Any) -> tuple[Program, ...]:
    names = description["modules"]
    if not isinstance(names, list) or not names:
        raise ValueError("it lists no modules")
    if description.get("has_thinlto"):
        raise MlinlineError(
            f"{root} is a ThinLTO corpus, which is not supported. Extract a build without -flto."
        )
    whole = {"format_version": FORMAT_VERSION, "programs": [{"modules": len(names), "link": {}}]}
    ours = description.get("mlinline", whole)
    if ours["format_version"] != FORMAT_VERSION:
        raise MlinlineError(
            f"{root} has corpus format {ours['format_version']}, and this mlinline reads format "
            f"{FORMAT_VERSION}. Upgrade mlinline."
        )
    if sum(program["modules"] for program in ours["programs"]) != len(names):
        raise ValueError("its programs do not add up to its modules")
    modules = iter([_module(root, name) for name in names])
    return tuple(
        Program(
            tuple(module for _, module in zip(range(program["modules"]), modules, strict=False)),
            Link(**program["link"]),
        )
        for program in ours["programs"]
    )


def _module(root: Path, name: str) -> Module:
    bitcode, command = root / f"{name}.bc", root / f"{name}.cmd"
    for path in (bitcode, command):
        if (
            os.path.isabs(name)
            or ".." in name.split("/")
            or not path.resolve().is_relative_to(root)
        ):
            raise ValueError(f"module {name} points outside its folder")
        if not path.is_file():
            raise ValueError(f"{path.relative_to(root)} is missing")
    arguments = tuple(os.fsdecode(command.read_bytes()).rstrip("\0").split("\0"))
    if arguments[0] != "-cc1":
        raise ValueError(f"{name}.cmd does not start with -cc1")
    return Module(name, bitcode, arguments)
