"""The platforms that a package can be for, named as CIPD names them."""

import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from mlinline.errors import MlinlineError


@dataclass(frozen=True)
class Platform:
    name: str
    triple: str
    file_format: str  # As llvm-objdump names it. It includes the architecture.
    link_flags: str  # For lld, to write the file `program`.
    qemu: str = ""
    symbol_prefix: str = ""


_ELF = "-flavor gnu -static -o program"
_MACH_O = "-flavor darwin -arch {} -platform_version macos 11.0 11.0 -e _enter -o program"
_COFF = "-flavor link /machine:{} /entry:enter /subsystem:console /nodefaultlib /out:program"

PLATFORMS = {
    each.name: each
    for each in (
        Platform("linux-amd64", "x86_64-unknown-linux-gnu", "elf64-x86-64", _ELF, "qemu-x86_64"),
        Platform(
            "linux-arm64", "aarch64-unknown-linux-gnu", "elf64-littleaarch64", _ELF, "qemu-aarch64"
        ),
        Platform(
            "mac-amd64",
            "x86_64-apple-macosx10.13",
            "mach-o 64-bit x86-64",
            _MACH_O.format("x86_64"),
            symbol_prefix="_",
        ),
        Platform(
            "mac-arm64",
            "arm64-apple-macosx11.0",
            "mach-o arm64",
            _MACH_O.format("arm64"),
            symbol_prefix="_",
        ),
        Platform("windows-amd64", "x86_64-pc-windows-msvc", "coff-x86-64", _COFF.format("x64")),
        Platform("windows-arm64", "aarch64-pc-windows-msvc", "coff-arm64", _COFF.format("arm64")),
    )
}


def host_name() -> str:
    system = {"darwin": "mac", "win32": "windows"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    return f"{system}-{ {'x86_64': 'amd64', 'aarch64': 'arm64'}.get(machine, machine) }"


def select(names: Sequence[str]) -> list[Platform]:
    """The platforms named, or all if none is. Raises MlinlineError for an unknown name."""
    if unknown := [name for name in names if name not in PLATFORMS]:
        raise MlinlineError(
            f"there is no platform {unknown[0]!r}. Choose from {', '.join(PLATFORMS)}."
        )
    return [each for each in PLATFORMS.values() if not names or each.name in names]
