"""Reads from a binary which policy its compiles and its link followed.

Each object names its compiler in `.comment`, a section that is not loaded, and the link keeps one
copy of each name. Where the advisor acts, it adds a mark to it (`native/advisor/Follow.cpp`).
"""

import re
from pathlib import Path

from mlinline.model import Policy
from mlinline.support import MlinlineError, process
from mlinline.toolchain import Toolchain

_MARK = re.compile(r" mlinline:(compile|link):([0-9a-f]{16})")
_CURES = {
    "compile": "Check that each compile gets the flags, and has -Oz or -Os and no sanitizer",
    "link": "Check that the link gets the flags and -fuse-ld=lld, and that the compiles have "
    "-flto={lto}, -Oz or -Os, and no sanitizer. A link that does not go through Clang needs the "
    "words of `mlinline flags --json`",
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


def faults(toolchain: Toolchain, binary: Path, policy: Policy, partly: bool = False) -> list[str]:
    """A sentence for each step of the policy's plan that the binary has not followed.

    With `partly`, it may also hold code that the same Clang built without the policy.
    """
    plan, digest, found = policy.plan, policy.digest[:16], []
    rows = [(_MARK.sub("", row), dict(_MARK.findall(row))) for row in _compilers(toolchain, binary)]
    for step, is_needed in (("compile", plan.needs_compiles), ("link", plan.needs_link)):
        ours = {compiler for compiler, marks in rows if marks.get(step) == digest}
        others = {marks[step] for _, marks in rows if step in marks} - {digest}
        cure = _CURES[step].format(lto=plan.lto)
        if others and not (partly and ours):
            found.append(
                f"a {step} followed the policy {min(others)}, and not {digest}. Build it again "
                "from clean, or give the options that `mlinline flags` got."
            )
        elif is_needed and not ours:
            seen = ", ".join(policy.architectures)
            where = f" The policy steps aside on other architectures than {seen}." if seen else ""
            found.append(f"no {step} followed the policy. {cure}.{where}")
        # A link's mark is only on the code that it optimised, and a partial link's stays there.
        elif is_needed and not partly and ours & {n for n, m in rows if step not in m}:
            found.append(
                f"some of its files did not meet the policy in a {step}. {cure}. If those are "
                "prebuilt, or built for speed, add --partly."
            )
    return found
