"""Measures how much longer a build's compiles take with a policy.

    python benchmarks/compile_time.py BUILD [--policy FILE]

Each entry of the database is compiled without and with the policy, in alternating order. The
least CPU time of each, which noise touches least, is summed.
"""

import argparse
import resource
import tempfile
from pathlib import Path

from mlinline import Policy
from mlinline.compile.flags import following
from mlinline.corpus import database
from mlinline.support import process
from mlinline.toolchain import llvm


def cpu_s(argv: list[str], folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process.run(argv, "a compile failed", cwd=folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", type=Path)
    parser.add_argument("--policy", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    policy = Policy.load(options.policy) if options.policy else Policy.shipped(plugin_features=True)
    variants: tuple[list[str], ...] = ([], following(llvm.find(), policy).line)
    totals = [0.0, 0.0]
    with tempfile.TemporaryDirectory() as scratch:
        for entry in database.read(database.locate(options.build)):
            argv = [*entry.argv(), "-o", f"{scratch}/a.o"]
            times: tuple[list[float], list[float]] = ([], [])
            for repeat in range(options.repeats):
                for which in (repeat % 2, 1 - repeat % 2):
                    times[which].append(cpu_s(argv + variants[which], entry.directory))
            totals = [total + min(each) for total, each in zip(totals, times, strict=True)]
    print(f"{totals[0]:.2f} s without, {totals[1]:.2f} s with: {totals[1] / totals[0] - 1:+.1%}")


if __name__ == "__main__":
    main()
