"""The places where a policy can be asked, and what it has a link with LTO do besides inlining.

The advisor carries a plan out (`native/advisor/Pipeline.cpp`).
"""

import enum
import hashlib
from collections.abc import Container
from dataclasses import asdict, dataclass, replace
from typing import Any

from mlinline.model import options as table
from mlinline.model.network import require
from mlinline.model.options import Option


class Place(enum.StrEnum):
    COMPILE = "compile"  # Also a compile for LTO, unless the policy has a network for that link.
    THIN_COMPILE = "thin-compile"
    THIN_LINK = "thin-link"
    FULL_LINK = "full-link"
    SLOT = "slot"  # LLVM's own slot for a model, or the launcher. Its network is bare.


LINKS = {"thin": Place.THIN_LINK, "full": Place.FULL_LINK}
"""By the value of -flto=."""


@dataclass(frozen=True)
class FramePointers:
    """Gives a frame pointer to each function whose unwind table would otherwise be larger."""

    architecture: str
    least_stack_moves: int  # How often the function must move its stack pointer down and up.


@dataclass(frozen=True)
class Choice:
    """What is done to some functions, and not to the others."""

    text: str  # One of `options.FOR_FUNCTIONS`, or `options.LEAVE`.
    functions: tuple[int, ...]  # By `key_of`.


def key_of(symbol: str) -> int:
    """Stands for a function's name, less any suffix that LTO gives it."""
    name = symbol.partition(".")[0].encode(errors="surrogateescape")
    return int.from_bytes(hashlib.md5(name, usedforsecurity=False).digest()[:4], "little")


@dataclass(frozen=True)
class Plan:
    """It applies to a link's module only if all of that is built with -Oz, and without a profile.

    The one exception is the choice to leave a function alone, which holds in every step.
    """

    passes: str = ""  # They follow full LTO's own, and hold the inliner that asks the network.
    skipped: tuple[str, ...] = ()  # Among those passes, by the names of their classes.
    options: tuple[Option, ...] = ()
    frame_pointers: tuple[FramePointers, ...] = ()
    rewrites: tuple[str, ...] = ()  # Of `options.REWRITES`.
    choices: tuple[Choice, ...] = ()
    in_thin_link: bool = False  # The options and the rewrites are for ThinLTO's backends too.

    def applies_in(self, lto: str) -> bool:
        """`lto` is the value of -flto=, or ""."""
        return {"full": bool(self.passes), "thin": self.in_thin_link}.get(lto, False)

    def within(self, places: Container[Place]) -> "Plan":
        """The part that a policy with networks for just these places has a use for."""
        in_thin_link = self.in_thin_link and Place.THIN_LINK in places
        if Place.FULL_LINK in places and self.passes:
            return replace(self, in_thin_link=in_thin_link)
        left = Plan(choices=tuple(each for each in self.choices if each.text == table.LEAVE))
        if in_thin_link:
            return replace(left, options=self.options, rewrites=self.rewrites, in_thin_link=True)
        return left

    def choosing(self, text: str, functions: set[int]) -> "Plan":
        """With these functions added to the choice of that text."""
        found = {each.text: {*each.functions} for each in self.choices}
        found[text] = found.get(text, set()) | functions
        choices = (Choice(name, tuple(sorted(keys))) for name, keys in found.items() if keys)
        return replace(self, choices=tuple(choices))

    @property
    def stored(self) -> dict[str, Any]:
        """Format 5's fields are left out if they are empty, so older plans keep their digests."""
        later = ("rewrites", "choices", "in_thin_link")
        return {name: value for name, value in asdict(self).items() if value or name not in later}

    @staticmethod
    def of_stored(stored: Any) -> "Plan":
        """Raises ValueError for a part that is not known to be safe."""
        plan = Plan(
            stored["passes"],
            tuple(stored["skipped"]),
            tuple(Option(row["text"], tuple(row["architectures"])) for row in stored["options"]),
            tuple(FramePointers(**row) for row in stored["frame_pointers"]),
            tuple(stored.get("rewrites", ())),
            tuple(
                Choice(row["text"], tuple(row["functions"])) for row in stored.get("choices", ())
            ),
            stored.get("in_thin_link") is True,
        )
        known = ["", *FOR_SIZE._parts, *table.OPTIONS, *table.FOR_FUNCTIONS, table.LEAVE]
        for part in plan._parts:
            require(part in known, f"its plan has {part}, which this mlinline does not know")
        keys = (key for each in plan.choices for key in each.functions)
        require(
            all(type(key) is int and 0 <= key < 1 << 32 for key in keys), "its plan is malformed"
        )
        return plan

    @property
    def _parts(self) -> list[object]:
        chosen = (each.text for each in self.choices)
        parts = (*self.skipped, *self.options, *self.frame_pointers, *self.rewrites, *chosen)
        return [self.passes, *parts]


OF_FORMAT_3 = Plan(
    passes="default<Oz>",
    # Hoisting code out of a loop costs bytes. The compiles have run the others on the same code,
    # and a second run takes time and saves nothing. None of them decides which calls survive.
    skipped=(
        "LICMPass",
        "LoopIdiomRecognizePass",
        "ReassociatePass",
        "BDCEPass",
        "CalledValuePropagationPass",
    ),
    options=table.BASIC,
    frame_pointers=(FramePointers("x86_64", least_stack_moves=3),),
)
"""What policies have that name their plan, and do not hold it."""

FOR_SIZE = replace(OF_FORMAT_3, options=table.SHIPPED, rewrites=table.REWRITES, in_thin_link=True)
SIZE_OPTIONS = tuple(option.text for option in table.BASIC)
"""Those that need no advisor to see where they belong."""
