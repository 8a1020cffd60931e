"""Builds generated programs that depend on inlining, with each policy, with and without the rules.

    tools/run.sh tests/checks/fragile_programs.py

Each is compared with the plain build, for every objective of training and through the launcher.
"""

import random
import sys
import tempfile
from collections import Counter
from functools import partial
from itertools import chain, product
from pathlib import Path

from harness import parser_for
from safety import fragile, policies

from mlinline.compile import Flags
from mlinline.compile.routes import Launcher, Plugin
from mlinline.model import Objective, objectives
from mlinline.support import process
from mlinline.toolchain import Context, Toolchain

LAUNCHER = "launcher"


def on_trial(context: Context, way: str) -> tuple[Objective, dict[str, Flags]]:
    objective = objectives.COMPILE if way == LAUNCHER else objectives.named(way)
    route = Launcher() if way == LAUNCHER else Plugin(context)
    found = policies.on_trial(objective)
    if objective.plan.applies_in(objective.lto):
        for name, seed in product(("shipped", "never"), range(2)):
            draw = random.Random(f"{way} {name} {seed}")
            found[f"{name}, plan {seed}"] = policies.varied(found[name], draw, fragile.FUNCTIONS)
    return objective, {
        name: route.following(policy)
        for name, policy in found.items()
        if route.has_advisor or policy.network_for(objective).is_bare
    }


def outcome(
    toolchain: Toolchain, objective: Objective, flags: dict[str, Flags], case: tuple[str, int]
) -> list[str]:
    """The columns in which one program counts."""
    kind, seed = case
    targets = fragile.KINDS[kind].targets
    target = targets[seed % len(targets)]
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "program.c")).write_text(fragile.source(kind, seed))
        build = partial(fragile.build, toolchain, file, target, objective.lto)
        if isinstance(plain := build(), str):
            return []
        bare = (flags[name] + Flags(without_rules=True) for name in ("never", "always"))
        is_fragile = any(fragile.faults(plain, build(each)) for each in bare)
        found = [
            f"{objective.name}: {kind}, seed {seed}, {target}, {name}: {fault}\n"
            for name, ours in flags.items()
            for fault in fragile.faults(plain, build(ours))
        ]
    sys.stderr.writelines(found)
    return ["built", *(["bare"] if is_fragile else []), *(["ruled"] if found else [])]


def tally(context: Context, way: str, seeds: int) -> Counter[str]:
    work = partial(outcome, context.toolchain, *on_trial(context, way))
    found = process.in_parallel(work, product(fragile.KINDS, range(seeds)), process.default_jobs())
    return Counter(chain.from_iterable(found))


def main() -> None:
    ways = [*(objective.name for objective in objectives.ALL), LAUNCHER]
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=8, help="programs of each kind")
    parser.add_argument("--only", nargs="+", choices=ways, default=ways, metavar="WAY")
    options, context, totals = parser.parse_args(), Context(), Counter[str]()
    print("| Way | Build at `-Oz` | Broken without the rules | With them |\n|---|--:|--:|--:|")
    for way in options.only:
        counts = tally(context, way, options.seeds)
        print(f"| {way} | {counts['built']} | {counts['bare']} | {counts['ruled']} |", flush=True)
        totals += counts
    sys.exit(1 if totals["ruled"] or not totals["built"] else 0)


if __name__ == "__main__":
    main()
