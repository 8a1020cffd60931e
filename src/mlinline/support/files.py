"""Atomic writes, reading text, and the user's cache."""

import contextlib
import errno
import json
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from mlinline.errors import MlinlineError
from mlinline.support import claims
from mlinline.support.formats import plain

# The modes for copies of the user's files, whose originals may have been closed to others.
PRIVATE, PRIVATE_FOLDER = 0o600, 0o700


def cache_root() -> Path:
    """The folder for toolchains, plugins and downloads. Deleting it loses nothing but time."""
    if chosen := os.environ.get("MLINLINE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "mlinline"


def as_utf8(data: bytes) -> bytes:
    """Text in any of Unicode's encodings, with or without a byte order mark. Raises ValueError."""
    text = data.decode(json.detect_encoding(data), "surrogateescape")
    return text.encode(errors="surrogateescape")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder, which is removed after the block."""
    with tempfile.TemporaryDirectory(prefix="mlinline-") as name:
        yield Path(name)


def _sibling(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.tmp")


@contextlib.contextmanager
def _created(path: Path, mode: int, shown: Path) -> Iterator[BinaryIO]:
    """It has its mode, less the umask, before it has any content.

    An OSError in the block names `shown`. That of a failed write names no file by itself.
    """
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(shown)) from error


def put(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write a file of a scratch folder or a draft, which nobody reads yet."""
    with _created(path, mode, shown=path) as stream:
        stream.write(data)


def is_public(path: str) -> bool:
    """Whether every user may read the file, and pass through each folder on the way to it."""
    real = Path(os.path.realpath(path))
    return bool(real.stat().st_mode & stat.S_IROTH) and all(
        each.stat().st_mode & stat.S_IXOTH for each in real.parents
    )


def write_bytes(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace `path` so that a reader sees the old content or the new, never a part."""
    draft = _sibling(path)
    try:
        with _created(draft, mode, shown=path) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def restore(path: Path, data: bytes) -> None:
    """Make a file of the cache hold `data`. If it does already, the cache may be read-only."""
    if not path.is_file() or path.read_bytes() != data:
        with _in_cache():
            write_bytes(path, data)


def write_json(path: Path, value: Any, mode: int = 0o666) -> None:
    text = json.dumps(value, indent=2, sort_keys=True, default=plain) + "\n"
    write_bytes(path, text.encode(), mode)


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


@contextlib.contextmanager
def _in_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES):
            raise
        raise MlinlineError(
            f"the cache lacks something that this needs, and is read-only: {error}. Run the "
            "command once where it can be written, or set MLINLINE_CACHE to another folder."
        ) from error


@contextlib.contextmanager
def lock(path: Path) -> Iterator[None]:
    """A lock between processes on a part of the cache, held in a file beside it."""
    with _in_cache():
        path.parent.mkdir(parents=True, exist_ok=True)
        from filelock import FileLock  # Late: a warm cache needs no lock.

        held = FileLock(path.with_name(f".{path.name}.lock")).acquire()
    with held:
        yield


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other runs from writing `path`, and clear away what a killed one left half done."""
    with claims.alone_at(path.resolve()) as is_alone:
        if not is_alone:
            raise MlinlineError(
                f"another mlinline is writing {path}. Wait for it, or give another --out."
            )
        sweep(path.resolve())
        yield


def sweep(path: Path) -> None:
    """Remove the drafts of `path`, which nobody else may be writing."""
    draft = re.compile(re.escape(f".{path.name}.") + r"[0-9a-f]{12}\.tmp")
    for left in path.parent.glob(".*.tmp"):
        if draft.fullmatch(left.name):
            remove = shutil.rmtree if left.is_dir() else os.unlink
            remove(left)


def remove_folder(path: Path) -> None:
    """Remove it all at once, so that no later run finds a part of it."""
    if path.exists():
        shutil.rmtree(path.rename(_sibling(path)), ignore_errors=True)


def inventory(folder: Path, without: tuple[str, ...] = ()) -> bytes:
    """Each file's name and size, which tells whether any has vanished or been cut short."""
    rows = [
        f"{os.path.relpath(file := os.path.join(parent, name), folder)} {os.lstat(file).st_size}\n"
        for parent, _, names in os.walk(folder)
        for name in names
        if not name.endswith(without)
    ]
    return os.fsencode("".join(sorted(rows)))


def cached_folder(path: Path, fill: Callable[[Path], None]) -> Path:
    """Return `path`, first having `fill` make its content unless it is there, and whole."""
    record = path.with_name(f".{path.name}.files")

    def is_whole() -> bool:
        with contextlib.suppress(FileNotFoundError):
            return path.is_dir() and record.read_bytes() == inventory(path) != b""
        return False

    if not is_whole():
        with lock(path):
            if not is_whole():
                sweep(path)
                with staged_folder(path) as draft:
                    fill(draft)
                    write_bytes(record, inventory(draft))
    return path
