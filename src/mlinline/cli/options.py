"""The options and arguments that commands of several modules share."""

import enum
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mlinline.support import MlinlineError


class Lto(enum.StrEnum):
    FULL = "full"
    THIN = "thin"


class Pipeline(enum.StrEnum):
    OWN = "own"
    BEST = "best"


Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
OutFile = Annotated[Path, Option(metavar="FILE", help="The file to write.")]
Policy = Annotated[
    Path | None, Option(metavar="FILE", help="The policy to use. Default: the shipped policy.")
]
Corpus = Annotated[Path, Argument(metavar="CORPUS", help="A folder that `corpus` wrote.")]
Pipelines = Annotated[
    Pipeline, Option(help="Under LTO, `best` may add passes and steps; `own` keeps the build's.")
]
CmakeOptions = Annotated[
    list[str] | None, Option(metavar="-DX=Y", help="An argument for CMake. Repeatable.")
]
Targets = Annotated[
    list[str] | None, Option(metavar="NAME", help="Build only this CMake target. Repeatable.")
]
Cutoff = Annotated[
    float, Option(metavar="PERCENT", help="The share of a profile's counts that stays fast.")
]


def split(line: str | None, option: str) -> list[str]:
    """The words of an option that holds a command."""
    try:
        return shlex.split(line or "")
    except ValueError as error:
        raise MlinlineError(f"cannot split {option}: {error}. Quote it as for a shell.") from error
