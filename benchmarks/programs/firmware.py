"""Firmware trees from Debian 12, with their own start-up code and linker scripts.

They are linked and measured, but not run: QEMU lacks hardware that each of them needs.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

from safety import debian

from mlinline.builds.sample import Sdist
from mlinline.support import process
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
        sections = ["-ffunction-sections", "-fdata-sections", f"-ffile-prefix-map={source}/="]
        link = ["-fuse-ld=lld", "-Wl,--gc-sections,--icf=all", "-Qunused-arguments"]
        return [self.level, *sections, *self.flags, *link, "-Wno-everything"]


class _MicroPython(_Tree):
    """For the BBC micro:bit, a Cortex-M0. Its script puts constants into the section of code."""

    def configured(self, source: Path, build: Path, context: Context) -> list[str | Path]:
        source = self._source
        newlib = Newlib(("-mcpu=cortex-m0", "-mthumb"))
        flags = ["--target=thumbv6m-none-eabi", *newlib.compile_flags, *self._size_flags(source)]
        flags += [f"-flto={self.lto}"] if self.lto else []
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


class _UBoot(_Tree):
    """For the STM32F429 Discovery board, a Cortex-M4. Its own rules say which files get LTO."""

    def configured(self, source: Path, build: Path, context: Context) -> list[str | Path]:
        source, toolchain = self._source, context.toolchain
        # For this target Clang calls memcpy, and not __aeabi_memcpy, which U-Boot's LTO drops.
        flags = ["--target=arm-linux-gnueabi", "-mthumb", *self._size_flags(source)]
        make: list[str | Path] = ["env", f"CLANG={toolchain.clang}", f"FLAGS={' '.join(flags)}"]
        make += ["SOURCE_DATE_EPOCH=0", "make", "-s", f"-j{context.jobs}", f"-C{source}"]
        make += [f"O={build}", "CROSS_COMPILE=arm-none-eabi-", f"CC={DRIVERS / 'u-boot-cc.sh'}"]
        make += [f"AR={toolchain.tool('llvm-ar')}", f"NM={toolchain.tool('llvm-nm')}"]
        failure = "U-Boot cannot be configured. Install bison, flex and gcc-arm-none-eabi."
        process.run([*make, "stm32f429-discovery_defconfig"], failure)
        with (build / ".config").open("a") as configuration:
            configuration.write("CONFIG_LTO=y\n")
        process.run([*make, "olddefconfig"], failure)
        # The host's tools and the device tree are no part of the program.
        return [*make, "-otools", "-oscripts_dtc", "-odts", self.binary]


TREES = (
    _MicroPython(
        "micropython",
        Sdist("firmware-microbit-micropython", "1.0.1-4", "", ""),
        "C++",
        binary="firmware.elf",
    ),
    _UBoot("u-boot", Sdist("u-boot", "2023.01+dfsg-2+deb12u3", "", ""), "C", binary="u-boot"),
)
