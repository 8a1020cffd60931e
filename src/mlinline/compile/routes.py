"""The ways by which a policy gets into a compiler. Each says what it can apply, and how."""

import abc
from dataclasses import dataclass, replace

from mlinline.compile import launcher
from mlinline.compile.flags import Flags, following
from mlinline.model import Plan, Policy
from mlinline.model.features import GROWTH_LIMIT
from mlinline.model.policy import fits_slot, shipped_for
from mlinline.support import MlinlineError
from mlinline.toolchain import Context

SWITCH = "-enable-ml-inliner=release"
BUILT_IN, IN_SLOT = "an LLVM built with the package", "LLVM's own slot (no safety rules)"
TRAINED_GROWTH_LIMIT = float(GROWTH_LIMIT.partition("=")[2])


class Route(abc.ABC):
    name: str
    has_advisor: bool  # Without one, a network gets LLVM's features alone, and no tuned calls.

    @abc.abstractmethod
    def reaches(self, plan: Plan) -> bool:
        """Whether it can carry out the whole plan."""

    @abc.abstractmethod
    def following(self, policy: Policy) -> Flags:
        """What a build adds. Raises MlinlineError if this route cannot apply the policy."""

    @property
    def warnings(self) -> list[str]:
        return []

    def as_packaged(self, policy: Policy) -> dict[str, Flags]:
        """For each way in which the policy's package runs, flags that give its code here."""
        if not (fits_slot(policy) and BareModel().reaches(policy.plan)):
            return {}
        return {IN_SLOT: replace(self.following(policy), without_rules=True)}

    def shipped(self, lto: str, plugin_features: bool = True) -> Policy:
        """The best shipped policy that it can apply in a build with this value of -flto=, or ""."""
        features = plugin_features and self.has_advisor
        policy = shipped_for(lto, features)
        return policy if self.reaches(policy.plan) else shipped_for("", features)


@dataclass(frozen=True)
class Plugin(Route):
    """Clang and lld load the advisor."""

    context: Context
    is_wasm: bool = False  # wasm-ld loads no plugin.
    names_lld: bool = False  # The build gives Clang the linker's path, so the word misses a link.
    name = "plugin"
    has_advisor = True

    def reaches(self, plan: Plan) -> bool:
        return not (self.is_wasm and plan.needs_link)

    def following(self, policy: Policy) -> Flags:
        if not self.reaches(policy.plan):
            raise MlinlineError(
                "this policy decides in the link, and wasm-ld loads no plugin. "
                "Train one on this build, or give one for the compile."
            )
        found = following(self.context.toolchain, policy, self.context.progress)
        return replace(found, link=tuple(found.for_other_driver)) if self.names_lld else found

    def as_packaged(self, policy: Policy) -> dict[str, Flags]:
        toolchain, progress = self.context.toolchain, self.context.progress
        inside = following(toolchain, policy, progress, awaits_switch=True)
        return {BUILT_IN: inside + BuiltIn().following(policy), **super().as_packaged(policy)}


@dataclass(frozen=True)
class Launcher(Route):
    """A command in front of Clang answers its questions."""

    why: str = ""  # What keeps a build from having the plugin, if that is the reason.
    name = "launcher"
    has_advisor = False

    def reaches(self, plan: Plan) -> bool:
        return not plan.needs_link

    def following(self, policy: Policy) -> Flags:
        try:
            return Flags(launched=launcher.kept(policy))
        except MlinlineError as error:
            if not self.why:
                raise
            raise MlinlineError(f"{self._cause}, and {error}") from error

    @property
    def _cause(self) -> str:
        return f"the build's Clang can have no plugin ({self.why})"

    @property
    def warnings(self) -> list[str]:
        return [f"{self._cause}, so it follows the policy through the launcher"]


class BuiltIn(Route):
    """The advisor and the policy are a part of Clang and lld, from a package or by `embed`."""

    name = "embedded model"
    has_advisor = True

    def reaches(self, plan: Plan) -> bool:
        return True

    def following(self, policy: Policy) -> Flags:
        return Flags(("-mllvm", SWITCH))


class BareModel(Route):
    """An unmodified LLVM holds the network in its own slot for a model."""

    name = "model in LLVM's slot"
    has_advisor = False

    def reaches(self, plan: Plan) -> bool:
        # The slot holds one network, and under full LTO lld asks it only with other passes.
        return not plan.has_two_networks and plan.lto != "full"

    def following(self, policy: Policy) -> Flags:
        if not self.reaches(policy.plan):
            raise MlinlineError(
                f"LLVM's own slot cannot run a model in the plan {policy.plan.name}. "
                "Build the advisor into it, with a package of `mlinline generate`."
            )
        options, flags = (SWITCH, GROWTH_LIMIT), Flags()
        if policy.plan.needs_compiles:
            flags += Flags(tuple(word for option in options for word in ("-mllvm", option)))
        if policy.plan.needs_link:
            flags += Flags(link=("-fuse-ld=lld", *(f"-Wl,-mllvm,{option}" for option in options)))
        return flags
