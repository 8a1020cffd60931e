"""Finds or installs the LLVM programs that a Clang does not always come with: MLIR's and lld."""

import shutil
from pathlib import Path

from mlinline.support import SILENT, Progress
from mlinline.toolchain import conda
from mlinline.toolchain.llvm import Toolchain

# Clang reads the IR of older releases, and conda-forge's MLIR 22 does not resolve on every mirror.
_MLIR = ("mlir 21.1.8.*",)


def mlir_folder(toolchain: Toolchain, progress: Progress = SILENT) -> Path:
    """The folder with `mlir-opt` and `mlir-translate`: the toolchain's own, else conda-forge's."""
    if all(toolchain.tool(name).is_file() for name in ("mlir-opt", "mlir-translate")):
        return toolchain.prefix / "bin"
    prefix = conda.ensure("mlir", _MLIR, progress)
    # Half of what the package brings is static libraries, for building against LLVM.
    for archive in prefix.glob("lib/*.a"):
        archive.unlink(missing_ok=True)
    return prefix / "bin"


def lld(toolchain: Toolchain, progress: Progress = SILENT, same_release: bool = False) -> Path:
    """The lld that takes `-flavor`: the toolchain's own, the machine's, else conda-forge's."""
    if toolchain.tool("lld").is_file():
        return toolchain.tool("lld")
    found = shutil.which(f"lld-{toolchain.major}") or (
        None if same_release else shutil.which("lld")
    )
    if found:
        return Path(found).absolute()
    return conda.ensure("lld", [f"lld {toolchain.major}.*"], progress) / "bin/lld"
