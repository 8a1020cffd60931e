"""The real programs that are measured, pinned by hash. None is in the training set."""

from .benchmark_set import PROGRAMS
from .program import Program

__all__ = ["PROGRAMS", "Program"]
