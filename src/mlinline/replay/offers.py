"""The symbols that a link's output offers to other programs, and to other links."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlinline.record import archives
from mlinline.record.recording import Command, Recording
from mlinline.replay import relink
from mlinline.replay.replay import Replay
from mlinline.support import files, process
from mlinline.toolchain import Toolchain, symbols, wasm

_OBJECTS = (b"\x7fELF", b"BC\xc0\xde", symbols.WASM, archives.REGULAR)
_SECURE_ENTRY = "__acle_se_"  # Arm's prefix for the function behind a secure gateway.
_JUST_SYMBOLS = re.compile(r"(?m)^(?:--?just-symbols[=\n]|-R\n?)(.+)")
_HIDDEN = (1, 2)  # The visibilities that keep a symbol out of a library's exports.


@dataclass(frozen=True)
class Offers:
    names: Mapping[str, frozenset[str]] = field(default_factory=dict)  # By how it offers them.
    # Those of them that are weak, and might be an inline function's spare copy.
    weak: frozenset[str] = frozenset()


def lends_symbols(stored: Recording, link: Command) -> bool:
    """Whether another link takes the addresses in this one's output, with --just-symbols."""
    for reader in stored.links:
        for name in _JUST_SYMBOLS.findall("\n".join(reader.argv)):
            for each, digest in reader.inputs.items():
                is_named = os.path.basename(each) == os.path.basename(name)
                maker = stored.maker(each, digest, reader) if is_named else None
                if maker and stored.link_of(maker) is link:
                    return True
    return False


def of(replay: Replay, link: Command, binary: Path, only_exports: bool = False) -> Offers:
    """`binary` is a form of the link's output. Only its exports outlast stripping."""
    stored, toolchain = replay.stored, replay.context.toolchain
    if relink.is_wasm(stored, link) and not link.is_partial:
        exported = frozenset(wasm.exports(binary))
        return Offers({"exports": exported}, _own_symbols(replay, link)[1] & exported)
    if relink.is_wasm(stored, link):
        defined, weak = _defined(replay, link, [binary])
        return Offers({"defines": defined}, weak)
    table = [] if only_exports else _globals(toolchain, binary, "Symbol")
    rows = {"exports": _globals(toolchain, binary, "DynamicSymbol")}
    if link.is_partial or lends_symbols(stored, link):
        rows["offers other links"] = table
    if link.is_partial and not any(link.digest in each.inputs.values() for each in stored.links):
        rows["lets a library export"] = [r for r in table if r["Other"]["Value"] & 3 not in _HIDDEN]
    # Linkers differ in which of their own symbols and of the system's they add.
    own = _own_symbols(replay, link)[0] if any(rows.values()) else frozenset()
    rows = {how: [r for r in each if _bare(_name(r)) in own] for how, each in rows.items()}
    names = {how: frozenset(map(_name, each)) for how, each in rows.items()}
    names["has a secure gateway for"] = _gateways(table)
    listed = (row for each in rows.values() for row in each)
    return Offers(names, frozenset(_name(r) for r in listed if r["Binding"]["Name"] != "Global"))


def _globals(toolchain: Toolchain, binary: Path, kind: str) -> list[Any]:
    rows = symbols.rows_of(toolchain, binary, kind)
    return [row for row in rows if row["Section"]["Value"] and row["Binding"]["Name"] != "Local"]


def _name(row: Any) -> str:
    """With its version, if it has one."""
    return str(row["Name"]["Name"])


def _bare(name: str) -> str:
    return name.partition("@")[0]


def _gateways(table: Collection[Any]) -> frozenset[str]:
    """These are the entries of its import library. A gateway lies apart from its function."""
    addresses = {_name(row): row["Value"] for row in table}
    return frozenset(
        name
        for name, address in addresses.items()
        if addresses.get(_SECURE_ENTRY + name, address) != address
    )


def inline_functions(replay: Replay, link: Command) -> frozenset[str]:
    """Those of the link's objects. Each file that needs one has a copy, and the link takes any."""
    weak = _own_symbols(replay, link)[1]
    return frozenset(name for name in weak if name.startswith(("_Z", "__clang_")))


def _own_symbols(replay: Replay, link: Command) -> tuple[frozenset[str], frozenset[str]]:
    stored = replay.stored
    objects = [
        stored.file(digest)
        for digest in link.inputs.values()
        if (magic := stored.magic(digest)).startswith(_OBJECTS) and not relink.is_shared(magic)
    ]
    return _defined(replay, link, objects)


def _defined(
    replay: Replay, link: Command, objects: Collection[Path]
) -> tuple[frozenset[str], frozenset[str]]:
    """The global symbols of these files, and the weak ones among them."""
    if not objects:
        return frozenset(), frozenset()
    files.put(listing := replay.folder() / "objects", process.response_file(objects))
    argv = [str(replay.context.toolchain.tool("llvm-nm")), "--defined-only", "--extern-only"]
    failure = f"cannot read the objects of {link.output}."
    said = process.run([*argv, "--quiet", f"@{listing}"], failure, quiet=True)
    rows = re.findall(r"(?m)^[-0-9a-f]+ (\S) ([^@\n]+)", said)
    return frozenset(name for _, name in rows), frozenset(n for kind, n in rows if kind in "VW")
