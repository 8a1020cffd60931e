"""A build's own Clang, and the way by which a policy gets into it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.compile import Flags, following, launcher
from mlinline.model import Policy, Stage
from mlinline.model.policy import shipped_for
from mlinline.support import MlinlineError
from mlinline.toolchain import Context, llvm, plugin

_FIRST_LLD_THAT_ASKS = 22  # Under full LTO, 19 never asks a model but through a plugin.


@dataclass(frozen=True)
class Host:
    context: Context  # Its LLVM trains. That is the build's own, unless `lacks` says why not.
    banner: str
    lacks: str = ""
    is_wasm: bool = False  # wasm-ld loads no plugin.

    @staticmethod
    def of(clang: Path, context: Context) -> "Host":
        prefix, banner = clang.resolve().parents[1], llvm.banner_of(clang)
        is_chosen = bool(context.llvm or os.environ.get("MLINLINE_LLVM"))
        if is_chosen and context.toolchain.banner == banner:
            return Host(context, banner)
        try:
            plugin.ensure(llvm.inspect(prefix), context.progress)
        except plugin.NoPluginError as error:
            return Host(context, banner, f"{prefix}: {error.cause}")
        except llvm.UnsuitableError as error:
            return Host(context, banner, str(error))
        if is_chosen:
            raise MlinlineError(
                f"the build's compiler is {banner}, but the chosen LLVM is "
                f"{context.toolchain.banner}. Give --llvm {prefix}, or build with that one."
            )
        return Host(replace(context, llvm=prefix), banner)

    @property
    def gives_bitcode(self) -> bool:
        """Whether the LLVM that trains can be expected to read what this Clang writes."""
        return llvm.major_in(self.banner) <= self.context.toolchain.major

    def loads_plugin(self, stage: Stage) -> bool:
        return not self.lacks and not (self.is_wasm and stage.is_at_link)

    def serves(self, stage: Stage) -> bool:
        """Whether a policy can be trained for the stage, and then applied there."""
        if self.loads_plugin(stage) or not stage.is_at_link:
            return True
        asks = llvm.major_in(self.banner) >= _FIRST_LLD_THAT_ASKS
        return stage in launcher.STAGES and asks and self.gives_bitcode

    def shipped(self, lto: str, plugin_features: bool = True) -> Policy:
        """The best shipped policy that can run in a build with this value of -flto=, or ""."""
        stage = shipped_for(lto, plugin_features).stage
        if not self.serves(stage):
            return self.shipped("", plugin_features)
        return shipped_for(lto, plugin_features and self.loads_plugin(stage))

    def following(self, policy: Policy) -> Flags:
        if self.loads_plugin(policy.stage):
            return following(self.context.toolchain, policy, self.context.progress)
        try:
            return Flags(launched=launcher.kept(policy))
        except MlinlineError as error:
            why = f"this build's Clang can have no plugin ({self.lacks})"
            why = why if self.lacks else "wasm-ld loads no plugin"
            raise MlinlineError(f"{why}, and {error}") from error
