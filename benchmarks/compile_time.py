"""Measures how much longer a CMake build's compiles, or its link, take with a policy.

    tools/run.sh benchmarks/compile_time.py BUILD [--link BINARY] [--policy FILE]

Each command runs without and with the policy, in alternating order. The least CPU time of each,
which noise touches least, is summed. size.py leaves such builds as --out/PROGRAM/*/build.
"""

import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import children_cpu_s, mlinline, parser_for

from mlinline.corpus import database
from mlinline.support import process
from mlinline.toolchain import build_tools


def commands(build: Path, binary: str | None) -> Iterator[tuple[list[str], Path]]:
    """The binary's link, or else all compiles, each with its folder."""
    if binary:
        listing = [str(build_tools.ensure("ninja")), "-t", "commands", "-s", binary]
        line = process.run(listing, f"Ninja has no link for {binary}.", cwd=build)
        yield shlex.split(line.split("&&")[1]), build  # CMake writes ": && LINK && :".
    else:
        for entry in database.read(database.locate(build)):
            yield entry.argv(), entry.directory


def cpu_s(argv: list[str], folder: Path) -> float:
    before_s = children_cpu_s()
    process.run(argv, "a command of the build failed.", cwd=folder)
    return children_cpu_s() - before_s


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--link", metavar="BINARY", help="time this link, and not the compiles")
    parser.add_argument("--policy", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    chosen = [f"--policy={options.policy}"] if options.policy else []
    sides = {"without": [], "with": shlex.split(mlinline("flags", *chosen)["flags"])}
    totals_s = dict.fromkeys(sides, 0.0)
    with tempfile.TemporaryDirectory() as scratch:
        for argv, folder in commands(options.build, options.link):
            times_s: dict[str, list[float]] = {side: [] for side in sides}
            for repeat in range(options.repeats):
                for side in reversed(sides) if repeat % 2 else sides:
                    times_s[side].append(cpu_s([*argv, *sides[side], f"-o{scratch}/out"], folder))
            for side in sides:
                totals_s[side] += min(times_s[side])
    without_s, with_s = totals_s.values()
    print(f"{without_s:.2f} s without, {with_s:.2f} s with: {with_s / without_s - 1:+.1%}")


if __name__ == "__main__":
    main()
