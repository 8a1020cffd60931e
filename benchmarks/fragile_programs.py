"""Builds generated programs that depend on inlining, with each policy, with and without the rules.

    PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/fragile_programs.py

Each is compared with the plain build, in every plan and through the launcher.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from safety import fragile, policies

from mlinline.compile import Flags
from mlinline.compile.routes import Launcher, Plugin
from mlinline.model import Plan, plans
from mlinline.model.policy import is_embeddable, planned
from mlinline.toolchain import Context

LAUNCHER = "launcher"


def on_trial(context: Context, way: str) -> tuple[Plan, dict[str, Flags]]:
    plan, route = (
        (plans.COMPILE, Launcher()) if way == LAUNCHER else (plans.named(way), Plugin(context))
    )
    return plan, {
        name: route.following(planned(policy, plan))
        for name, policy in policies.on_trial(plan.lto).items()
        if route.has_advisor or is_embeddable(policy)
    }


def tally(context: Context, way: str, seeds: int, file: Path) -> Counter[str]:
    (plan, flags), toolchain, counts = on_trial(context, way), context.toolchain, Counter[str]()
    for kind, shape in fragile.KINDS.items():
        for seed in range(seeds):
            file.write_text(fragile.source(kind, seed))
            target = shape.targets[seed % len(shape.targets)]
            if isinstance(plain := fragile.build(toolchain, file, target, plan.lto), str):
                continue
            counts["built"] += 1
            counts["bare"] += any(
                fragile.faults(plain, fragile.build(toolchain, file, target, plan.lto, bare))
                for bare in (
                    flags[name] + Flags(without_rules=True) for name in ("never", "always")
                )
            )
            found = [
                f"{way}: {kind}, seed {seed}, {target}, {name}: {fault}"
                for name, ours in flags.items()
                for fault in fragile.faults(
                    plain, fragile.build(toolchain, file, target, plan.lto, ours)
                )
            ]
            counts["ruled"] += bool(found)
            sys.stderr.writelines(f"{line}\n" for line in found)
    return counts


def main() -> None:
    ways = [*(plan.name for plan in plans.ALL), LAUNCHER]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=8, help="programs of each kind")
    parser.add_argument("--only", nargs="+", choices=ways, default=ways, metavar="PLAN")
    options, context, totals = parser.parse_args(), Context(), Counter[str]()
    print("| Plan | Build at `-Oz` | Broken without the rules | With them |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for way in options.only:
            counts = tally(context, way, options.seeds, Path(scratch, "program.c"))
            print(
                f"| {way} | {counts['built']} | {counts['bare']} | {counts['ruled']} |", flush=True
            )
            totals += counts
    sys.exit(1 if totals["ruled"] or not totals["built"] else 0)


if __name__ == "__main__":
    main()
