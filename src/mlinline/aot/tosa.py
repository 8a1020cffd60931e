"""Writes a network as the TOSA module that LLVM's build lowers to C++ through EmitC.

That route has no support for most changes of shape. So every tensor has two dimensions, and layers
take turns in the one that they sum over. tosa.matmul would overflow, or need integers of 48 bits.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlinline.aot import assets
from mlinline.model import FEATURES, Network
from mlinline.model.network import MAX_ACTIVATION
from mlinline.support import files, process
from mlinline.toolchain import Context, companions

FILE = "model.mlir"

# LLVM's passes are in llvm/cmake/modules/MLGOLower.cmake. MLIR 22 lacks three, and the one that
# makes a class of the function depends on them.
NOT_RUN = (
    "scalarize-single-element-tensor-return",
    "memref-elide-reinterpret-cast",
    "wrap-emitc-func-in-class",
    "mlgo-add-reflection-map",
)
_PUBLIC = "modify-public-functions"  # MLIR 21 has no such option, and always does so.
_PASSES = (
    "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor)",
    "one-shot-bufferize{bufferize-function-boundaries=true "
    "function-boundary-type-conversion=identity-layout-map buffer-alignment=0}",
    f"buffer-results-to-out-params{{hoist-static-allocs=true {_PUBLIC}=true}}",
    # LLVM leaves large buffers on the heap, but MLIR 22 cannot free them.
    "func.func(promote-buffers-to-stack{max-alloc-size-in-bytes=1048576})",
    "buffer-deallocation-pipeline",
    "func.func(convert-linalg-to-loops)",
    "fold-memref-alias-ops",  # Stands in for memref-elide-reinterpret-cast.
    "expand-strided-metadata",
    "canonicalize",
    "convert-to-emitc",
    "reconcile-unrealized-casts",
)


class _Value(NamedTuple):
    name: str
    shape: tuple[int, ...]
    element: str = "i64"

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.element}>"


class _Body:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(
        self, op: str, inputs: Sequence[_Value], own: str, shape: tuple[int, ...], element: str
    ) -> _Value:
        result = _Value(f"%{len(self.lines)}", shape, element)
        names, types = (", ".join(getattr(v, part) for v in inputs) for part in ("name", "type"))
        self.lines.append(f'{result.name} = "tosa.{op}"({names}){own} : ({types}) -> {result.type}')
        return result

    def constant(self, values: Any, element: str = "i64") -> _Value:
        shape = np.shape(values)
        literal = f"dense<{np.asarray(values).tolist()}> : {_Value('', shape, element).type}"
        return self.emit("const", (), f" <{{values = {literal}}}>", shape, element)

    def each(self, op: str, *inputs: _Value, own: str = "") -> _Value:
        """An operation on each element, which broadcasts."""
        shape = np.broadcast_shapes(*(value.shape for value in inputs))
        return self.emit(op, inputs, own, shape, "i1" if op == "greater" else "i64")

    def total(self, value: _Value, axis: int) -> _Value:
        shape = tuple(1 if n == axis else size for n, size in enumerate(value.shape))
        return self.emit("reduce_sum", [value], f" <{{axis = {axis} : i32}}>", shape, "i64")


def module(network: Network) -> str:
    body, first = _Body(), network.layers[0]
    arguments = [_Value(f"%{name}", (1, 1)) for name in FEATURES]
    zero, top, one = (body.constant([[each]]) for each in (0, MAX_ACTIVATION, 1))
    no_shift = body.constant([0], "i8")

    sums = body.constant(first.bias[None])
    for number, argument in enumerate(arguments):
        if (own := network.input_feature == number).any():
            over = body.each("greater", argument, body.constant(network.input_threshold[own, None]))
            weights = body.each("select", over, body.constant(first.weight[own]), zero)
            sums = body.each("add", sums, body.total(weights, 0))
    values = zero
    for index, layer in enumerate(network.layers):
        if index:
            weight, bias = layer.weight, layer.bias[None]
            weight, bias = (weight.T, bias.T) if index % 2 else (weight, bias)
            products = body.each("mul", values, body.constant(weight), no_shift)
            sums = body.each("add", body.total(products, index % 2), body.constant(bias))
        shift = body.constant([[layer.shift]])
        values = body.each("arithmetic_right_shift", sums, shift, own=" <{round = false}>")
        values = body.each("select", body.each("greater", values, zero), values, zero)
        values = body.each("select", body.each("greater", values, top), top, values)
    decision = body.each("select", body.each("greater", values, zero), one, zero)
    return assets.render(
        "tosa.mlir.jinja",
        network=network,
        features=FEATURES,
        lines=body.lines,
        result=decision.name,
    )


def _pipeline(mlir: Path) -> str:
    passes = ",".join(_PASSES)
    if _PUBLIC not in process.run([mlir / "mlir-opt", "--help"], "cannot run mlir-opt."):
        passes = passes.replace(f" {_PUBLIC}=true", "")
    return f"--pass-pipeline=builtin.module({passes})"


def decisions(source: Path, features: NDArray[np.int64], context: Context) -> NDArray[np.bool_]:
    """Lower the module to C++ in its folder, compile that, and run it on each row."""
    toolchain, folder = context.toolchain, source.parent
    mlir = companions.mlir_folder(toolchain, context.progress)
    files.put(folder / "rows", np.ascontiguousarray(features).tobytes())
    files.put(folder / "main.cpp", assets.render("tosa_main.cpp.jinja", features=FEATURES).encode())
    steps: list[list[str | Path]] = [
        [mlir / "mlir-opt", _pipeline(mlir), source, "-o", "emitc.mlir"],
        [mlir / "mlir-translate", "-mlir-to-cpp", "emitc.mlir", "-o", "model.h"],
        [toolchain.clangxx, "-O1", "-w", "main.cpp", "-o", "decide"],
        [folder / "decide"],
    ]
    for argv in steps:
        said = process.run(argv, "cannot run the TOSA module through EmitC.", cwd=folder)
    return np.frombuffer(said.encode(), np.uint8) == ord("1")
