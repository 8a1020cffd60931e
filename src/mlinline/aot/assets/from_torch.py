"""Runs in a Python that has PyTorch and torch-mlir. Usage: from_torch.py FILE FUNCTION FOLDER SEED

Writes the module that FUNCTION returns to FOLDER/model.mlir, and to FOLDER/outputs.npy what
PyTorch computes for each row of FOLDER/features.npy.
"""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import torch
    from torch_mlir import fx
except ImportError as error:
    print(error)
    sys.exit(3)


class Decision(torch.nn.Module):
    """Gives the user's module the result type that LLVM reads."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, features: Any) -> Any:
        return self.inner(features).reshape(1).to(torch.int64)


def load(file: str, function: str, example: Any) -> Any:
    sys.dont_write_bytecode = True  # Not into the user's tree.
    sys.path.insert(0, str(Path(file).resolve().parent))
    loader = runpy.run_path(file).get(function)
    if not callable(loader):
        sys.exit(f"mlinline: {file} has no function {function}.")
    module = loader()
    if not isinstance(module, torch.nn.Module):
        sys.exit(f"mlinline: {function} returned a {type(module).__name__}, not a torch.nn.Module.")
    result = module.eval()(example)
    if not torch.is_tensor(result) or result.numel() != 1 or result.is_floating_point():
        seen = f"{result.dtype} {list(result.shape)}" if torch.is_tensor(result) else type(result)
        sys.exit(
            f"mlinline: the module returned {seen}. It must return the decision, as one bool or "
            "integer: for example `score > 0`, or `logits.argmax()`."
        )
    return Decision(module)


def convert(file: str, function: str, folder: Path) -> None:
    rows = torch.from_numpy(np.load(folder / "features.npy"))
    module = load(file, function, rows[0].clone())
    np.save(folder / "outputs.npy", torch.stack([module(row.clone()) for row in rows]).numpy())
    lowered = fx.export_and_import(module, rows[0].clone(), output_type="linalg-on-tensors")
    (folder / "model.mlir").write_text(str(lowered))


def main() -> None:
    file, function, folder, seed = sys.argv[1:]
    torch.manual_seed(int(seed) % 2**63)
    torch.set_num_threads(1)
    try:
        with torch.no_grad():
            convert(file, function, Path(folder))
    except Exception as error:  # The user's code can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{file}:{frame.lineno}: " for frame in frames if frame.filename == file]
        said = "\n".join(f"{type(error).__name__}: {error}".splitlines()[:8])
        sys.exit(f"mlinline: {''.join(places[-1:])}{said}")


if __name__ == "__main__":
    main()
