"""Spells flags for each place of a build where they go."""

import re
from typing import NamedTuple

from mlinline.builds.build import Build
from mlinline.compile import Flags
from mlinline.toolchain import unquoted

# The flags of a compile that Clang's driver also hands on to LTO.
_ALSO_FOR_LINK = re.compile(r"-O.*|-flto.*|-f(function|data)-sections|-fprofile-.*")


class Printed(NamedTuple):
    compile_flags: str
    link_flags: str  # For a link through Clang.
    lld_flags: str | None  # If a link does not find its linker through Clang: for ld.lld itself,
    other_driver_flags: str | None  # and for a driver such as g++.


def of(flags: Flags, build: Build) -> Printed:
    link = [*filter(_ALSO_FOR_LINK.fullmatch, flags.compile), *flags.link]
    direct = flags.for_linker if build.links_past_clang else []
    return Printed(
        unquoted.joined(flags.compile),
        unquoted.joined(link),
        unquoted.joined(direct) or None,
        unquoted.joined([f"-Wl,{word}" for word in direct]) or None,
    )
