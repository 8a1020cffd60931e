"""Runs one of our programs in a Python that has TensorFlow or PyTorch.

Their pins clash with the toolkit's and each other's, so they are never imported here.
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from mlinline.aot import assets
from mlinline.errors import MlinlineError
from mlinline.support import process

_MISSING = 3  # The exit code with which those programs say that an import failed.


@dataclass(frozen=True)
class Extra:
    name: str
    needs: str
    program: str

    def run(self, python: str | None, arguments: list[str | Path], failure: str) -> None:
        variable = f"MLINLINE_{self.name.upper()}_PYTHON"
        python = python or os.environ.get(variable) or sys.executable
        done = process.attempt([python, assets.FOLDER / self.program, *arguments])
        if done.returncode in (_MISSING, 127):
            raise MlinlineError(
                f"this needs {self.needs}, which {python} cannot import. Name a Python that can "
                f"with --python or {variable}. In a checkout, `tools/install_extras.py "
                f"{self.name}` installs one and prints its path.\n{process.tail(done.stdout, 1)}"
            )
        if done.returncode:
            said = done.stdout.rpartition("mlinline: ")[2]
            raise MlinlineError(f"{failure}\n{process.tail(said, 12)}")


TENSORFLOW = Extra("tensorflow", "TensorFlow", "to_tensorflow.py")
TORCH = Extra("torch", "PyTorch and torch-mlir", "from_torch.py")
