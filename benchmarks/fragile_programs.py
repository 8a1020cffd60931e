"""Builds generated programs that depend on inlining, with each policy, with and without the rules.

PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/fragile_programs.py
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from safety import fragile, policies

from mlinline.compile.flags import following, without_policy
from mlinline.model import Stage
from mlinline.model.policy import for_stage
from mlinline.toolchain import llvm


def main() -> None:
    stages = {stage.title: stage for stage in Stage}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=40, help="programs of each kind")
    parser.add_argument("--stage", choices=stages, default="compile", help="where policies decide")
    options = parser.parse_args()
    toolchain, stage = llvm.find(), stages[options.stage]
    lto = [f"-flto={stage.lto}"] if stage.lto else []
    heuristic = [*lto, *without_policy(toolchain, stage).line]
    flags = {
        name: [*lto, *following(toolchain, for_stage(policy, stage)).line]
        for name, policy in policies.on_trial(stage.lto).items()
    }
    totals: Counter[str] = Counter()
    print("| Kind | Build at `-Oz` | Broken without the rules | With them |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "program.c")
        for kind in fragile.KINDS:
            counts: Counter[str] = Counter()
            for seed in range(options.seeds):
                file.write_text(fragile.source(kind, seed))
                target = fragile.TARGETS[seed % len(fragile.TARGETS)]
                plain = fragile.build(toolchain, file, target, heuristic)
                if isinstance(plain, str):
                    continue
                counts["built"] += 1
                counts["bare"] += any(
                    fragile.faults(plain, fragile.build(toolchain, file, target, line, rules=False))
                    for line in reversed(flags.values())
                )
                found = [
                    f"{kind}, seed {seed}, {target}, {name}: {fault}"
                    for name, line in flags.items()
                    for fault in fragile.faults(plain, fragile.build(toolchain, file, target, line))
                ]
                counts["ruled"] += bool(found)
                sys.stderr.writelines(f"{line}\n" for line in found)
            print(f"| {kind} | {counts['built']} | {counts['bare']} | {counts['ruled']} |")
            totals += counts
    print(f"| **All** | {totals['built']} | {totals['bare']} | {totals['ruled']} |")
    sys.exit(1 if totals["ruled"] or not totals["bare"] else 0)


if __name__ == "__main__":
    main()
