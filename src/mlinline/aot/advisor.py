"""The advisor and its model as C++ that is linked into Clang and lld."""

from dataclasses import dataclass

from mlinline.aot import assets
from mlinline.model import Plan, Policy
from mlinline.model.policy import never, planned
from mlinline.toolchain import plugin

FOLDER = "advisor"
CODE, MODEL, INCLUDE = f"{FOLDER}/MLInline.cpp", f"{FOLDER}/Model.cpp", f"{FOLDER}/src"
EXTENSION = "MLInline"  # Its name among LLVM's static plugins.
_FLOORS = ("policy", "advisor")


@dataclass(frozen=True)
class Followed:
    """A policy, or else the plan in which a package's compiled model decides."""

    plan: Plan
    digest: str  # For the marks in programs.
    policy: Policy | None = None

    @staticmethod
    def of(policy: Policy) -> "Followed":
        return Followed(policy.plan, policy.digest, policy)

    @property
    def carrier(self) -> Policy:
        """What the advisor reads. A compiled model answers for this one's own network."""
        return self.policy or planned(never(), self.plan)


def sources(followed: Followed) -> dict[str, bytes]:
    """By their paths in a package. A compiled model's header is expected at the top of that."""
    native = {
        path.relative_to(plugin.SOURCES).as_posix(): path.read_bytes()
        for floor in _FLOORS
        for path in sorted((plugin.SOURCES / floor).glob("*.[ch]*"))
    }
    code = assets.render("MLInline.cpp.jinja", parts=[n for n in native if n.endswith(".cpp")])
    model = assets.render(
        "Model.cpp.jinja",
        compiled=not followed.policy,
        policy=followed.carrier.to_bytes(),
        digest=followed.digest,
    )
    inside = {f"{INCLUDE}/{name}": data for name, data in native.items()}
    return {CODE: code.encode(), MODEL: model.encode(), **inside}
