"""Measures size against speed with a profile, and prints the table of docs/profiles.md.

    python benchmarks/hot_code.py --out out/hot

The profile comes from one input, and the times from another.
"""

import argparse
import random
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from programs.log import CONTEXT, LOG
from programs.options import BY_NAME

from mlinline.flows import corpora, profiled, training
from mlinline.flows.judging import Contest
from mlinline.profile import data
from mlinline.profile.collection import Request
from mlinline.profile.race import Limits


def lua(folder: Path, seed: int) -> list[str]:
    return ["./lua", str(Path(__file__).resolve().parent / "workloads/mixed.lua"), str(seed)]


def ninja(folder: Path, seed: int) -> list[str]:
    """Reads and plans a build of 20,000 files, without running it."""
    rng = random.Random(seed)
    lines = ["rule cc\n  command = cc $flags -c $in -o $out\n  description = CC $out"]
    lines += [f"build include/h{n}.h: phony" for n in range(500)]
    for n in range(20_000):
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
    program = replace(BY_NAME[name], level="-O2")
    configured = program.prepare(folder / "source", LOG)
    request = Request([WORKLOADS[name](folder, 1)], None, options.cutoff)
    made = profiled.build(configured, request, folder / "builds", CONTEXT)
    corpus, *_ = corpora.extracted([made.database], folder / "corpus", CONTEXT)
    settings = training.Settings(rounds=options.rounds)
    policy = training.train(corpus, folder / "policy.safetensors", settings, CONTEXT).policy
    gate, timed = program.gate(folder / "source"), [WORKLOADS[name](folder, 2)]
    limits = Limits(repeats=options.repeats)
    outcome = profiled.evaluate(
        folder / "builds", Contest(policy), None, gate, limits, folder, CONTEXT, timed
    )
    ours = outcome.verdict.subject
    assert ours.facts.variants and ours.speed
    fast, *_, small = ours.facts.variants
    for row in ours.facts.variants:
        share = (fast.bytes - row.bytes) / (fast.bytes - small.bytes)
        time = f"{row.median_s:.3f} | {row.median_s / fast.median_s - 1:+.1%}"
        print(f"| {name} | {row.name} | {row.bytes:,} | {share:.0%} | {time} |")
    LOG.note("\n".join([f"Check: {ours.check}", *(row.text for row in ours.speed)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cutoff", type=float, default=data.DEFAULT_CUTOFF_PERCENT)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    options = parser.parse_args()
    for name in options.only:
        measure(name, options.out.resolve() / name, options)


if __name__ == "__main__":
    main()
