"""The places where a policy can be asked, and what it has full LTO's link do besides inlining.

The advisor carries a plan out (`native/advisor/Pipeline.cpp`).
"""

import enum
from dataclasses import dataclass
from typing import Any

from mlinline.model.network import require


class Place(enum.StrEnum):
    COMPILE = "compile"  # Also a compile for LTO, unless the policy has a network for that link.
    THIN_COMPILE = "thin-compile"
    THIN_LINK = "thin-link"
    FULL_LINK = "full-link"
    SLOT = "slot"  # LLVM's own slot for a model, or the launcher. Its network is bare.


LINKS = {"thin": Place.THIN_LINK, "full": Place.FULL_LINK}
"""By the value of -flto=."""


@dataclass(frozen=True)
class Option:
    """One of LLVM's own options, as -mllvm takes it."""

    text: str
    architectures: tuple[str, ...] = ()  # It is set only for these, or with none for all.


@dataclass(frozen=True)
class FramePointers:
    """Gives a frame pointer to each function whose unwind table would otherwise be larger."""

    architecture: str
    least_stack_moves: int  # How often the function must move its stack pointer down and up.


@dataclass(frozen=True)
class Plan:
    """The advisor applies it only if the whole link is built with -Oz, and without a profile."""

    passes: str = ""  # They follow lld's own, and hold the inliner in which the network decides.
    skipped: tuple[str, ...] = ()  # Among those passes, by the names of their classes.
    options: tuple[Option, ...] = ()
    frame_pointers: tuple[FramePointers, ...] = ()

    @staticmethod
    def of_stored(stored: Any) -> "Plan":
        """Raises ValueError for a part that is not in FOR_SIZE. Only those are known to be safe."""
        plan = Plan(
            stored["passes"],
            tuple(stored["skipped"]),
            tuple(Option(row["text"], tuple(row["architectures"])) for row in stored["options"]),
            tuple(FramePointers(**row) for row in stored["frame_pointers"]),
        )
        known = [part for safe in (Plan(), FOR_SIZE) for part in safe._parts]
        for part in plan._parts:
            require(part in known, f"its plan has {part}, which this mlinline does not know")
        return plan

    @property
    def _parts(self) -> list[object]:
        return [self.passes, *self.skipped, *self.options, *self.frame_pointers]


FOR_SIZE = Plan(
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
    # Clang never sets these. Each gives up some speed. They were chosen on ninja, leveldb and
    # fasttext.
    options=(
        Option("-apply-ext-tsp-for-size"),  # Orders blocks for the fewest jumps.
        Option("-disable-machine-licm"),  # A value that is hoisted out of a loop holds a register.
        Option("-disable-lsr"),  # So does each counter that strength reduction adds.
        Option("-enable-pre=false"),  # Partial redundancy elimination copies code to other blocks.
        Option("-enable-load-pre=false"),
        Option("-no-x86-call-frame-opt", ("x86_64",)),  # Each push takes a row of the unwind table.
    ),
    frame_pointers=(FramePointers("x86_64", least_stack_moves=3),),
)
SIZE_OPTIONS = tuple(option.text for option in FOR_SIZE.options)
