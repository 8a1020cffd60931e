"""Atomic writes, reading text, and the user's cache."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mlinline.support.errors import MlinlineError
from mlinline.support.formats import plain


def cache_root() -> Path:
    """The folder for toolchains, plugins and downloads. Deleting it loses nothing but time."""
    if chosen := os.environ.get("MLINLINE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "mlinline"


def as_utf8(data: bytes) -> bytes:
    """Text in any of Unicode's encodings, with or without a byte order mark. Raises ValueError."""
    text = data.decode(json.detect_encoding(data), "surrogateescape")
    return text.encode(errors="surrogateescape")


def _sibling(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.tmp")


def write_bytes(path: Path, data: bytes) -> None:
    """Replace `path` so that a reader sees the old content or the new, never a part."""
    draft = _sibling(path)
    try:
        with draft.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2, sort_keys=True, default=plain) + "\n").encode())


@contextlib.contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block succeeds.

    The caller decides beforehand whether what stands at `path` may be replaced.
    """
    path = path.resolve()
    draft, old = _sibling(path), _sibling(path)
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            path.rename(old)
        draft.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def lock(path: Path) -> FileLock:
    """A lock between processes on `path`, held in a file beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other runs from writing `path`, and clear away what a killed one left half done."""
    # In the cache, so that a refused command has touched no folder of the user's.
    held = lock(cache_root() / "locks" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest())
    try:
        held.acquire(blocking=False)
    except Timeout:
        raise MlinlineError(
            f"another mlinline is writing {path}. Wait for it, or give another --out."
        ) from None
    try:
        sweep(path.resolve())
        yield
    finally:
        held.release()


def sweep(path: Path) -> None:
    """Remove the drafts of `path`, which nobody else may be writing."""
    draft = re.compile(re.escape(f".{path.name}.") + r"[0-9a-f]{12}\.tmp")
    for left in path.parent.glob(".*.tmp"):
        if draft.fullmatch(left.name):
            shutil.rmtree(left) if left.is_dir() else left.unlink()


def remove_folder(path: Path) -> None:
    """Remove it all at once, so that no later run finds a part of it."""
    if path.exists():
        shutil.rmtree(path.rename(_sibling(path)), ignore_errors=True)


def cached_folder(path: Path, fill: Callable[[Path], None]) -> Path:
    """Return `path`, first having `fill` make its content if no process has done so yet."""
    if not path.is_dir():
        with lock(path):
            if not path.is_dir():
                sweep(path)
                with staged_folder(path) as draft:
                    fill(draft)
    return path
