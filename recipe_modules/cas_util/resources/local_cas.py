"""A content-addressed store in a folder, with the digests of LUCI's `cas` client.

Each file, and each folder's `Directory` message of the Remote Execution API, is kept as
STORE/v1/<SHA-256>. Prints {"digest": ...} or {"error": ...}.

A recipe's script has only the standard library, so the three small messages are coded here:

    Directory    1: FileNode...  2: DirectoryNode...  3: SymlinkNode...
    ...Node      1: name         2: Digest, or a link's target         4: is_executable
    Digest       1: hash         2: size_bytes
"""

import argparse
import hashlib
import io
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

FILES, DIRECTORIES, SYMLINKS = 1, 2, 3
NAME, CONTENT, EXECUTABLE = 1, 2, 4
MAX_DEPTH = 200


class StoreError(Exception):
    pass


class Digest(NamedTuple):
    hash: str
    size: int

    def __str__(self) -> str:
        return f"{self.hash}/{self.size}"

    def encode(self) -> bytes:
        return field(1, self.hash.encode()) + field(2, self.size)

    @classmethod
    def decode(cls, message: bytes) -> "Digest":
        values = dict(fields(message))
        return cls(values[1].decode(), values.get(2, 0))


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    return varint(number << 3) + varint(value) if value else b""


def read_varint(stream: io.BufferedIOBase) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | read_varint(stream) << 7


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        key, value = read_varint(stream), read_varint(stream)
        yield key >> 3, stream.read(value) if key & 7 == 2 else value


def digest_of(stream: io.BufferedIOBase) -> Digest:
    return Digest(hashlib.file_digest(stream, "sha256").hexdigest(), stream.seek(0, io.SEEK_END))


class Store:
    def __init__(self, root: Path) -> None:
        self.blobs = root / "v1"

    def put(self, stream: io.BufferedIOBase) -> Digest:
        # Writing a blob that is already there costs little, and mends a damaged one.
        digest = digest_of(stream)
        stream.seek(0)
        self.blobs.mkdir(parents=True, exist_ok=True)
        partial = self.blobs / f".{os.getpid()}.partial"
        with partial.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        partial.replace(self.blobs / digest.hash)
        return digest

    def get(self, digest: Digest) -> Path:
        blob = self.blobs / digest.hash
        if not blob.is_file():
            raise StoreError(
                f"{digest} is not in {self.blobs.parent}. Use the --workdir that it was made in."
            )
        with blob.open("rb") as stream:
            if digest_of(stream) != digest:
                raise StoreError(
                    f"{blob} does not match {digest}. Run the stage that made it again."
                )
        return blob

    def archive(self, root: Path, folder: Path) -> Digest:
        nodes = []
        for name in sorted(os.listdir(os.fsencode(folder))):
            kind, content = self._node(root, folder / os.fsdecode(name))
            nodes.append((kind, field(kind, field(NAME, name) + content)))
        nodes.sort(key=lambda node: node[0])
        return self.put(io.BytesIO(b"".join(encoded for _, encoded in nodes)))

    def _node(self, root: Path, path: Path) -> tuple[int, bytes]:
        # As in the service: a link that stays in the tree is kept, any other is followed.
        if path.is_symlink():
            target = Path(os.path.normpath(path.parent / os.readlink(path)))
            if target.is_relative_to(root):
                return SYMLINKS, field(CONTENT, os.fsencode(os.path.relpath(target, path.parent)))
        if path.is_dir():
            return DIRECTORIES, field(CONTENT, self.archive(root, path).encode())
        with path.open("rb") as stream:
            content = field(CONTENT, self.put(stream).encode())
        return FILES, content + field(EXECUTABLE, bool(path.stat().st_mode & 0o100))

    def download(self, digest: Digest, folder: Path, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested over {MAX_DEPTH} deep")
        folder.mkdir()
        for kind, message in fields(self.get(digest).read_bytes()):
            node = dict(fields(message))
            path = folder / os.fsdecode(node[NAME])
            if path.parent != folder or os.path.lexists(path):
                raise ValueError(f"bad name {node[NAME]!r}")
            if kind == DIRECTORIES:
                self.download(Digest.decode(node[CONTENT]), path, depth + 1)
            elif kind == SYMLINKS:
                path.symlink_to(os.fsdecode(node[CONTENT]))
            else:
                shutil.copyfile(self.get(Digest.decode(node[CONTENT])), path)
                path.chmod(0o755 if node.get(EXECUTABLE) else 0o644)


def download(store: Store, text: str, folder: Path) -> Digest:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        try:
            sha256, size = text.split("/")
            digest = Digest(sha256, int(size))
            store.download(digest, tree := Path(staging, "tree").resolve())
            for path in tree.rglob("*"):
                if not Path(os.path.realpath(path)).is_relative_to(tree):
                    raise ValueError(f"{path.relative_to(tree)} points outside its folder")
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise StoreError(f"{text} is not the digest of a folder ({error}).") from error
        Path(staging, "tree").rename(folder)
    return digest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("archive").add_argument("folder", type=os.path.abspath)
    downloading = commands.add_parser("download")
    downloading.add_argument("digest")
    downloading.add_argument("folder", type=os.path.abspath)
    args = parser.parse_args()

    store, folder = Store(args.store), Path(args.folder)
    try:
        if args.command == "archive":
            digest = store.archive(folder, folder)
        else:
            digest = download(store, args.digest, folder)
    except (OSError, StoreError) as error:
        print(json.dumps({"error": str(error)}))
        return 1
    print(json.dumps({"digest": str(digest)}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
