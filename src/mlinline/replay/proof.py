"""Says whether two binaries are the same program."""

from pathlib import Path

from mlinline.toolchain import Toolchain, symbols

# A hash of the whole file, whose debug information may name other folders.
_BUILD_ID = ".note.gnu.build-id"


def differences(toolchain: Toolchain, own: Path, replayed: Path) -> list[str]:
    """How all that is loaded differs. Symbols and debug information do not count."""
    if own.read_bytes() == replayed.read_bytes():
        return []
    old, new = (symbols.loaded_sections(toolchain, path) for path in (own, replayed))
    if not old:
        return ["its content"]
    found = []
    for name in old | new:
        before, after = old.get(name, b""), new.get(name, b"")
        if len(before) != len(after):
            found.append(f"{name} has {len(before):,} bytes, against {len(after):,} in the replay")
        elif before != after and name != _BUILD_ID:
            found.append(f"the content of {name}")
    return sorted(found, key=lambda each: each.startswith("the content"))
