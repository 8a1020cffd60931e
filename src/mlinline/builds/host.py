"""A build's own Clang, and the choice of the route by which a policy gets into it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.compile.routes import Launcher, Plugin, Route
from mlinline.support import MlinlineError
from mlinline.toolchain import Context, llvm, plugin


@dataclass(frozen=True)
class Host:
    context: Context  # Its LLVM trains.
    banner: str
    route: Route
    trains: bool  # Whether that LLVM is this Clang's own.
    is_wasm: bool

    @staticmethod
    def of(clang: Path, context: Context, is_wasm: bool = False) -> "Host":
        prefix, banner = clang.resolve().parents[1], llvm.banner_of(clang)
        is_chosen = bool(context.llvm or os.environ.get("MLINLINE_LLVM"))
        if is_chosen and context.toolchain.banner == banner:
            return Host(context, banner, Plugin(context, is_wasm), True, is_wasm)
        try:
            plugin.ensure(llvm.inspect(prefix), context.progress)
        except plugin.NoPluginError as error:
            return Host(context, banner, Launcher(f"{prefix}: {error.cause}"), False, is_wasm)
        except llvm.UnsuitableError as error:
            return Host(context, banner, Launcher(str(error)), False, is_wasm)
        if is_chosen:
            raise MlinlineError(
                f"the build's compiler is {banner}, but the chosen LLVM is "
                f"{context.toolchain.banner}. Give --llvm {prefix}, or build with that one."
            )
        context = replace(context, llvm=prefix)
        return Host(context, banner, Plugin(context, is_wasm), True, is_wasm)

    @property
    def gives_bitcode(self) -> bool:
        """Whether the LLVM that trains can be expected to read what this Clang writes."""
        return llvm.major_in(self.banner) <= self.context.toolchain.major
