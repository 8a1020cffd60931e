"""Keeps what one command has made for the next. Losing any of it costs only time."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from mlinline.support import files

MAX_BYTES = 2 << 30
_VERSION = 1  # Of the keys and the entries. Those of another version are never found.
_CHECKSUM_BYTES = 32


def folder() -> Path:
    return files.cache_root() / "replays"


def key_of(*parts: object) -> str:
    """The parts are what JSON can hold."""
    return hashlib.sha256(json.dumps([_VERSION, parts], sort_keys=True).encode()).hexdigest()


class Cache:
    """Bytes by key, in files that only their owner can read.

    Commands share it without a lock: an entry is one file with a checksum, and is replaced whole.
    A damaged entry counts as missing, and one that cannot be written is left out. Beyond
    MAX_BYTES, the entries that were used least recently go.
    """

    def __init__(self) -> None:
        self._folder = folder()
        self._room_bytes = 0  # What this command may add before it looks at the size again.

    def get(self, key: str) -> bytes | None:
        try:
            entry = (self._folder / key).read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(self._folder / key)
        checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        return content if checksum == _checksum(key, content) else None

    def put(self, key: str, content: bytes) -> None:
        entry = _checksum(key, content) + content
        with contextlib.suppress(OSError):
            self._folder.mkdir(files.PRIVATE_FOLDER, parents=True, exist_ok=True)
            files.write_bytes(self._folder / key, entry, files.PRIVATE)
            self._room_bytes -= len(entry)
            if self._room_bytes < 0:
                self._room_bytes = MAX_BYTES // 8
                self._trim(MAX_BYTES - self._room_bytes)

    def _trim(self, left_bytes: int) -> None:
        entries = []
        for path in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):  # Another command has removed it.
                facts = path.stat()
                entries.append((facts.st_mtime_ns, facts.st_size, path))
        for _, size, path in sorted(entries, reverse=True):
            left_bytes -= size
            if left_bytes < 0:
                path.unlink(missing_ok=True)


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
