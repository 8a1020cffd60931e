"""The ways by which a policy gets into a compiler. Each says what it can apply, and how."""

import abc
from dataclasses import dataclass

from mlinline.compile import launcher
from mlinline.compile.flags import Flags, following
from mlinline.model import Plan, Policy
from mlinline.model.features import GROWTH_LIMIT
from mlinline.model.policy import shipped_for
from mlinline.support import MlinlineError
from mlinline.toolchain import Context

SWITCH = "-enable-ml-inliner=release"
_LIMIT_OPTION, _, _LIMIT = GROWTH_LIMIT.partition("=")
TRAINED_GROWTH_LIMIT = float(_LIMIT)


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
        return following(self.context.toolchain, policy, self.context.progress)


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
    """The advisor and the policy are a part of Clang and lld, as `mlinline embed` makes them."""

    name = "embedded model"
    has_advisor = True

    def reaches(self, plan: Plan) -> bool:
        return True

    def following(self, policy: Policy) -> Flags:
        return Flags(("-mllvm", SWITCH))


@dataclass(frozen=True)
class BareModel(Route):
    """An unmodified LLVM holds the network in its own slot for a model."""

    growth_limit: float = TRAINED_GROWTH_LIMIT
    name = "model in LLVM's slot"
    has_advisor = False

    def reaches(self, plan: Plan) -> bool:
        # The slot holds one network, and lld's own pipeline for full LTO never asks it.
        return not plan.has_two_networks and plan.lto != "full"

    def following(self, policy: Policy) -> Flags:
        if not self.reaches(policy.plan):
            raise MlinlineError(
                f"an unmodified LLVM cannot run a model in the plan {policy.plan.name}. "
                "Make a Clang with `mlinline embed`."
            )
        options, flags = (SWITCH, f"{_LIMIT_OPTION}={self.growth_limit:g}"), Flags()
        if policy.plan.needs_compiles:
            flags += Flags(tuple(word for option in options for word in ("-mllvm", option)))
        if policy.plan.needs_link:
            flags += Flags(link=("-fuse-ld=lld", *(f"-Wl,-mllvm,{option}" for option in options)))
        return flags
