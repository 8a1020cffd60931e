"""Prints, as JSON, the text size of each binary that a Fuchsia build linked for the target."""

import json
import subprocess
import sys
from pathlib import Path

BATCH = 200


def linked_binaries(build_dir: Path) -> list[str]:
    # binaries.json lists everything in GN's graph, whether or not Ninja was asked to build it.
    entries = json.loads((build_dir / "binaries.json").read_bytes())
    paths = {entry["debug"] for entry in entries if entry.get("os") == "fuchsia"}
    return sorted(path for path in paths if is_elf(build_dir / path))


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def measure(llvm_size: str, build_dir: Path) -> dict[str, int]:
    paths = linked_binaries(build_dir)
    sizes = {}
    for start in range(0, len(paths), BATCH):
        batch = paths[start : start + BATCH]
        table = subprocess.check_output([llvm_size, *(build_dir / p for p in batch)], text=True)
        for path, row in zip(batch, table.splitlines()[1:], strict=True):
            sizes[path] = int(row.split()[0])
    return sizes


if __name__ == "__main__":
    try:
        print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: cannot measure the binaries of {sys.argv[2]}: {error}")
