"""Chooses the LLVM to use, and says why."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.support import SILENT, MlinlineError, Progress, process
from mlinline.toolchain import conda

MAJORS = (22, 21, 20, 19)
_PACKAGES = tuple(
    f"{name} 22.1.*" for name in ("clang", "clangxx", "llvmdev", "lld", "compiler-rt")
)
_PARTS = (
    "bin/clang",
    "bin/clang++",
    "bin/llvm-dis",
    "bin/llvm-size",
    "include/llvm/Analysis/MLInlineAdvisor.h",
)
_NEEDS = (
    f"mlinline needs Clang {MAJORS[-1]} to {MAJORS[0]} with LLVM's tools and headers "
    f"(on Debian: clang-{MAJORS[0]} llvm-{MAJORS[0]}-dev)"
)


@dataclass(frozen=True)
class Toolchain:
    prefix: Path
    version: str
    banner: str  # The first line of `clang --version`, which tells vendors' builds apart.
    origin: str = ""  # "requested", "system" or "conda-forge"
    reason: str = ""
    rejected: tuple[str, ...] = ()

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def clang(self) -> Path:
        return self.tool("clang")

    @property
    def clangxx(self) -> Path:
        return self.tool("clang++")

    def tool(self, name: str) -> Path:
        return self.prefix / "bin" / name


class NoToolchainError(MlinlineError):
    """The machine has no suitable LLVM, and installing one was not allowed."""


def find(
    requested: Path | None = None, *, install: bool = True, progress: Progress = SILENT
) -> Toolchain:
    """The LLVM at `requested` or $MLINLINE_LLVM, else the machine's, else conda-forge's."""
    source = "--llvm" if requested else "MLINLINE_LLVM"
    if chosen := requested or os.environ.get("MLINLINE_LLVM"):
        try:
            return replace(_inspect(Path(chosen)), origin="requested", reason=f"{source} names it")
        except MlinlineError as error:
            raise MlinlineError(
                f"cannot use {error}. {_NEEDS}. Point {source} at the folder above its bin/, "
                "or leave it out to have one found or installed."
            ) from error

    rejected: tuple[str, ...] = ()
    for prefix in dict.fromkeys(_candidates()):
        try:
            found = _inspect(prefix)
        except MlinlineError as error:
            rejected += (str(error),)
        else:
            reason = "it is the first suitable LLVM on this machine"
            return replace(found, origin="system", reason=reason, rejected=rejected)

    if not install and not conda.is_installed(conda.prefix_for("llvm", _PACKAGES)):
        raise NoToolchainError(
            "\n".join([f"No suitable LLVM is on this machine: {_NEEDS}.", *rejected])
        )
    reason = "this machine has no suitable LLVM of its own"
    return replace(from_conda(progress), reason=reason, rejected=rejected)


def from_conda(progress: Progress = SILENT) -> Toolchain:
    return replace(_inspect(conda.ensure("llvm", _PACKAGES, progress)), origin="conda-forge")


def _candidates() -> Iterator[Path]:
    """The prefixes of the Clangs on PATH: the default one, then those named by version."""
    for name in ("clang", *(f"clang-{major}" for major in MAJORS)):
        if path := shutil.which(name):
            yield Path(path).resolve().parent.parent
    # Homebrew keeps its LLVM off PATH.
    for brew in ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"):
        if (prefix := Path(brew, "opt/llvm")).is_dir():
            yield prefix.resolve()


def _inspect(prefix: Path) -> Toolchain:
    prefix = prefix.expanduser().resolve()
    answer = process.attempt([prefix / "bin/clang", "--version"], timeout_s=60)
    match = re.search(r"^.*clang version ((\d+)\.\d+\.\d+).*", answer.stdout, re.MULTILINE)
    if not match:
        raise MlinlineError(f"{prefix}: it has no working bin/clang")
    if int(match[2]) not in MAJORS:
        raise MlinlineError(f"{prefix}: it is LLVM {match[1]}")
    if missing := [part for part in _PARTS if not (prefix / part).exists()]:
        raise MlinlineError(f"{prefix}: it lacks {', '.join(missing)}")
    return Toolchain(prefix, match[1], match[0])
