"""Loads a package's compiled model into this process."""

import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path

from mlinline.aot import assets, package
from mlinline.model import POLICY_FILE
from mlinline.support import MlinlineError, files, process
from mlinline.toolchain.llvm import Toolchain


class LoadedPackage:
    def __init__(self, root: Path, toolchain: Toolchain) -> None:
        """Raises MlinlineError unless `root` is a sound package for this machine."""
        if package.OBJECT not in (sums := package.runnable_here(root)["sha256"]):
            raise MlinlineError(
                f"{root} has no compiled model, since only the advisor can follow its policy. "
                f"Give --policy {root / POLICY_FILE}."
            )
        self.digest: str = sums[package.OBJECT]
        root = root.absolute()
        with files.scratch() as scratch:
            library = scratch / "model.so"
            parts = [assets.FOLDER / "responder.cpp", root / package.OBJECT]
            process.run(
                [toolchain.clangxx, "-O1", "-shared", "-fPIC", "-I", root, *parts, "-o", library],
                f"cannot link the package in {root}. Generate it again.",
            )
            self._library = ctypes.CDLL(str(library))
        self._library.decide.restype = ctypes.c_int64

    def bind(self, names: Sequence[str]) -> Callable[[bytes], bool]:
        """A function that decides from the raw values of the features `names`."""
        found = [self._library.lookUp(f"feed_{name}".encode()) for name in names]
        indices = (ctypes.c_int * len(found))(*found)
        return lambda values: bool(self._library.decide(len(found), indices, values))
