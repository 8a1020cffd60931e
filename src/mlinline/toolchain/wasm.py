"""Reads what a WebAssembly module exports. No tool that every LLVM has prints that."""

import io
from collections.abc import Iterator
from pathlib import Path

_HEADER_BYTES = 8
_EXPORTS = 7


def _number(stream: io.BytesIO) -> int:
    """In LEB128."""
    value = shift = 0
    while byte := stream.read(1):
        value |= (byte[0] & 0x7F) << shift
        shift += 7
        if byte[0] < 0x80:
            break
    return value


def _sections(binary: Path) -> Iterator[tuple[int, io.BytesIO]]:
    stream = io.BytesIO(binary.read_bytes()[_HEADER_BYTES:])
    while kind := stream.read(1):
        yield kind[0], io.BytesIO(stream.read(_number(stream)))


def exports(binary: Path) -> set[str]:
    names = set()
    for kind, body in _sections(binary):
        for _ in range(_number(body) if kind == _EXPORTS else 0):
            names.add(body.read(_number(body)).decode(errors="replace"))
            body.read(1)  # Its kind,
            _number(body)  # and its index.
    return names
