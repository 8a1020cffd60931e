"""Checks that random programs print the same with a policy as without.

    tools/run.sh tests/checks/csmith_programs.py

The networks take turns, and so do the kinds of LTO.

Needs Debian's csmith and libcsmith-dev. A program that prints no checksum at -Oz within a second is
left out: its endless loop is undefined behaviour, which Clang may or may not remove.
"""

import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from harness import parser_for
from safety import policies

from mlinline.compile import following
from mlinline.model import objectives
from mlinline.support import process
from mlinline.toolchain import llvm

OBJECTIVES = (
    objectives.COMPILE,
    objectives.THIN_BOTH,
    objectives.FULL_LINK,
    objectives.FULL_LINK_OZ,
)
PLAIN_CPU_S, POLICY_CPU_S = 1, 30
OUTCOMES = ("print the same from other code", "have the same code", "differ", "left out")
OTHER_CODE, SAME_CODE, WRONG, LEFT_OUT = OUTCOMES


Turn = tuple[list[str], list[str]]
"""The flags of a plain build, and those that add a policy to it."""


def compare(toolchain: llvm.Toolchain, turns: list[Turn], seed: int) -> str:
    """One of OUTCOMES."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def run(flags: list[str], cpu_s: int) -> tuple[int, str, bytes]:
            argv = [str(toolchain.clang), "-Oz", "-w", "-I/usr/include/csmith", "-fuse-ld=lld"]
            argv.append("-fno-ident")  # Or the advisor's mark would make every program differ.
            process.run([*argv, *flags, "a.c"], f"seed {seed} does not build.", cwd=scratch)
            done = process.attempt(["prlimit", f"--cpu={cpu_s}", scratch / "a.out"])
            return done.returncode, done.stdout, (scratch / "a.out").read_bytes()

        process.run(["csmith", "--seed", str(seed), "-o", "a.c"], "install csmith.", cwd=scratch)
        stock, added = turns[seed % len(turns)]
        plain = run(stock, PLAIN_CPU_S)
        if plain[0] or "checksum" not in plain[1]:
            return LEFT_OUT
        ours = run(stock + added, POLICY_CPU_S)
    if ours[:2] != plain[:2]:
        print(f"Seed {seed}: {ours[:2]} with a policy, and {plain[:2]} without", flush=True)
        return WRONG
    return SAME_CODE if ours == plain else OTHER_CODE


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=500, help="programs to compare")
    wanted, toolchain = parser.parse_args().seeds, llvm.find()
    turns = [
        ([f"-flto={objective.lto}"] if objective.lto else [], following(toolchain, policy).line)
        for objective in OBJECTIVES
        for policy in policies.on_trial(objective).values()
    ]
    counts: Counter[str] = Counter()
    while missing := wanted - (counts.total() - counts[LEFT_OUT]):
        seeds = range(counts.total() + 1, counts.total() + 1 + missing)
        work = partial(compare, toolchain, turns)
        counts.update(process.in_parallel(work, seeds, process.default_jobs()))
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES))
    sys.exit(1 if counts[WRONG] or not counts[OTHER_CODE] else 0)


if __name__ == "__main__":
    main()
