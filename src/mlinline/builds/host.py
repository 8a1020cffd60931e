"""A build's own Clang, and the choice of the route by which a policy gets into it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.compile import channel
from mlinline.compile.routes import Launcher, Plugin, Route
from mlinline.model import Policy
from mlinline.model.network import NEVER
from mlinline.support import MlinlineError, files, process
from mlinline.toolchain import Context, llvm, plugin

_ONE_CALL = b"static int callee(int x) { return x + 1; }\nint caller(int x) { return callee(x); }\n"
_PROBE_S = 60


@dataclass(frozen=True)
class Host:
    clang: Path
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
            return Host(clang, context, banner, Plugin(context), True, is_wasm)
        try:
            plugin.ensure(llvm.inspect(prefix), context.progress)
        except plugin.NoPluginError as error:
            route = Launcher(f"{prefix}: {error.cause}")
            return Host(clang, context, banner, route, False, is_wasm)
        except llvm.UnsuitableError as error:
            return Host(clang, context, banner, Launcher(str(error)), False, is_wasm)
        if is_chosen:
            raise MlinlineError(
                f"the build's compiler is {banner}, but the chosen LLVM is "
                f"{context.toolchain.banner}. Give --llvm {prefix}, or build with that one."
            )
        context = replace(context, llvm=prefix)
        return Host(clang, context, banner, Plugin(context), True, is_wasm)

    def require_route(self) -> None:
        """Raises MlinlineError if no policy can get into this Clang. A plugin has had its test."""
        if self.route.has_advisor:
            return
        asked, follower = [], channel.Follower(Policy.of(NEVER))

        def agent(features: Sequence[str]) -> channel.Decide:
            asked.append(features)
            return follower(features)

        with files.scratch() as scratch:
            files.put(scratch / "a.c", _ONE_CALL)
            argv = [str(self.clang), "-Oz", "-S", "-emit-llvm", "-xc", "a.c"]
            done = channel.attempt(argv, agent, scratch, _PROBE_S)
        if not asked:
            raise MlinlineError(
                f"no policy can get into the build's compiler, {self.banner}: it can have no "
                "plugin, and lacks LLVM's channel for inlining decisions. Build with Clang "
                f"{llvm.MAJORS[-1]} or later, or with an SDK that has one. `mlinline advise` can "
                f"still measure stock flags.\n{process.tail(done.stdout, 2)}".rstrip()
            )

    @property
    def gives_bitcode(self) -> bool:
        """Whether the LLVM that trains can be expected to read what this Clang writes."""
        return llvm.major_in(self.banner) <= self.context.toolchain.major
