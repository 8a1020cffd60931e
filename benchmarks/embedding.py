#!/usr/bin/env python3
"""Times `mlinline generate` for all six platforms, verification included, and sizes the packages.

Exits with 1 unless that takes under 5 s and each package is under 500 KB without its reference.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SHIPPED = Path(__file__).resolve().parents[1] / "src/mlinline/model/shipped.safetensors"
TARGET_S, TARGET_BYTES = 5.0, 500_000


def measure(policy: Path) -> tuple[float, float, list[dict[str, Any]]]:
    """Returns the seconds on the clock, the seconds of CPU, and the packages."""
    with tempfile.TemporaryDirectory() as out:
        argv = [sys.executable, "-m", "mlinline", "generate", f"--policy={policy}", f"--out={out}"]
        started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        report = json.loads(subprocess.check_output([*argv, "--json"]))
        wall_s, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall_s, sum(after[:2]) - sum(before[:2]), report["packages"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", type=Path, nargs="?", default=SHIPPED)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    walls, cpus, reports = zip(*(measure(options.policy) for _ in range(options.runs)), strict=True)
    for row in reports[0]:
        print(f"{row['platform']:<15}{row['bytes']:>9,} bytes  {row['verified']}")
    wall_s = statistics.median(walls)
    print(f"Median of {options.runs}: {wall_s:.1f} s, {statistics.median(cpus):.1f} s of CPU")
    return int(wall_s >= TARGET_S or any(row["bytes"] >= TARGET_BYTES for row in reports[0]))


if __name__ == "__main__":
    sys.exit(main())
