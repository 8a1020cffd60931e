"""The advisor and its model as C++ that is linked into Clang and lld."""

from dataclasses import dataclass

from mlinline.aot import assets
from mlinline.model import Objective, Policy, shipped
from mlinline.model.network import NEVER
from mlinline.toolchain import plugin

FOLDER = "advisor"
CODE, MODEL, INCLUDE = f"{FOLDER}/MLInline.cpp", f"{FOLDER}/Model.cpp", f"{FOLDER}/src"
EXTENSION = "MLInline"  # Its name among LLVM's static plugins.
_LAYERS = ("policy", "advisor")


@dataclass(frozen=True)
class Followed:
    """What an advisor that is built into LLVM follows."""

    policy: Policy
    digest: str  # For the marks in programs.
    is_compiled: bool = False  # A package's object then answers for the policy's bare network.

    @staticmethod
    def of(policy: Policy) -> "Followed":
        return Followed(policy, policy.digest)

    @staticmethod
    def compiled(objective: Objective, digest: str) -> "Followed":
        after_shipped = objective.after(shipped().in_slot().networks)
        return Followed(Policy.of(NEVER, after_shipped), digest, is_compiled=True)

    @property
    def stage(self) -> str:
        return self.policy.objective_in().name


def sources(followed: Followed) -> dict[str, bytes]:
    """By their paths in a package. A compiled model's header is expected at the top of that."""
    native = {
        path.relative_to(plugin.SOURCES).as_posix(): path.read_bytes()
        for layer in _LAYERS
        for path in sorted((plugin.SOURCES / layer).glob("*.[ch]*"))
    }
    code = assets.render("MLInline.cpp.jinja", parts=[n for n in native if n.endswith(".cpp")])
    model = assets.render(
        "Model.cpp.jinja",
        compiled=followed.is_compiled,
        policy=followed.policy.to_bytes(),
        digest=followed.digest,
    )
    inside = {f"{INCLUDE}/{name}": data for name, data in native.items()}
    return {CODE: code.encode(), MODEL: model.encode(), **inside}
