"""Measures size against speed with a profile.

    tools/run.sh benchmarks/hot_code.py --out out/hot

The profile comes from one input, and the times from another.
"""

import argparse
import random
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness import LOG, mlinline, parser_for
from programs import PROGRAMS


def lua(folder: Path, seed: int) -> list[str]:
    return ["./lua", str(Path(__file__).resolve().parent / "workloads/mixed.lua"), str(seed)]


def ninja(folder: Path, seed: int, sources: int = 20_000) -> list[str]:
    """Reads and plans a build, without running it."""
    rng = random.Random(seed)
    lines = ["rule cc\n  command = cc $flags -c $in -o $out\n  description = CC $out"]
    lines += [f"build include/h{n}.h: phony" for n in range(500)]
    for n in range(sources):
        headers = " ".join(f"include/h{h}.h" for h in rng.sample(range(500), 8))
        lines += [
            f"build s{n}.c: phony",
            f"build o{n}.o: cc s{n}.c | {headers}",
            f"  flags = -DN={n}",
        ]
    (manifest := folder / f"{seed}.ninja").write_text("\n".join(lines) + "\n")
    return ["./ninja", "-n", "--quiet", "-f", str(manifest)]


WORKLOADS: dict[str, Callable[[Path, int], list[str]]] = {"lua": lua, "ninja": ninja}


def measure(name: str, folder: Path, options: argparse.Namespace) -> None:
    program = replace(PROGRAMS[name], level="-O2")
    project = program.prepare(source := folder / "source", LOG)
    common = [str(project.source), *(f"--cmake-option={each}" for each in project.options)]
    common += [f"--cold-cutoff={options.cutoff}"] if options.cutoff else []
    profiled, timed = (f"--workload={shlex.join(WORKLOADS[name](folder, n))}" for n in (1, 2))
    made = mlinline("profile", "build", *common, profiled, "--out", folder / "profiled")
    words = [timed, f"--profile={made['profile']}", *program.gate_options(source)]
    words += [f"--rounds={options.rounds}", f"--repeats={options.repeats}"]
    report = mlinline("profile", "run", *common, *words, "--out", folder / "model")
    fast, *_, small = report["variants"]
    for row in report["variants"]:
        share = (fast["bytes"] - row["bytes"]) / (fast["bytes"] - small["bytes"])
        time = f"{row['median_s']:.3f} | {row['median_s'] / fast['median_s'] - 1:+.1%}"
        print(f"| {name} | {row['name']} | {row['bytes']:,} | {share:.0%} | {time} |")
    LOG.note("\n".join([f"Check: {report['check']}", *(row["text"] for row in report["speed"])]))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cutoff", type=float, metavar="PERCENT")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--programs", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    options = parser.parse_args()
    for name in options.programs:
        measure(name, options.out.resolve() / name, options)


if __name__ == "__main__":
    main()
