"""Real programs, pinned by hash: a set to measure on, and a separate set to train on.

project.build(program.prepare(folder / "source"), folder / "build", toolchain, jobs)
evaluate.evaluate(folder / "build", policy, out, toolchain, program.gate(folder / "source"), jobs)
"""

from .benchmark_set import BENCHMARKS
from .program import Program
from .training_set import FURTHER_TRAINING, TRAINING

__all__ = ["BENCHMARKS", "FURTHER_TRAINING", "TRAINING", "Program"]
