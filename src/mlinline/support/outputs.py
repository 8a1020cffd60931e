"""Puts a command's output folder in place, without costing the user a file of their own."""

import fnmatch
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from mlinline.errors import MlinlineError
from mlinline.support import files


def require_replaceable(
    path: Path, is_ours: Callable[[Path], bool], what: str, holds: Sequence[str] = ("*",)
) -> None:
    """Raises MlinlineError unless `path` is absent, an empty folder, or an earlier output.

    Each file in such an output has a name that matches one of the patterns `holds`.
    """
    if path.exists() and (path.is_file() or (any(path.iterdir()) and not is_ours(path))):
        raise MlinlineError(f"{path} exists and is not {what}. Give a new or empty folder.")
    for file in path.rglob("*") if "*" not in holds else ():
        name = str(file.relative_to(path))
        if not file.is_dir() and not any(fnmatch.fnmatchcase(name, each) for each in holds):
            raise MlinlineError(
                f"{file} is not a part of {what}, and {path} would be replaced. Move it out."
            )


def require_outside(path: Path, *inputs: Path | None) -> None:
    """Raises MlinlineError if replacing `path` would delete one of `inputs`."""
    for each in inputs:
        if each and each.resolve().is_relative_to(path.resolve()):
            raise MlinlineError(f"{each} is inside {path}, which would be replaced. Move it out.")


def publish(folder: Path, path: Path) -> Path:
    """Replace `path` with a copy of `folder`, all at once."""
    with files.staged_folder(path) as draft:
        shutil.copytree(folder, draft, dirs_exist_ok=True)
    return path.absolute()
