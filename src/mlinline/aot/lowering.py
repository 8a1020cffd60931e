"""Lowers a model from MLIR to LLVM IR, and from there to an object for each platform."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from mlinline.aot.platforms import Platform
from mlinline.errors import MlinlineError
from mlinline.model.features import FEATURES
from mlinline.support import files, process
from mlinline.toolchain.llvm import Toolchain

ENTRY = "mlinline_inliner_size_model"
SOURCE, LLVM_IR = "model.mlir", "model.ll"
MAX_BUFFER_BYTES = 1 << 16

_TO_LOOPS = (
    "inline",
    "symbol-dce",
    "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor)",
    "convert-elementwise-to-linalg",
    "canonicalize",
    "one-shot-bufferize{allow-return-allocs-from-loops}",
    "canonicalize",
    # Nothing is left on the heap, so a call cannot fail or leak.
    "func.func(buffer-hoisting,buffer-loop-hoisting,"
    f"promote-buffers-to-stack{{max-alloc-size-in-bytes={MAX_BUFFER_BYTES}}})",
)
_TO_LLVM = (
    "func.func(convert-linalg-to-loops)",
    "expand-strided-metadata",
    "lower-affine",
    "arith-expand",
    "convert-scf-to-cf",
    "convert-math-to-llvm{approximate-log1p=false}",
    "convert-math-to-libm",
    "finalize-memref-to-llvm",
    "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)

_PUBLIC_FUNCTION = re.compile(r'^  func\.func (?:public )?(@[\w$.-]+|@"[^"]*")(\(.*)', re.MULTILINE)
_SIGNATURE = re.compile(
    rf"\(%\w+: tensor<((?:1x)?{len(FEATURES)}xi64)>(?: \{{.*?\}})?\)"
    r" -> (?:tensor<((?:[1-9]\d*x)*i64)> |\(tensor<((?:[1-9]\d*x)*i64)> \{[^{}]*\}\))"
)
_WRAPPER = """\
  func.func @{entry}(%in: memref<{takes}>, %out: memref<{gives}>) {{
    %features = bufferization.to_tensor %in restrict : memref<{takes}> to tensor<{takes}>
    %outputs = func.call {name}(%features) : (tensor<{takes}>) -> tensor<{gives}>
    bufferization.materialize_in_destination %outputs in restrict writable %out
      : (tensor<{gives}>, memref<{gives}>) -> ()
    return
  }}
  func.func private {name}{rest}"""


@dataclass(frozen=True)
class Lowered:
    outputs: int  # How many integers the model returns.
    mlir_version: str


def to_llvm_ir(mlir: Path, work: Path, origin: str) -> Lowered:
    """Turn `work`/SOURCE into `work`/LLVM_IR with the tools in `mlir`, leaving each step's file.

    Raises MlinlineError, naming `origin`, if the source is not a model that can be compiled.
    """

    def run(tool: str, *arguments: str) -> str:
        done = process.attempt([mlir / tool, *arguments], cwd=work)
        if done.returncode:
            said = [line[:200] for line in done.stdout.strip().splitlines()[:4]]
            raise MlinlineError(
                f"{tool} cannot compile {origin}. A model needs static shapes, and the dialects "
                "linalg, tosa, tensor, arith, math, scf or memref. --keep-intermediates keeps the "
                "file named here.\n" + process.tail("\n".join(said))
            )
        return done.stdout

    def optimise(source: str, passes: tuple[str, ...], result: str) -> str:
        run("mlir-opt", source, f"--pass-pipeline=builtin.module({','.join(passes)})", "-o", result)
        return (work / result).read_text()

    wrapped, outputs = _wrap(optimise(SOURCE, (), "1-entry.mlir"), origin)
    files.put(work / "1-entry.mlir", wrapped.encode())
    buffers = optimise("1-entry.mlir", _TO_LOOPS, "2-buffers.mlir")
    if heap := re.search(r"memref\.alloc\(.*: (memref<.*>)", buffers):
        raise MlinlineError(
            f"{origin} needs a {heap[1]} on the heap. Give each intermediate tensor a static "
            f"shape of at most {MAX_BUFFER_BYTES >> 10} KiB."
        )
    # A strided memref.copy would become a call into MLIR's runtime library.
    copy = r"memref\.copy (\S+), (\S+) : (.*) to (.*)"
    buffers = re.sub(copy, r"linalg.copy ins(\1 : \3) outs(\2 : \4)", buffers)
    files.put(work / "2-buffers.mlir", buffers.encode())
    optimise("2-buffers.mlir", _TO_LLVM, "3-llvm.mlir")
    run("mlir-translate", "--mlir-to-llvmir", "3-llvm.mlir", "-o", LLVM_IR)
    code = (work / LLVM_IR).read_text()
    code = code.replace(f"define void @{ENTRY}", f"define hidden void @{ENTRY}")
    files.put(work / LLVM_IR, code.encode())
    version = re.search(r"version (\S+)", run("mlir-translate", "--version"))
    return Lowered(outputs, version[1] if version else "unknown")


def _wrap(module: str, origin: str) -> tuple[str, int]:
    """Put the one public function behind ENTRY, which takes two pointers."""
    public = list(_PUBLIC_FUNCTION.finditer(module))
    signature = _SIGNATURE.match(public[0][2]) if len(public) == 1 else None
    if not signature:
        seen = "; ".join(found[1] + found[2].rstrip(" {")[:200] for found in public) or "none"
        raise MlinlineError(
            f"{origin} must have one public function, from tensor<{len(FEATURES)}xi64> to "
            f"tensor<1xi64>. It has: {seen}."
        )
    (function,) = public
    gives = signature[2] or signature[3]
    wrapper = _WRAPPER.format(
        entry=ENTRY, name=function[1], rest=function[2], takes=signature[1], gives=gives
    )
    outputs = math.prod(map(int, gives.split("x")[:-1]))
    return module[: function.start()] + wrapper + module[function.end() :], outputs


def cross_clang(toolchain: Toolchain, platform: Platform) -> list[str | Path]:
    """The start of a compile command that no configuration of this machine affects."""
    position_independent = [] if platform.name.startswith("windows") else ["-fPIC"]
    target = f"--target={platform.triple}"
    return [toolchain.clang, "--no-default-config", target, "-w", *position_independent]


def to_object(toolchain: Toolchain, platform: Platform, work: Path, result: Path) -> None:
    # Otherwise a COFF object would carry the time.
    _compile(toolchain, platform, work, ["-c", "-mno-incremental-linker-compatible"], result)


def to_listings(toolchain: Toolchain, platform: Platform, work: Path) -> None:
    """Write the optimised IR and the assembly that `to_object` goes through."""
    _compile(toolchain, platform, work, ["-S", "-emit-llvm"], work / f"{platform.name}.ll")
    _compile(toolchain, platform, work, ["-S"], work / f"{platform.name}.s")


def _compile(
    toolchain: Toolchain, platform: Platform, work: Path, flags: list[str], result: Path
) -> None:
    process.run(
        [*cross_clang(toolchain, platform), "-O2", *flags, LLVM_IR, "-o", result],
        f"cannot compile the model for {platform.name}. Choose an LLVM that has this target with "
        "--llvm, or leave the platform out with --platform.",
        cwd=work,
    )
