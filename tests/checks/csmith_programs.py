"""Checks that random programs print the same with a policy as without.

    tools/run.sh tests/checks/csmith_programs.py

The networks take turns, and so do the kinds of LTO and the targets. Every second program has no
unwind tables, and so gets the rewrites, and random options and passes from the plan's tables.

Needs Debian's csmith, libcsmith-dev, qemu-user, and the C libraries for arm64 and armhf.
A program that prints no checksum at -Oz within a second is left out: its endless loop is undefined
behaviour, which Clang may or may not remove.
"""

import random
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from harness import parser_for
from safety import policies

from mlinline.model import objectives
from mlinline.support import process
from mlinline.toolchain import llvm, loading

OBJECTIVES = (
    objectives.COMPILE,
    objectives.THIN_BOTH,
    objectives.FULL_LINK,
    objectives.FULL_LINK_OZ,
)
WITH_A_PLAN = (objectives.THIN_BOTH, objectives.FULL_LINK_OZ, objectives.FULL_LINK_OZ)
PLAIN_CPU_S, POLICY_CPU_S = 1, 30
OUTCOMES = ("print the same from other code", "have the same code", "differ", "left out")
OTHER_CODE, SAME_CODE, WRONG, LEFT_OUT = OUTCOMES


# Each with the command that runs its programs.
_ARM = "--target=arm-linux-gnueabihf -mthumb", "qemu-arm -L /usr/arm-linux-gnueabihf"
TARGETS = (
    ("", ""),
    ("--target=aarch64-linux-gnu", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
    (f"{_ARM[0]} -march=armv7-a", _ARM[1]),
    (f"{_ARM[0]} -march=armv7-a -fno-pic -no-pie", _ARM[1]),
    (f"{_ARM[0]} -mcpu=cortex-m4 -fno-pic -no-pie", _ARM[1]),  # Its code, with Linux's C library.
)


def compare(toolchain: llvm.Toolchain, seed: int) -> str:
    """One of OUTCOMES."""
    draw = random.Random(seed)
    target, emulator = draw.choice(TARGETS)
    has_tables = seed % 2 == 0
    objective = draw.choice(OBJECTIVES if has_tables else WITH_A_PLAN)
    policy = draw.choice(list(policies.on_trial(objective).values()))
    stock = [*target.split(), *([f"-flto={objective.lto}"] if objective.lto else [])]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if not has_tables:
            stock += policies.NO_TABLES
            policy = policies.varied(policy, draw, ["main", *(f"func_{n}" for n in range(200))])
        found = loading.of(toolchain, policy, root=scratch)

        def run(flags: list[str], cpu_s: int) -> tuple[int, str, bytes]:
            argv = [str(toolchain.clang), "-Oz", "-w", "-I/usr/include/csmith", "-fuse-ld=lld"]
            argv.append("-fno-ident")  # Or the advisor's mark would make every program differ.
            process.run([*argv, *flags, "a.c"], f"seed {seed} does not build.", cwd=scratch)
            # With this argument it prints each variable's name, and so passes many literals.
            words = ["prlimit", f"--cpu={cpu_s}", *emulator.split(), str(scratch / "a.out"), "1"]
            done = process.attempt(words)
            return done.returncode, done.stdout, (scratch / "a.out").read_bytes()

        process.run(["csmith", "--seed", str(seed), "-o", "a.c"], "install csmith.", cwd=scratch)
        plain = run(stock, PLAIN_CPU_S)
        if plain[0] or "checksum" not in plain[1]:
            return LEFT_OUT
        ours = run([*stock, found.word], POLICY_CPU_S)
    if ours[:2] != plain[:2]:
        print(
            f"Seed {seed}: {ours[1][-60:]!r} with a policy, {plain[1][-60:]!r} without", flush=True
        )
        return WRONG
    return SAME_CODE if ours == plain else OTHER_CODE


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=500, help="programs to compare")
    wanted, toolchain = parser.parse_args().seeds, llvm.find()
    counts: Counter[str] = Counter()
    while missing := wanted - (counts.total() - counts[LEFT_OUT]):
        seeds = range(counts.total() + 1, counts.total() + 1 + missing)
        work = partial(compare, toolchain)
        counts.update(process.in_parallel(work, seeds, process.default_jobs()))
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES))
    sys.exit(1 if counts[WRONG] or not counts[OTHER_CODE] else 0)


if __name__ == "__main__":
    main()
