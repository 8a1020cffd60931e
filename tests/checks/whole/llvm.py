"""Configures and builds LLVM 19's `clang` and `lld`. Each call goes on where the last stopped."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from safety import debian

from mlinline.toolchain import build_tools, llvm

INSTALLED = Path("/usr/lib/llvm-19")  # Of the same source. It lends its TableGen programs.
TARGETS = ("X86", "ARM", "WebAssembly")
_PARTS = ("cmake", "llvm", "clang", "lld", "libunwind", "third-party")
_OFF = (
    *("CLANG_PLUGIN_SUPPORT", "LLVM_ENABLE_PLUGINS"),
    # The rest saves time.
    *(
        f"LLVM_INCLUDE_{x}"
        for x in ("TESTS", "BENCHMARKS", "EXAMPLES", "DOCS", "RUNTIMES", "UTILS")
    ),
    *(f"LLVM_ENABLE_{x}" for x in ("WARNINGS", "PIC", "LIBXML2", "ZSTD", "LIBEDIT")),
    *("CLANG_ENABLE_STATIC_ANALYZER", "CLANG_ENABLE_ARCMT", "LLVM_APPEND_VC_REV"),
)


def _launcher(build: Path) -> Path:
    script = build / "launch"
    words = [sys.executable, "-IS", str(Path(__file__).with_name("precompiled.py"))]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    script.chmod(0o755)
    return script


def configure(build: Path, words: Sequence[str | Path]) -> None:
    """`words` are what the manual says to add to LLVM's own CMake command."""
    build.mkdir(parents=True, exist_ok=True)
    compiler = llvm.find()
    settings = {
        "CMAKE_MAKE_PROGRAM": build_tools.ensure("ninja"),
        "CMAKE_C_COMPILER": compiler.clang,
        "CMAKE_CXX_COMPILER": compiler.clangxx,
        "CMAKE_CXX_COMPILER_LAUNCHER": _launcher(build),
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_C_FLAGS_RELEASE": "-O0 -DNDEBUG",
        "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG",
        "CMAKE_OPTIMIZE_DEPENDENCIES": "ON",
        "LLVM_ENABLE_PROJECTS": "clang;lld",
        "LLVM_TARGETS_TO_BUILD": ";".join(TARGETS),
        "LLVM_DEFAULT_TARGET_TRIPLE": "x86_64-pc-linux-gnu",
        "LLVM_USE_LINKER": "lld",
        "LLVM_TABLEGEN": INSTALLED / "bin/llvm-tblgen",
        "LLVM_HEADERS_TABLEGEN": INSTALLED / "bin/llvm-tblgen",
        "CLANG_TABLEGEN": INSTALLED / "bin/clang-tblgen",
        **dict.fromkeys(_OFF, "OFF"),
    }
    source = debian.source("llvm-toolchain-19", _PARTS) / "llvm"
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    cmake = build_tools.ensure("cmake")
    subprocess.run(
        [cmake, *words, "-S", source, "-B", build, "-GNinja", *definitions],
        stdout=sys.stderr,
        check=True,
    )


def make(build: Path, jobs: int) -> None:
    ninja = [str(build_tools.ensure("ninja")), "-C", str(build), f"-j{jobs}"]
    # A header is precompiled only once, so what it includes must be there by then.
    generated = ["intrinsics_gen", "omp_gen", "acc_gen", "vt_gen", "clang-tablegen-targets"]
    subprocess.run(
        [*ninja, *generated, *(f"{x}CommonTableGen" for x in TARGETS)],
        stdout=sys.stderr,
        check=True,
    )
    subprocess.run([*ninja, "-k0", "clang", "lld"], stdout=sys.stderr, check=True)
