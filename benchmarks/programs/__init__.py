"""The real programs that are measured, pinned by hash. `general` has those that are trained on."""

from .benchmark_set import BENCHMARKS
from .program import Program

__all__ = ["BENCHMARKS", "Program"]
