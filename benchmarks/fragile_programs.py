"""Builds generated programs that depend on inlining, with each policy, with and without the rules.

PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/fragile_programs.py
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from safety import fragile, policies

from mlinline.compile import channel
from mlinline.compile.flags import following
from mlinline.model.features import FEATURES
from mlinline.toolchain import llvm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=40, help="programs of each kind")
    options = parser.parse_args()
    toolchain, tried = llvm.find(), policies.on_trial()
    flags = {name: following(toolchain, policy).line for name, policy in tried.items()}
    agents = [channel.follow(policy) for policy in tried.values() if policy.features == FEATURES]
    broken = 0
    print("| Kind | Build at `-Oz` | Broken without the rules | With them |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "program.c")
        for kind in fragile.KINDS:
            counts: Counter[str] = Counter()
            for seed in range(options.seeds):
                file.write_text(fragile.source(kind, seed))
                target = fragile.TARGETS[seed % len(fragile.TARGETS)]
                plain = fragile.build(toolchain, file, target, ())
                if isinstance(plain, str):
                    continue
                counts["built"] += 1
                counts["bare"] += any(
                    fragile.faults(plain, fragile.build(toolchain, file, target, (), agent))
                    for agent in agents
                )
                found = [
                    f"{kind}, seed {seed}, {target}, {name}: {fault}"
                    for name, line in flags.items()
                    for fault in fragile.faults(plain, fragile.build(toolchain, file, target, line))
                ]
                counts["ruled"] += bool(found)
                sys.stderr.writelines(f"{line}\n" for line in found)
            print(f"| {kind} | {counts['built']} | {counts['bare']} | {counts['ruled']} |")
            broken += counts["ruled"]
    sys.exit(1 if broken else 0)


if __name__ == "__main__":
    main()
