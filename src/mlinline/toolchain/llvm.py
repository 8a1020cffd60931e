"""Chooses the LLVM to use, and says why."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.support import SILENT, MlinlineError, Progress, process
from mlinline.toolchain import conda

MAJORS = (22, 21, 20, 19)  # A newer one is used if it passes the plugin's self-test.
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
    f"mlinline needs Clang {MAJORS[-1]} or later with LLVM's tools and headers "
    f"(on Debian: clang-{MAJORS[0]} llvm-{MAJORS[0]}-dev)"
)
WITHOUT_PLUGIN = (
    "A Clang that can have no plugin follows a policy through `mlinline flags --launcher`"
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


class UnsuitableError(MlinlineError):
    """A prefix lacks something that building the plugin takes."""


class NoToolchainError(MlinlineError):
    """The machine has no suitable LLVM, and installing one was not allowed."""


def find(
    requested: Path | None = None,
    *,
    install: bool = True,
    progress: Progress = SILENT,
    trial: Callable[[Toolchain], object] = lambda toolchain: None,
) -> Toolchain:
    """The LLVM at `requested` or $MLINLINE_LLVM, else the machine's, else conda-forge's.

    A release on the machine that is newer than MAJORS is passed over if `trial` raises.
    """
    source = "--llvm" if requested else "MLINLINE_LLVM"
    if chosen := requested or os.environ.get("MLINLINE_LLVM"):
        try:
            return replace(inspect(Path(chosen)), origin="requested", reason=f"{source} names it")
        except MlinlineError as error:
            raise MlinlineError(
                f"cannot use {error}. {_NEEDS}. Point {source} at the folder above its bin/, "
                f"or leave it out to have one found or installed. {WITHOUT_PLUGIN}."
            ) from error

    rejected: tuple[str, ...] = ()
    for prefix in dict.fromkeys(_candidates()):
        try:
            if (found := inspect(prefix)).major > MAJORS[0]:
                trial(found)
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
    return replace(inspect(conda.ensure("llvm", _PACKAGES, progress)), origin="conda-forge")


def _candidates() -> Iterator[Path]:
    """The prefixes of the Clangs on PATH: the default one, then those named by version."""
    for name in ("clang", *(f"clang-{major}" for major in MAJORS)):
        if path := shutil.which(name):
            yield Path(path).resolve().parent.parent
    # Homebrew keeps its LLVM off PATH.
    for brew in ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"):
        if (prefix := Path(brew, "opt/llvm")).is_dir():
            yield prefix.resolve()


def version_text(program: Path) -> str:
    return process.attempt([program, "--version"], timeout_s=60).stdout


def banner_of(clang: Path) -> str:
    """The line that tells builds of Clang apart, or "" if this is no Clang that runs."""
    found = re.search(r"(?m)^.*clang version .*", version_text(clang))
    return found[0] if found else ""


def version_in(banner: str) -> str:
    found = re.search(r"clang version (\d+\.\d+\.\d+)", banner)
    return found[1] if found else "0"


def major_in(banner: str) -> int:
    return int(version_in(banner).partition(".")[0])


def inspect(prefix: Path) -> Toolchain:
    """Raises UnsuitableError."""
    prefix = prefix.expanduser().resolve()
    if not major_in(banner := banner_of(prefix / "bin/clang")):
        raise UnsuitableError(f"{prefix}: it has no working bin/clang")
    if major_in(banner) < MAJORS[-1]:
        raise UnsuitableError(f"{prefix}: it is LLVM {version_in(banner)}")
    if missing := [part for part in _PARTS if not (prefix / part).exists()]:
        raise UnsuitableError(f"{prefix}: it lacks {', '.join(missing)}")
    return Toolchain(prefix, version_in(banner), banner)
