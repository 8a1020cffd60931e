"""Builds generated programs that depend on inlining, with each policy, with and without the rules.

    PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/fragile_programs.py

Each is compared with the plain build, in every plan and through the launcher.
"""

import argparse
import sys
import tempfile
from collections import Counter
from functools import partial
from itertools import chain, product
from pathlib import Path

from safety import fragile, policies

from mlinline.compile import Flags
from mlinline.compile.routes import Launcher, Plugin
from mlinline.model import Plan, plans
from mlinline.model.policy import is_embeddable, planned
from mlinline.support import process
from mlinline.toolchain import Context, Toolchain

LAUNCHER = "launcher"


def on_trial(context: Context, way: str) -> tuple[Plan, dict[str, Flags]]:
    plan, route = (
        (objectives.COMPILE, Launcher())
        if way == LAUNCHER
        else (objectives.named(way), Plugin(context))
    )
    return plan, {
        name: route.following(planned(policy, plan))
        for name, policy in policies.on_trial(plan.lto).items()
        if route.has_advisor or is_embeddable(policy)
    }


def outcome(
    toolchain: Toolchain, plan: Plan, flags: dict[str, Flags], case: tuple[str, int]
) -> list[str]:
    """The columns in which one program counts."""
    kind, seed = case
    targets = fragile.KINDS[kind].targets
    target = targets[seed % len(targets)]
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "program.c")).write_text(fragile.source(kind, seed))
        build = partial(fragile.build, toolchain, file, target, plan.lto)
        if isinstance(plain := build(), str):
            return []
        bare = (flags[name] + Flags(without_rules=True) for name in ("never", "always"))
        is_fragile = any(fragile.faults(plain, build(each)) for each in bare)
        found = [
            f"{plan.name}: {kind}, seed {seed}, {target}, {name}: {fault}\n"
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
    ways = [*(plan.name for plan in objectives.ALL), LAUNCHER]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=8, help="programs of each kind")
    parser.add_argument("--only", nargs="+", choices=ways, default=ways, metavar="PLAN")
    options, context, totals = parser.parse_args(), Context(), Counter[str]()
    print("| Plan | Build at `-Oz` | Broken without the rules | With them |\n|---|--:|--:|--:|")
    for way in options.only:
        counts = tally(context, way, options.seeds)
        print(f"| {way} | {counts['built']} | {counts['bare']} | {counts['ruled']} |", flush=True)
        totals += counts
    sys.exit(1 if totals["ruled"] or not totals["built"] else 0)


if __name__ == "__main__":
    main()
