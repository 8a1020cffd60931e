"""Measures the linked size of real programs with the `mlinline` command, as a user would.

    tools/run.sh benchmarks/size.py --out out/size --builds full-lto no-lto --train 300

It prints a table for each kind of build and each stage: untrained, trained and tuned. Every column
is a gain over the stock build, except "Model's share", which is the gain over "No model".
Builds are kept below --out. So are results, until the policy or mlinline's source changes.
"""

import argparse
import hashlib
import shlex
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from build_kinds import KINDS, Kind
from harness import kept, mlinline, parser_for
from programs import PROGRAMS
from stock import Stock, smallest

from mlinline.model import POLICY_FILE, Place, Policy, shipped

_TOOLKIT = Path(__file__).resolve().parents[1] / "src/mlinline"
_AVERAGES: dict[str, Callable[[list[float]], float]] = {
    "Geometric mean": statistics.geometric_mean,
    "Median": statistics.median,
}


@dataclass(frozen=True)
class Row:
    stock: Stock
    stock_bytes: int
    ratios: dict[str, float]  # By column: 1 less the gain.


def results_folder(stock: Stock, policy: Policy) -> Path:
    digest = hashlib.sha256(policy.digest.encode())
    for path in sorted(_TOOLKIT.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.read_bytes())
    return stock.folder / digest.hexdigest()[:12]


def judged(stock: Stock, command: str, out: Path, *options: str | Path) -> Any:
    """The report of `evaluate` or `run`. A program may grow, but it must pass its check."""

    def measure() -> Any:
        gate = stock.program.gate_options(stock.source)
        report = mlinline(command, stock.recording, *gate, *options, "--out", out)
        if report["check"] != "passed":
            sys.exit(f"{stock.program.name} fails in {out}: {report['failures']}")
        return report

    return kept(out.with_name(f"{out.name}.json"), measure)


def row_of(stock: Stock, report: Any) -> Row:
    before, after, saved = report["baseline_bytes"], report["policy_bytes"], report["split"]
    without_model = before - saved["by_other_flags"]
    ratios = {
        "Gain": after / before,
        "In code": 1 - saved["in_code"] / before,
        "In tables": 1 - saved["in_tables"] / before,
        "No model": without_model / before,
        "Model's share": after / without_model,
    }
    return Row(stock, before, ratios)


def comparisons(
    stock: Stock, kind: Kind, policy: Path, options: argparse.Namespace
) -> Iterator[tuple[str, int]]:
    """The sizes of the builds that `mlinline evaluate` does not make, by column."""
    program = stock.program
    if options.peer and kind.peer_in:
        words = [*options.peer, "--link"] if kind.peer_in == "LINKER" else options.peer
        launchers = (f"-DCMAKE_{x}_{kind.peer_in}_LAUNCHER={';'.join(words)}" for x in ("C", "CXX"))
        launched = replace(program, cmake_options=(*program.cmake_options, *launchers))
        yield "Peer", stock.bytes_by_hand(launched, "peer")
    if options.without_rules:
        flags = shlex.split(mlinline("flags", "--policy", policy)["flags"])
        following = replace(program, flags=(*program.flags, *flags))
        env = {"MLINLINE_WITHOUT_RULES": "1"}
        yield "Without the rules", stock.bytes_by_hand(following, "without-rules", env)


def trained(stock: Stock, kind: Kind, start: Path, budget_s: float) -> Any:
    out, budget = start.with_name(f"trained-{budget_s:g}"), f"--budget={budget_s}"
    if not kind.thin_link_only:
        return judged(stock, "run", out, budget, "--warmstart", start)
    # `run` would train for the compiles too.
    corpus, model = start.with_name("corpus"), start.with_name(f"training-{budget_s:g}")

    def train() -> Any:
        mlinline("corpus", stock.recording, "--plan=thin-link", "--out", corpus)
        return mlinline("train", corpus, budget, "--warmstart", start, "--out", model)

    return judged(stock, "evaluate", out, "--policy", kept(model / "done.json", train)["policy"])


def tuned(stock: Stock, start: Path, budget_s: float) -> Any:
    out, model = (start.with_name(f"{name}-{budget_s:g}") for name in ("tuned", "tuning"))

    def tune() -> Any:
        options = [f"--budget={budget_s}", f"--policy={start}", f"--out={model / POLICY_FILE}"]
        return mlinline("tune", stock.recording, *options)

    return judged(stock, "evaluate", out, "--policy", kept(model / "done.json", tune)["policy"])


def stages(kind: Kind, name: str, options: argparse.Namespace) -> Iterator[tuple[str, Row]]:
    """Each stage starts from the policy of the stage before."""
    policy = Policy.load(options.policy) if options.policy else shipped()
    if kind.thin_link_only:
        policy = policy.without(Place.COMPILE, Place.THIN_COMPILE, Place.FULL_LINK, Place.SLOT)
    stock = smallest(kind, name, options.out.resolve())
    policy.save(file := results_folder(stock, policy) / POLICY_FILE)
    row = row_of(stock, judged(stock, "evaluate", file.with_name("untrained"), "--policy", file))
    for column, linked_bytes in comparisons(stock, kind, file, options):
        row.ratios[column] = linked_bytes / row.stock_bytes
    yield "untrained", row
    if options.train:
        report = trained(stock, kind, file, options.train)
        file = Path(report["policy"])
        yield f"trained for {options.train:g} s", row_of(stock, report)
    if options.tune:
        yield f"tuned for {options.tune:g} s", row_of(stock, tuned(stock, file, options.tune))


def table(rows: list[Row], kind: Kind) -> str:
    columns = list(rows[0].ratios)
    lines = [["Program", "Stock bytes", *columns], ["---", *["--:"] * (1 + len(columns))]]
    for row in rows:
        gains = (f"{1 - row.ratios[column]:z.1%}" for column in columns)
        lines.append([kind.title_of(row.stock.program), f"{row.stock_bytes:,}", *gains])
    if len(rows) > 1:
        for title, average in _AVERAGES.items():
            means = (average([row.ratios[column] for row in rows]) for column in columns)
            lines.append([f"**{title}**", "", *(f"{1 - mean:z.1%}" for mean in means)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = parser_for(__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR")
    add("--builds", nargs="+", choices=KINDS, default=["best"], help="rows of build_kinds.py")
    add("--programs", nargs="+", choices=PROGRAMS, help="in place of each kind's own")
    add("--policy", type=Path, metavar="FILE", help="in place of the shipped one")
    add("--train", type=float, metavar="SECONDS", help="also train on each program")
    add("--tune", type=float, metavar="SECONDS", help="also tune on each program")
    add("--without-rules", action="store_true", help="add a column without the safety rules")
    add(
        "--peer",
        type=shlex.split,
        metavar="COMMAND",
        help="add a column for another model to `fuchsia` and `chromium`. The command goes\n"
        "before a compile's words, and with --link before a link's",
    )
    options = parser.parse_args()
    # Leaving out the rules also changes what a policy's plan does in a link.
    if options.without_rules and any("full" in KINDS[each].ltos for each in options.builds):
        parser.error("--without-rules cannot measure full LTO. Give --builds no-lto.")
    for build in options.builds:
        kind, by_stage = KINDS[build], defaultdict(list)
        for name in options.programs or kind.programs:
            for stage, row in stages(kind, name, options):
                by_stage[stage].append(row)
        for stage, rows in by_stage.items():
            print(f"### {build}, {stage}\n\n{table(rows, kind)}\n", flush=True)


if __name__ == "__main__":
    main()
