"""Reads from a binary which policy its compiles and its link followed.

Each object names its compiler in `.comment`, a section that is not loaded, and the link keeps one
copy of each name. Where the advisor acts, it adds a mark to it (`native/advisor/Follow.cpp`).
"""

import re
from collections.abc import Mapping
from pathlib import Path

from mlinline.model import Policy
from mlinline.support import MlinlineError, process
from mlinline.toolchain import Toolchain

_MARK = re.compile(r" mlinline:((?:thin-|full-)?(?:compile|link)):([0-9a-f]{16})")
_CURES = {
    "compile": "Check that each compile gets the flags, and has -Oz or -Os and no sanitizer",
    "link": "Check that the link gets the flags and -fuse-ld=lld, and that the compiles have "
    "-flto={lto}, -Oz or -Os, and no sanitizer. A link that does not go through Clang needs "
    "`mlinline flags --for lld` or `--for gcc`",
}


def _compilers(toolchain: Toolchain, binary: Path) -> list[str]:
    with binary.open("rb") as stream:
        if stream.read(4) != b"\x7fELF":
            raise MlinlineError(
                f"{binary} is not an ELF file, and only those keep the advisor's marks. "
                "Give the program or library as the linker wrote it."
            )
    argv = [str(toolchain.tool("llvm-readobj")), "--string-dump=.comment", str(binary.absolute())]
    rows = re.findall(r"(?m)^\[ *\w+\] (.*)", process.run(argv, f"cannot read {binary}."))
    if not rows:
        raise MlinlineError(
            f"{binary} has no .comment section, which is where the advisor leaves its marks. "
            "Verify it before that is stripped or discarded, and build without -fno-ident."
        )
    return rows


def _lto_of(marks: Mapping[str, str]) -> str:
    """A mark is a place's name, such as "thin-link"."""
    return max((place.rpartition("-")[0] for place in marks), default="")


def faults(
    toolchain: Toolchain, binary: Path, policy: Policy, lto: str = "", partly: bool = False
) -> list[str]:
    """A sentence for each place in which the binary should have followed the policy, and has not.

    `lto` is the build's value of -flto=, if the user has given one. With `partly`, the binary may
    also hold code that the same Clang built without the policy.
    """
    digest = policy.digest[:16]
    rows = [(_MARK.sub("", row), dict(_MARK.findall(row))) for row in _compilers(toolchain, binary)]
    others = sorted((p, each) for _, marks in rows for p, each in marks.items() if each != digest)
    ours = {compiler for compiler, marks in rows if digest in marks.values()}
    if others and not (partly and ours):
        place, other = others[0]
        return [
            f"a {place.rpartition('-')[2]} followed the policy {other}, and not {digest}. Build it "
            "again from clean, or give the options that `mlinline flags` got."
        ]
    # Each row stands for all the files that have met the policy in the same places.
    files = [marks for compiler, marks in rows if compiler in ours]
    lto = lto or max(map(_lto_of, files), default="") or policy.objective_in().lto
    found = []
    for kind in sorted({lto, *(_lto_of(marks) for marks in files if marks)}):
        own = [marks for marks in files if (_lto_of(marks) if marks else lto) == kind]
        for place in policy.places_in(kind):
            step = place.rpartition("-")[2]
            cure = _CURES[step].format(lto=kind)
            met = [any(mark.endswith(step) for mark in marks) for marks in own]
            if kind == lto and not any(met):
                seen = ", ".join(policy.architectures)
                where = f" The policy steps aside on other architectures than {seen}."
                found.append(f"no {step} followed the policy. {cure}.{where if seen else ''}")
            elif not partly and not all(met):
                found.append(
                    f"some of its files did not meet the policy in a {step}. {cure}. If those are "
                    "prebuilt, or built for speed, add --partly."
                )
    return found
