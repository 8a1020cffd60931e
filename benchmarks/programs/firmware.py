"""Firmware trees from Debian 12, with their own start-up code and linker scripts.

They are linked and measured, but not run: under QEMU, MicroPython stops with a panic at its start.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

from safety import debian

from mlinline.builds.sample import Sdist
from mlinline.toolchain import Context

from .program import Program
from .targets import DRIVERS, Newlib


@dataclass(frozen=True)
class _Tree(Program):
    """Its `sdist` has the name and version of a source package, which Debian's index pins."""

    @property
    def _source(self) -> Path:
        return debian.patched(self.sdist.name, self.sdist.version)

    def _size_flags(self, source: Path) -> list[str]:
        lto = [f"-flto={self.lto}"] if self.lto else []
        sections = ["-ffunction-sections", "-fdata-sections", f"-ffile-prefix-map={source}/="]
        link = ["-fuse-ld=lld", "-Wl,--gc-sections,--icf=all", "-Qunused-arguments"]
        return [self.level, *lto, *sections, *self.flags, *link, "-Wno-everything"]


class _MicroPython(_Tree):
    """For the BBC micro:bit, a Cortex-M0. Its script puts constants into the section of code."""

    def configured(self, source: Path, build: Path, context: Context) -> list[str | Path]:
        source = self._source
        newlib = Newlib(("-mcpu=cortex-m0", "-mthumb"))
        flags = ["--target=thumbv6m-none-eabi", *newlib.compile_flags, *self._size_flags(source)]
        archives = (f"lib{name}.a" for name in ("stdc++_nano", "m", "c_nano", "nosys", "gcc"))
        settings = {
            "SOURCE": source,
            "CLANG": context.toolchain.clang,
            "FLAGS": shlex.join([*flags, "-fcommon", "-fno-exceptions"]),
            "LIBRARIES": shlex.join(newlib.files("crti.o", "crt0.o", *archives, "crtn.o")),
        }
        build.mkdir(parents=True, exist_ok=True)
        words = (f"{name}={value}" for name, value in settings.items())
        return ["make", f"-j{context.jobs}", f"-f{DRIVERS / 'microbit.mk'}", *words]


TREES = (
    _MicroPython(
        "micropython",
        Sdist("firmware-microbit-micropython", "1.0.1-4", "", ""),
        "C++",
        binary="firmware.elf",
    ),
)
