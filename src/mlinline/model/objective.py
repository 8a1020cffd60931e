"""What one training is for: the places whose network it trains, and what surrounds that network.

A corpus is made for one objective. Users know it by its name, from `corpus --plan` and as `stage`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mlinline.model.network import Network
from mlinline.model.plan import FOR_SIZE, LINKS, Place, Plan

Networks = Mapping[Place, Network]

_COMPILES = (Place.COMPILE, Place.THIN_COMPILE)


@dataclass(frozen=True)
class Objective:
    """Two are equal if they differ at most in their fixed networks."""

    name: str
    trained: tuple[Place, ...]  # The corpus holds the modules of the first.
    plan: Plan = field(default_factory=Plan)
    follows_compiles: bool = False  # Another network has decided in the compiles: see `after`.
    fixed: Networks = field(default_factory=dict, compare=False, repr=False)

    @property
    def lto(self) -> str:
        """The value of -flto= that it is for, or ""."""
        return next((lto for lto, place in LINKS.items() if place in self.trained), "")

    @property
    def is_in_link(self) -> bool:
        return self.trained[0] in LINKS.values()

    @property
    def is_whole_program(self) -> bool:
        """Whether each program is one module. A flip's bytes are then exactly the link's gain."""
        return Place.FULL_LINK in self.trained

    def after(self, earlier: Networks) -> "Objective":
        """With the network that `earlier` has for ThinLTO's compiles, if it follows those."""
        compiles = earlier.get(Place.THIN_COMPILE) or earlier.get(Place.COMPILE)
        if not (self.follows_compiles and compiles):
            return self
        slot = {Place.SLOT: earlier[Place.SLOT]} if Place.SLOT in earlier else {}
        return replace(self, fixed=dict.fromkeys(_COMPILES, compiles) | slot)

    def networks(self, trained: Network) -> dict[Place, Network]:
        """A policy's table, with this network in the places that are trained."""
        slot = {Place.SLOT: trained} if trained.is_bare else {}
        return {**self.fixed, **dict.fromkeys(self.trained, trained), **slot}

    def start_in(self, networks: Networks) -> Network | None:
        """The network from which training can go on. One for a whole program suits no other."""
        related = () if self.is_whole_program else (*_COMPILES, Place.THIN_LINK)
        return next(
            (networks[each] for each in (*self.trained, *related) if each in networks), None
        )


COMPILE = Objective("compile", (Place.COMPILE,))
THIN_LINK = Objective("thin-link", (Place.THIN_LINK,), FOR_SIZE.within([Place.THIN_LINK]))
THIN_BOTH = replace(THIN_LINK, name="thin-both", trained=(*_COMPILES, Place.THIN_LINK))
THIN_LINK_AFTER_SHIPPED = replace(THIN_LINK, name="thin-link-after-shipped", follows_compiles=True)
THIN_LINK_AFTER_TRAINED = replace(THIN_LINK, name="thin-link-after-trained", follows_compiles=True)
FULL_LINK = Objective("full-link", (Place.FULL_LINK,))
FULL_LINK_OZ = replace(FULL_LINK, name="full-link-oz", plan=FOR_SIZE.within(FULL_LINK.trained))

ALL = (
    *(COMPILE, THIN_LINK, THIN_LINK_AFTER_SHIPPED, THIN_BOTH, THIN_LINK_AFTER_TRAINED),
    *(FULL_LINK, FULL_LINK_OZ),
)


def named(name: str) -> Objective:
    """Raises ValueError."""
    for objective in ALL:
        if objective.name == name:
            return objective
    raise ValueError(f"its plan {name} is unknown to this mlinline")
