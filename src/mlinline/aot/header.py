"""Writes a network as the ready C++ header that LLVM_MLGO_MODELS takes, for every platform."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mlinline.aot import assets
from mlinline.model import FEATURES, Network
from mlinline.model.network import MAX_ACTIVATION
from mlinline.support import files, process
from mlinline.toolchain import Toolchain

FILE = "model.inc"


def text(network: Network) -> bytes:
    values = {"network": network, "features": FEATURES, "limit": MAX_ACTIVATION}
    return assets.render(f"{FILE}.jinja", **values).encode()


def decisions(
    header: bytes, features: NDArray[np.int64], scratch: Path, toolchain: Toolchain
) -> NDArray[np.bool_]:
    """Compile the header in the folder `scratch`, and run it on each row."""
    files.put(scratch / FILE, header)
    files.put(scratch / "rows", np.ascontiguousarray(features).tobytes())
    files.put(scratch / "main.cpp", assets.render("inc_main.cpp.jinja", features=FEATURES).encode())
    failure = "cannot run the model's C++ header."
    process.run([toolchain.clangxx, "-O1", "main.cpp", "-o", "decide"], failure, cwd=scratch)
    said = process.run([scratch / "decide"], failure, cwd=scratch)
    return np.frombuffer(said.encode(), np.uint8) == ord("1")
