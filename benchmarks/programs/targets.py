"""The machines that programs are built for, with Debian's cross libraries and emulators."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mlinline.errors import MlinlineError
from mlinline.support import process

DRIVERS = Path(__file__).resolve().with_name("drivers")


@dataclass(frozen=True)
class Flags:
    cmake: tuple[str, ...] = ()
    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    startup: tuple[Path, ...] = ()  # Sources that a linked program needs in order to start.


@dataclass(frozen=True)
class Target:
    name: str
    flags: Callable[[], Flags]  # Called late: it may ask the cross toolchain for its folders.
    runner: tuple[str, ...] = ()  # Goes before a binary's path to run it.
    debian_packages: tuple[str, ...] = ()
    folds: bool = True  # Its linker has --icf.


def _cross(system: str, processor: str, triple: str) -> tuple[str, ...]:
    return (
        f"-DCMAKE_SYSTEM_NAME={system}",
        f"-DCMAKE_SYSTEM_PROCESSOR={processor}",
        f"-DCMAKE_C_COMPILER_TARGET={triple}",
        f"-DCMAKE_CXX_COMPILER_TARGET={triple}",
        "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
    )


def _aarch64() -> Flags:
    return Flags(cmake=_cross("Linux", "aarch64", "aarch64-linux-gnu"), link=("-fuse-ld=lld",))


def _thumb2() -> Flags:
    return Flags(
        cmake=_cross("Linux", "arm", "arm-linux-gnueabihf"),
        compile=("-march=armv7-a", "-mthumb"),
        link=("-fuse-ld=lld",),
    )


class Newlib(NamedTuple):
    """GCC's libraries for one processor. Clang does not know their layout."""

    cpu: tuple[str, ...]

    def _ask(self, question: str) -> str:
        gcc, cure = "arm-none-eabi-g++", f"Install {' '.join(CORTEX_M4.debian_packages)}."
        if not shutil.which(gcc):
            raise MlinlineError(f"{gcc} is not on PATH, and it locates newlib. {cure}")
        return process.run([gcc, *self.cpu, question], f"{gcc} does not run. {cure}").strip()

    def files(self, *names: str) -> tuple[str, ...]:
        return tuple(self._ask(f"-print-file-name={name}") for name in names)

    @property
    def compile_flags(self) -> tuple[str, ...]:
        variant = self._ask("-print-multi-directory")
        sysroot = Path(self.files("libc.a")[0].removesuffix(f"lib/{variant}/libc.a")).resolve()
        cxx = sysroot / "include/c++" / self._ask("-dumpversion")
        return (
            *self.cpu,
            "-fshort-enums",
            "-nostdlibinc",
            *(f"-stdlib++-isystem{path}" for path in (cxx, cxx / "arm-none-eabi" / variant)),
            f"-idirafter{sysroot / 'include'}",
        )


def _cortex_m4() -> Flags:
    newlib = Newlib(("-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-mthumb"))
    return Flags(
        cmake=_cross("Generic", "arm", "thumbv7em-none-eabihf"),
        compile=newlib.compile_flags,
        link=("-fuse-ld=lld", "-nostdlib", f"-T{DRIVERS / 'mps2.ld'}"),
        libraries=newlib.files("libstdc++.a", "libm.a", "libc.a", "libnosys.a", "libgcc.a"),
        startup=(DRIVERS / "mps2.cpp",),
    )


def _wasm() -> Flags:
    return Flags(cmake=_cross("Generic", "wasm32", "wasm32-wasi"), link=("--no-wasm-opt",))


WASM = Target(
    "WebAssembly",
    _wasm,
    runner=("node", "--no-warnings", str(DRIVERS / "wasi.mjs")),
    debian_packages=(
        *("wasi-libc", "libclang-rt-22-dev-wasm32", "libc++-22-dev-wasm32"),
        *("libc++abi-22-dev-wasm32", "lld-22", "nodejs"),
    ),
    folds=False,
)
HOST = Target("x86-64", Flags)
AARCH64 = Target(
    "aarch64",
    _aarch64,
    runner=("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"),
    debian_packages=("libstdc++-12-dev-arm64-cross", "lld-22", "qemu-user"),
)
THUMB2 = Target(
    "Thumb-2",
    _thumb2,
    runner=("qemu-arm", "-L", "/usr/arm-linux-gnueabihf"),
    debian_packages=("libstdc++-12-dev-armhf-cross", "lld-22", "qemu-user"),
)
CORTEX_M4 = Target(
    "Cortex-M4",
    _cortex_m4,
    runner=(
        *("qemu-system-arm", "-machine", "mps2-an386", "-semihosting", "-nic", "none"),
        *("-display", "none", "-monitor", "none", "-serial", "none", "-kernel"),
    ),
    debian_packages=(
        *("gcc-arm-none-eabi", "libnewlib-arm-none-eabi", "libstdc++-arm-none-eabi-newlib"),
        *("lld-22", "qemu-system-arm"),
    ),
)
