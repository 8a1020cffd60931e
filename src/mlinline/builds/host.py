"""A build's own Clang, and the way by which a policy gets into it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mlinline.compile import Flags, following, launcher
from mlinline.model import Policy
from mlinline.model.policy import shipped_for
from mlinline.support import MlinlineError
from mlinline.toolchain import Context, llvm, plugin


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

    @property
    def reaches_link(self) -> bool:
        """Whether a policy can decide in the link."""
        return not self.lacks and not self.is_wasm

    def shipped(self, lto: str, plugin_features: bool = True) -> Policy:
        """The best shipped policy that can run in a build with this value of -flto=, or ""."""
        return shipped_for(lto if self.reaches_link else "", plugin_features and not self.lacks)

    def following(self, policy: Policy) -> Flags:
        if self.is_wasm and policy.stage.is_at_link:
            raise MlinlineError(
                "this policy decides in the link, and wasm-ld loads no plugin. "
                "Train one on this build, or give one for the compile."
            )
        if not self.lacks:
            return following(self.context.toolchain, policy, self.context.progress)
        try:
            return Flags(launched=launcher.kept(policy))
        except MlinlineError as error:
            why = f"this build's Clang can have no plugin ({self.lacks})"
            raise MlinlineError(f"{why}, and {error}") from error
