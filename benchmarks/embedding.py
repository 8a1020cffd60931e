"""Times `mlinline generate` for all six platforms, verification included, and sizes the packages.

    tools/run.sh benchmarks/embedding.py [POLICY]

Exits with 1 unless that takes under 5 s and each package is under 500 KB without its reference.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import children_cpu_s, mlinline, parser_for

TARGET_S, TARGET_BYTES = 5.0, 500_000


def measure(policy: Path | None) -> tuple[float, float, list[dict[str, Any]]]:
    """Returns the seconds on the clock, the seconds of CPU, and the packages."""
    with tempfile.TemporaryDirectory() as out:
        started_s, spent_s = time.monotonic(), children_cpu_s()
        report = mlinline("generate", "--out", out, *([f"--policy={policy}"] if policy else []))
        return time.monotonic() - started_s, children_cpu_s() - spent_s, report["packages"]


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("policy", type=Path, nargs="?")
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
