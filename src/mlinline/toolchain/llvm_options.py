"""Asks an LLVM which of its hidden options it has."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from mlinline.support import process


@functools.cache
def _names(clang: Path) -> set[str]:
    listing = process.attempt([clang, "-cc1", "-mllvm", "--help-list-hidden"], timeout_s=60).stdout
    return set(re.findall(r"(?m)^ +-(-[\w-]+)", listing))


def known_to(clang: Path, options: Sequence[str]) -> tuple[str, ...]:
    """LLVM promises none of them, and fails on one that it lacks."""
    return tuple(option for option in options if option.partition("=")[0] in _names(clang))
