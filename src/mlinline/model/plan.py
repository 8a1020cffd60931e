"""A policy's plan: who decides in which step of a build, and what else the link does.

The advisor carries it out (`native/advisor/Pipeline.cpp`).
"""

import enum
import json
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlinline.model.policy import Policy

# Hoisting code out of a loop costs bytes. The compiles have run the others on the same code, and
# a second run takes time and saves nothing. None of them decides which calls survive.
_SKIPPED = (
    "LICMPass",
    "LoopIdiomRecognizePass",
    "ReassociatePass",
    "BDCEPass",
    "CalledValuePropagationPass",
)

# Options of LLVM's that make code smaller than -Oz does, and that Clang never sets. Each gives up
# some speed. They were chosen on ninja, leveldb and fasttext.
SIZE_OPTIONS = (
    "-apply-ext-tsp-for-size",  # Orders blocks for the fewest jumps.
    "-disable-machine-licm",  # A value that is hoisted out of a loop holds a register.
    "-disable-lsr",  # So does each counter that strength reduction adds.
    "-enable-pre=false",  # Partial redundancy elimination copies code into other blocks.
    "-enable-load-pre=false",
    "-no-x86-call-frame-opt",  # Each argument that is pushed takes a row in the unwind table.
)


class Who(enum.StrEnum):
    HEURISTIC = "heuristic"
    OWN = "own"  # The policy's own network, which is the one that training changes.
    CARRIED = "carried"  # The plan's network.


@dataclass(frozen=True)
class Plan:
    """Two plans are equal if they differ at most in the weights that they carry."""

    name: str
    lto: str  # The value of -flto= that it is for, or "".
    in_compiles: Who
    in_link: Who
    passes: str = ""  # They follow lld's own, and hold the inliner in which the network decides.
    skipped: tuple[str, ...] = ()  # Among those passes, by the names of their classes.
    options: tuple[str, ...] = ()  # Set only where the passes run.
    carried: "Policy | None" = field(default=None, compare=False, repr=False)

    @property
    def needs_link(self) -> bool:
        return self.in_link is not Who.HEURISTIC

    @property
    def needs_compiles(self) -> bool:
        return self.in_compiles is not Who.HEURISTIC

    @property
    def is_loaded_in_compiles(self) -> bool:
        """ThinLTO imports a function without its annotations, so its compile must read those."""
        return self.needs_compiles or self.lto == "thin"

    @property
    def own_link(self) -> str:
        """The kind of link that its own network is trained in, or "" for the compiles."""
        return "" if self.in_compiles is Who.OWN else self.lto

    @property
    def has_two_networks(self) -> bool:
        return Who.CARRIED in (self.in_compiles, self.in_link)

    def carrying(self, network: "Policy | None") -> "Plan":
        return replace(self, carried=network)

    def in_own_pipeline(self) -> "Plan":
        """The same without extra passes and options."""
        return FULL_LINK if self.passes else self

    def to_json(self) -> str:
        """All but the carried network."""
        fields = {name: value for name, value in vars(self).items() if name != "carried"}
        return json.dumps(fields, sort_keys=True, separators=(",", ":"))

    @staticmethod
    def of_json(text: str | bytes) -> "Plan":
        """Raises ValueError unless it is a plan that this release knows to be safe."""
        stored = json.loads(text)
        if json.loads((plan := named(stored["name"])).to_json()) != stored:
            raise ValueError(f"its plan is not what this mlinline knows as {plan.name}")
        return plan


COMPILE = Plan("compile", "", Who.OWN, Who.HEURISTIC)
THIN_LINK = Plan("thin-link", "thin", Who.HEURISTIC, Who.OWN)
THIN_LINK_AFTER_SHIPPED = Plan("thin-link-after-shipped", "thin", Who.CARRIED, Who.OWN)
THIN_BOTH = Plan("thin-both", "thin", Who.OWN, Who.OWN)
THIN_LINK_AFTER_TRAINED = Plan("thin-link-after-trained", "thin", Who.CARRIED, Who.OWN)
FULL_LINK = Plan("full-link", "full", Who.HEURISTIC, Who.OWN)
FULL_LINK_OZ = Plan(
    "full-link-oz", "full", Who.HEURISTIC, Who.OWN, "default<Oz>", _SKIPPED, SIZE_OPTIONS
)

ALL = (
    *(COMPILE, THIN_LINK, THIN_LINK_AFTER_SHIPPED, THIN_BOTH, THIN_LINK_AFTER_TRAINED),
    *(FULL_LINK, FULL_LINK_OZ),
)


def named(name: str) -> Plan:
    """Raises ValueError."""
    for plan in ALL:
        if plan.name == name:
            return plan
    raise ValueError(f"its plan {name} is unknown to this mlinline")
