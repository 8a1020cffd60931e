"""Finds or installs CMake and Ninja."""

import shutil
from pathlib import Path

from mlinline.support import SILENT, Progress, process
from mlinline.toolchain import conda

# CMake 4 refuses the many projects that declare a minimum version below 3.5.
_PACKAGES = {"cmake": ("cmake >=3.28,<4",), "ninja": ("ninja >=1.11",)}


def locate(name: str) -> Path | None:
    """Where "cmake" or "ninja" is, if this machine or the cache has one that runs."""
    if (found := shutil.which(name)) and not process.attempt([found, "--version"]).returncode:
        return Path(found).absolute()
    prefix = conda.prefix_for(name, _PACKAGES[name])
    return prefix / "bin" / name if conda.is_installed(prefix) else None


def ensure(name: str, progress: Progress = SILENT) -> Path:
    return locate(name) or conda.ensure(name, _PACKAGES[name], progress) / "bin" / name
