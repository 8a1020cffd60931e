#!/usr/bin/env python3
"""Installs TensorFlow or PyTorch with torch-mlir, once, and prints the path of its Python.

Each gets an environment of its own in the user's cache. TensorFlow 2.15 is the last release
whose XLA output links into LLVM, and it needs NumPy 1 and Python 3.11. PyTorch comes from
conda-forge, because PyPI's default build brings several gigabytes of CUDA.
"""

import argparse
import hashlib
import os
import sys
from pathlib import Path

import bootstrap

_PYTORCH = ("python 3.11.*", "pytorch 2.13.* cpu_generic*", "numpy 2.*", "packaging", "pip")
_INSIDE = "MLINLINE_INSTALLING_TORCH"


def _torch() -> Path:
    # conda-forge is reached through the toolkit, so this part runs in the toolkit's environment.
    if not os.environ.get(_INSIDE):
        python = bootstrap.ensure_or_exit("toolkit")
        settings = {_INSIDE: "1", "PYTHONPATH": str(bootstrap.ROOT / "src")}
        os.execve(python, [str(python), __file__, "torch"], os.environ | settings)

    from mlinline.errors import MlinlineError
    from mlinline.support import files, process
    from mlinline.support.progress import SILENT
    from mlinline.toolchain import conda

    pins = bootstrap.ROOT / "requirements/torch.txt"
    try:
        prefix = conda.ensure("torch", _PYTORCH, SILENT)
        python = prefix / "bin/python"
        done = prefix / f".torch-mlir-{hashlib.sha256(pins.read_bytes()).hexdigest()[:16]}"
        with files.lock(prefix):
            if not done.exists():
                install = ["install", "--no-deps", "--no-compile", "--require-hashes", "-r"]
                process.run([python, "-m", "pip", *install, pins], "cannot install torch-mlir.")
                done.touch()
    except MlinlineError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=("tensorflow", "torch"))
    name = parser.parse_args().name
    print(_torch() if name == "torch" else bootstrap.ensure_or_exit(name))


if __name__ == "__main__":
    main()
