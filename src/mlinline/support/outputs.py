"""Puts a command's output folder in place, without costing the user a file of their own."""

import shutil
from collections.abc import Callable
from pathlib import Path

from mlinline.support import files
from mlinline.support.errors import MlinlineError


def require_replaceable(path: Path, is_ours: Callable[[Path], bool], what: str) -> None:
    """Raises MlinlineError unless `path` is absent, an empty folder, or an earlier output."""
    if path.exists() and (path.is_file() or (any(path.iterdir()) and not is_ours(path))):
        raise MlinlineError(f"{path} exists and is not {what}. Give a new or empty folder.")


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
