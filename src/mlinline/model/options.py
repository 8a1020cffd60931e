"""All that a plan may have LLVM do for size. docs/internals.md has the evidence for each.

A stored policy may hold any row, so none may change or go.
"""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """One of LLVM's own options, as -mllvm takes it."""

    text: str
    architectures: tuple[str, ...] = ()  # It is set only for these, or with none for all.

    def suits(self, architectures: Sequence[str]) -> bool:
        """Whether it is for any of these, spelt as in a triple, such as `thumbv7em`."""
        families = {"arm" if each.startswith(("armv", "thumb")) else each for each in architectures}
        return not self.architectures or not families.isdisjoint(self.architectures)


_ARM = ("aarch64", "arm")

# An option holds for every function of a module, and so for some that no rule knows to be harmless.
# Each of these only turns an optimisation off, or changes what one takes to be cheap.
BASIC = (
    Option("-apply-ext-tsp-for-size"),  # Orders blocks for the fewest jumps.
    Option("-disable-machine-licm"),  # A value that is hoisted out of a loop holds a register.
    Option("-disable-lsr"),  # So does each counter that strength reduction adds.
    Option("-enable-pre=false"),  # Partial redundancy elimination copies code to other blocks.
    Option("-enable-load-pre=false"),
    Option("-no-x86-call-frame-opt", ("x86_64",)),  # Each push takes a row of the unwind table.
)
SHIPPED = (
    *BASIC,
    Option("-tail-merge-size=1"),  # Blocks share even their last instruction.
    # Scheduling mixes up instructions that the outliner would have found twice.
    Option("-disable-post-ra", _ARM),
    Option("-enable-misched=false", ("aarch64",)),
)
OPTIONS = (
    # These pay on some programs and cost bytes on others, so only `run` sets them.
    Option("-split-spill-mode=size"),
    Option("-disable-machine-cse"),
    Option("-global-merge-ignore-single-use=false", _ARM),
    Option("-disable-early-taildup"),
    Option("-greedy-reverse-local-assignment"),
    Option("-disable-machine-sink"),
    Option("-disable-phi-elim-edge-splitting"),
    *SHIPPED,
)

# These have functions share code. The advisor knows for which targets and functions each is safe.
REWRITES = (
    "thunks",  # Arm's calls pass a short offset for an address: `native/advisor/Thunks.cpp`.
    "outliner",  # The machine outliner runs where it would not, and twice on AArch64.
    "frame-helpers",  # AArch64's functions call a helper to save and restore their registers.
)

# What full LTO's link can do to single functions: skip a pass of the code generator, run one of
# the optimiser's once more, or mark the function with an attribute.
FOR_FUNCTIONS = (
    "skip machine-sink",
    "skip machine-cse",
    "skip codegenprepare",
    "mark no-jump-tables",
    "skip early-tailduplication",
    "run mldst-motion<split-footer-bb>,simplifycfg",
    "run sink",
    "skip block-placement",
    "skip branch-folder",
    "skip if-converter",
)
LEAVE = "leave"
"""The heuristic decides what is inlined into the function, and the plan does not rewrite it."""
