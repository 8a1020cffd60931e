"""Times programs with the shipped policy against their stock builds.

    tools/run.sh benchmarks/running_time.py --out out/size

It shares the builds below --out with size.py. The two sides take turns, and a run's time is its
CPU time.
"""

import subprocess
from pathlib import Path

import hot_code
from build_kinds import KINDS
from harness import children_cpu_s, mlinline, parser_for
from programs import PROGRAMS
from stock import Stock, smallest

from mlinline.profile import speed

_LIMIT_PERCENT = 2


def workload(stock: Stock, folder: Path) -> list[str]:
    """The program's check, unless that is over too soon or mostly times Python."""
    if stock.program.name == "ninja":
        return hot_code.ninja(stock.folder, 2)
    words = stock.program.check_command(stock.source, str(folder))
    return [*words, "20000"] if stock.program.name == "harfbuzz" else words


def compare(stock: Stock, runs: int) -> str:
    out = stock.folder / "timed"
    mlinline("evaluate", stock.recording, f"--binary={stock.program.binary}", "--out", out)
    commands = {folder: workload(stock, folder) for folder in (stock.build, out / "policy")}
    times_s: dict[Path, list[float]] = {folder: [] for folder in commands}
    for _ in range(runs):
        for folder, argv in commands.items():
            before_s = children_cpu_s()
            subprocess.run(argv, cwd=folder, check=True, capture_output=True)
            times_s[folder].append(children_cpu_s() - before_s)
    stock_s, policy_s = times_s.values()
    at_median = speed.compare(stock.program.name, stock_s, policy_s, _LIMIT_PERCENT)[0]
    return f"{at_median.text}; {min(stock_s):.2f} s"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--build", choices=KINDS, default="full-lto")
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS)
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    kind = KINDS[options.build]
    for name in options.programs or kind.programs:
        print(compare(smallest(kind, name, options.out.resolve()), options.runs), flush=True)


if __name__ == "__main__":
    main()
