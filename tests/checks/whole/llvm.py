"""Configures and builds LLVM 19's `clang` and `lld`. Each call goes on where the last stopped."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from safety import debian

from mlinline.toolchain import build_tools, llvm

from . import lending

INSTALLED = Path("/usr/lib/llvm-19")  # Of the same source. It lends TableGen and objects.
_PARTS = ("cmake", "llvm", "clang", "lld", "libunwind", "third-party")
_OFF = (
    *("CLANG_PLUGIN_SUPPORT", "LLVM_ENABLE_PLUGINS"),
    # The rest saves time.
    *(
        f"LLVM_INCLUDE_{x}"
        for x in ("TESTS", "BENCHMARKS", "EXAMPLES", "DOCS", "RUNTIMES", "UTILS")
    ),
    *(f"LLVM_ENABLE_{x}" for x in ("WARNINGS", "LIBXML2", "LIBEDIT", "Z3_SOLVER")),
    "LLVM_APPEND_VC_REV",
)


def source() -> Path:
    return debian.source("llvm-toolchain-19", _PARTS)


def defined(settings: Mapping[str, object]) -> list[str]:
    return [f"-D{name}={value}" for name, value in settings.items()]


def quickly() -> dict[str, object]:
    """The settings for a small LLVM that can take Debian's objects."""
    compiler = llvm.find()
    return {
        "CMAKE_MAKE_PROGRAM": build_tools.ensure("ninja"),
        "CMAKE_C_COMPILER": compiler.clang,
        "CMAKE_CXX_COMPILER": compiler.clangxx,
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_C_FLAGS_RELEASE": "-O0 -DNDEBUG",
        "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG",
        "LLVM_ENABLE_PROJECTS": "clang;lld",
        "LLVM_ENABLE_RTTI": "ON",
        "LLVM_TARGETS_TO_BUILD": "X86;AArch64;ARM;WebAssembly",
        "LLVM_DEFAULT_TARGET_TRIPLE": "x86_64-pc-linux-gnu",
        "LLVM_ENABLE_LLD": "ON",
        "LLVM_TABLEGEN": INSTALLED / "bin/llvm-tblgen",
        "LLVM_HEADERS_TABLEGEN": INSTALLED / "bin/llvm-tblgen",
        "CLANG_TABLEGEN": INSTALLED / "bin/clang-tblgen",
        **dict.fromkeys(_OFF, "OFF"),
    }


def configure(build: Path, words: Sequence[str | Path]) -> None:
    """`words` are what the manual says to add to LLVM's own CMake command."""
    settings = quickly() | lending.settings(build, INSTALLED)
    argv: list[str | Path] = [build_tools.ensure("cmake"), *defined(settings), *words]
    argv += ["-S", source() / "llvm", "-B", build, "-GNinja"]
    subprocess.run(argv, stdout=sys.stderr, check=True)


def make(build: Path, jobs: int) -> None:
    lending.lend(build, INSTALLED)
    ninja = [str(build_tools.ensure("ninja")), "-C", str(build), f"-j{jobs}", "--quiet"]
    # The advisor is first, since only its own dependencies may then have made LLVM's headers.
    advisor = ["obj.MLInline"] if b"obj.MLInline" in (build / "build.ninja").read_bytes() else []
    for targets in filter(None, (advisor, ["clang", "lld"])):
        subprocess.run([*ninja, *targets], stdout=sys.stderr, check=True)
