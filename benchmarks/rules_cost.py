"""Measures what the safety rules cost the shipped plugin policy on the C++ programs.

    PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/rules_cost.py --out out/rules

Exits with 1 if that is more than 0.3 points of the mean gain.
"""

import argparse
import os
import statistics
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

from programs import BENCHMARKS, Program
from programs.log import CONTEXT, LOG

from mlinline import Policy
from mlinline.builds import cmake
from mlinline.compile import following
from mlinline.toolchain import symbols

LIMIT_POINTS = 0.3


def ratios(program: Program, folder: Path) -> tuple[float, float]:
    """The linked size over that at -Oz, without the rules and with them."""
    project = program.prepare(folder / "source", LOG)
    flags = following(CONTEXT.toolchain, Policy.shipped(plugin_features=True), LOG).line

    def linked_bytes(name: str, added: list[str]) -> int:
        cmake.build(replace(project, flags=tuple(added)), folder / name, CONTEXT)
        return symbols.text_bytes(CONTEXT.toolchain, folder / name / program.binary)

    plain, ruled = linked_bytes("plain", []), linked_bytes("ruled", flags)
    with mock.patch.dict(os.environ, MLINLINE_WITHOUT_RULES="1"):
        return linked_bytes("bare", flags) / plain, ruled / plain


def show(title: str, bare: float, ruled: float) -> None:
    cost = 100 * (ruled - bare)
    print(f"| {title} | {1 - bare:.2%} | {1 - ruled:.2%} | {cost:z.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", metavar="PROGRAM")
    options = parser.parse_args()
    out, rows = options.out.resolve(), []
    print("| Program | Gain without the rules | With them | Cost in points |\n|---|--:|--:|--:|")
    for program in BENCHMARKS:
        if options.only and program.name not in options.only:
            continue
        if program.language == "C++" and not program.target.runner:
            rows.append(ratios(program, out / program.name))
            show(program.name, *rows[-1])
    bare, ruled = map(statistics.geometric_mean, zip(*rows, strict=True))
    show("**Geometric mean**", bare, ruled)
    sys.exit(1 if 100 * (ruled - bare) > LIMIT_POINTS else 0)


if __name__ == "__main__":
    main()
