"""The ways by which a policy gets into a compiler. Each says what it can apply, and how."""

from dataclasses import dataclass, replace

from mlinline.compile import launcher
from mlinline.compile.flags import Flags, following
from mlinline.model import Place, Policy
from mlinline.model.features import GROWTH_LIMIT
from mlinline.support import MlinlineError
from mlinline.toolchain import Context

SWITCH = "-enable-ml-inliner=release"
SWITCHED_ON = Flags(("-mllvm", SWITCH))  # All that an LLVM with the advisor inside needs.
BUILT_IN, IN_SLOT = "an LLVM built with the package", "LLVM's own slot (no safety rules)"
TRAINED_GROWTH_LIMIT = float(GROWTH_LIMIT.partition("=")[2])


@dataclass(frozen=True)
class Plugin:
    """Clang and lld load the advisor."""

    context: Context
    ltos: frozenset[str] = frozenset({"", "thin", "full"})  # Each compile's -flto=, or "".
    obstacle: str = ""  # Why the build's links can load no plugin, and the cure.
    names_lld: bool = False  # The build gives Clang the linker's path, so the word misses a link.
    name = "plugin"
    has_advisor = True
    warnings = ()

    @property
    def reaches_links(self) -> bool:
        return not self.obstacle

    def following(self, policy: Policy) -> Flags:
        """What a build adds. Raises MlinlineError if this route cannot apply the policy."""
        found = following(self.context.toolchain, policy, self.context.progress)
        if self.ltos.isdisjoint(policy.ltos):
            return Flags(found.compile)
        if self.obstacle:
            raise MlinlineError(f"this policy decides in the link, but {self.obstacle}")
        if self.ltos == {"full"}:  # No compile asks a network, so none needs to run again.
            found = replace(found, compile=())
        return replace(found, link=tuple(found.for_other_driver)) if self.names_lld else found

    def as_packaged(self, policy: Policy) -> dict[str, Flags]:
        """For each way in which the policy's package runs, flags that give its code here."""
        toolchain, progress = self.context.toolchain, self.context.progress
        inside = following(toolchain, policy, progress, awaits_switch=True)
        ways = {BUILT_IN: inside if self.following(policy).link else Flags(inside.compile)}
        ways[BUILT_IN] += SWITCHED_ON
        # Under full LTO lld asks its slot only with other passes, so nobody would use that.
        if Place.SLOT in policy.networks and "full" not in self.ltos.intersection(policy.ltos):
            ways[IN_SLOT] = replace(self.following(policy.in_slot()), without_rules=True)
        return ways


@dataclass(frozen=True)
class Launcher:
    """A command in front of Clang answers its questions."""

    why: str = ""  # What keeps a build from having the plugin, if that is the reason.
    name = "launcher"
    has_advisor = False  # So only a policy's bare network can decide.
    reaches_links = False

    def following(self, policy: Policy) -> Flags:
        try:
            return Flags(launched=launcher.kept(policy))
        except MlinlineError as error:
            if not self.why:
                raise
            raise MlinlineError(f"{self._cause}, and {error}") from error

    def as_packaged(self, policy: Policy) -> dict[str, Flags]:
        return {IN_SLOT: replace(self.following(policy), without_rules=True)}

    @property
    def _cause(self) -> str:
        return f"the build's Clang can have no plugin ({self.why})"

    @property
    def warnings(self) -> list[str]:
        return [f"{self._cause}, so it follows the policy through the launcher"]


Route = Plugin | Launcher


def for_slot(policy: Policy) -> Flags | None:
    """What makes an unmodified LLVM ask the policy's bare network, once that is in its slot."""
    places, options, flags = policy.in_slot().networks, (SWITCH, GROWTH_LIMIT), Flags()
    if Place.FULL_LINK in places:
        return None
    if Place.COMPILE in places:
        flags += Flags(tuple(word for option in options for word in ("-mllvm", option)))
    if Place.THIN_LINK in places:
        flags += Flags(link=("-fuse-ld=lld", *(f"-Wl,-mllvm,{option}" for option in options)))
    return flags
