"""Options of LLVM's that make code smaller than -Oz does, and that Clang never sets."""

import functools
import re
from pathlib import Path

from mlinline.support import process

# Each gives up some speed. They were chosen on ninja, leveldb and fasttext.
ALL = (
    "-apply-ext-tsp-for-size",  # Orders blocks for the fewest jumps.
    "-disable-machine-licm",  # A value that is hoisted out of a loop holds a register.
    "-disable-lsr",  # So does each counter that strength reduction adds.
    "-enable-pre=false",  # Partial redundancy elimination copies code into other blocks.
    "-enable-load-pre=false",
    "-no-x86-call-frame-opt",  # Each argument that is pushed takes a row in the unwind table.
)


@functools.cache
def known_to(clang: Path) -> tuple[str, ...]:
    """Those that this LLVM has. It promises none of them, and fails on one that it lacks."""
    listing = process.attempt([clang, "-cc1", "-mllvm", "--help-list-hidden"], timeout_s=60).stdout
    names = set(re.findall(r"(?m)^ +-(-[\w-]+)", listing))
    return tuple(option for option in ALL if option.partition("=")[0] in names)
