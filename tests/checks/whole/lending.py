"""Lends LLVM's build the objects of Debian's static libraries, which are of the same source.

That turns hours into minutes, and the programs are optimised. The build still generates, archives
and links everything. It compiles the advisor, the programs' own files, and each file that depends
on what a package changes.
"""

import json
import re
import shlex
from collections import defaultdict
from pathlib import Path

from mlinline.record import archives
from mlinline.support import files

_DEPENDS_ON_SETTINGS = re.compile(
    rb"Extension\.def|LLVM_HAVE_TF_AOT|InitializeAllTargets|LLVM_WITH_Z3|LLVM_ENABLE_LIBXML2"
)
_LIBRARY = re.compile(r"CMakeFiles/(?:obj\.)?(\w+)\.dir/")
_FINDING_OUTPUT = """#!/bin/sh
for word; do
  [ "$last" = -o ] && output=$word
  last=$word
done
"""
_LAUNCHER = """[ -f {lent}/"$output" ] || CCACHE_DIR={lent}/ccache exec ccache "$@"
ln -f {lent}/"$output" "$output" && touch "$output" && echo "$output: $last" >"$output.d"
"""
# Another package changes TableGen's include path, but not what it writes.
_TABLEGEN = """[ -f "$output" ] || exec {program} "$@"
"""


def settings(build: Path, installed: Path) -> dict[str, Path]:
    """For CMake. They put scripts in front of the compiler and of TableGen."""

    def script(name: str, text: str, **paths: Path) -> Path:
        quoted = {key: shlex.quote(str(path)) for key, path in paths.items()}
        files.restore(build / name, (_FINDING_OUTPUT + text.format(**quoted)).encode())
        (build / name).chmod(0o755)
        return build / name

    return {
        "CMAKE_CXX_COMPILER_LAUNCHER": script("launch", _LAUNCHER, lent=build / "lent"),
        "LLVM_TABLEGEN": script("tblgen", _TABLEGEN, program=installed / "bin/llvm-tblgen"),
    }


def lend(build: Path, installed: Path) -> None:
    """Unpack an object for each compile of the configured `build` that can do with one."""
    wanted: dict[Path, list[tuple[Path, Path]]] = defaultdict(list)
    for row in json.loads((build / "compile_commands.json").read_bytes()):
        words = shlex.split(row["command"])
        output = words[words.index("-o") + 1]
        if found := _LIBRARY.search(output):
            place = build / "lent" / output
            wanted[installed / f"lib/lib{found[1]}.a"].append((Path(row["file"]), place))
    for library, compiles in wanted.items():
        if not library.exists() or any(place.exists() for _, place in compiles):
            continue
        # Files of one name are in the same order in the build and in the archive.
        members: dict[str, list[bytes]] = defaultdict(list)
        for each in archives.members(library.read_bytes()):
            members[each.name].append(each.content)
        for source, place in compiles:
            content = members[place.name].pop(0) if members[place.name] else None
            if content and not _DEPENDS_ON_SETTINGS.search(source.read_bytes()):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_bytes(content)
