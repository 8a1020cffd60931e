"""Measures real programs with and without a policy, and writes the tables of docs/results.md.

    tools/run.sh benchmarks/size.py --out out/size --builds aarch64 thumb-2 --write

Every size is of a program that was built with the flags that `mlinline flags` prints, and that then
passed its own check. Builds are kept below --out. So are results, until the policy or the advisor
changes.
"""

import argparse
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import instructions
import msgspec
import results_page
from build_kinds import KINDS, Kind
from harness import CONTEXT, kept, mlinline, parser_for
from programs import PROGRAMS
from results_page import Row
from stock import Sizes, Stock, smallest

from mlinline.compile import following
from mlinline.model import POLICY_FILE, Place, Policy, shipped
from mlinline.model.policy import without_model
from mlinline.support import process
from mlinline.toolchain import plugin

_TRAINED = "trained-"


def commit() -> str:
    """With a + if the toolkit has changed since."""

    def git(*words: str) -> str:
        return process.run(["git", *words], "this needs a git clone.", cwd=Path(__file__).parent)

    changes = git("status", "--porcelain", "../src")
    return git("rev-parse", "--short", "HEAD").strip() + ("+" if changes else "")


def build(
    stock: Stock, kind: Kind, policy: Policy, out: Path, env: Mapping[str, str] = {}
) -> float:
    """Make the program in the folder `out`. Returns the link's CPU seconds, if only that ran."""
    program = stock.program
    if program.lto == "full" or kind.thin_link_only:
        return stock.relink(policy, out)
    flags = following(CONTEXT.toolchain, policy).line
    stock.rebuild(replace(program, flags=(*program.flags, *flags)), out, env)
    return 0


def untrained(stock: Stock, kind: Kind, policy: Policy, folder: Path) -> Row:
    ours, link_time = folder / "ours", None
    if link_s := build(stock, kind, policy, ours):
        link_time = link_s / stock.relink(None, folder / "stock")
    stock.check(ours)
    no_model = stock.build
    if policy.plan.applies_in(stock.program.lto):
        stock.relink(without_model(policy.plan), no_model := folder / "no-model")
    sizes = stock.sizes(), stock.sizes(ours), stock.sizes(no_model)
    return Row(kind.title_of(stock.program), commit(), "", *sizes, link_time)


def trained(stock: Stock, kind: Kind, start: Path, budget_s: float, out: Path) -> Sizes:
    program = stock.program
    options: list[str | Path] = [f"--budget={budget_s}", "--warmstart", start, "--out", out]
    if kind.thin_link_only:  # `run` would train for the compiles too.
        inputs: list[str | Path] = [stock.recording, f"--binary={program.binary}"]
        mlinline("corpus", *inputs, "--plan=thin-link", "--out", corpus := out / "corpus")
        report = mlinline("train", corpus, "--build", *inputs, *options)
    else:
        report = mlinline("run", stock.recording, f"--binary={program.binary}", *options)
    build(stock, kind, Policy.load(report["policy"]), out / "by-hand")
    stock.check(out / "by-hand")
    return stock.sizes(out / "by-hand")


def comparisons(
    stock: Stock, kind: Kind, policy: Policy, folder: Path, options: argparse.Namespace
) -> Iterator[tuple[str, Sizes]]:
    """The further columns. A training has one from whenever it was measured."""
    program = stock.program
    if options.peer and kind.peer_in:
        words = [*options.peer, "--link"] if kind.peer_in == "LINKER" else options.peer
        launchers = (f"-DCMAKE_{x}_{kind.peer_in}_LAUNCHER={';'.join(words)}" for x in ("C", "CXX"))
        launched = replace(program, cmake_options=(*program.cmake_options, *launchers))
        stock.rebuild(launched, folder / "peer")
        yield "Peer", stock.sizes(folder / "peer")
    if options.without_rules and not program.lto:
        build(stock, kind, policy, folder / "without-rules", {"MLINLINE_WITHOUT_RULES": "1"})
        yield "Without the rules", stock.sizes(folder / "without-rules")
    if budget_s := options.train:
        policy.save(start := folder / POLICY_FILE)
        out = folder / f"{_TRAINED}{budget_s:.0f}-{CONTEXT.jobs}"
        kept(out.with_suffix(".json"), lambda: trained(stock, kind, start, budget_s, out))
    for file in sorted(folder.glob(f"{_TRAINED}*.json")):
        seconds, cores = file.stem.removeprefix(_TRAINED).split("-")
        title = f"{results_page.TRAINED} {seconds} s on {cores} core{'s' * (cores != '1')}"
        yield title, msgspec.json.decode(file.read_bytes(), type=Sizes)


def measured(kind: Kind, name: str, options: argparse.Namespace) -> Row:
    whole = policy = Policy.load(options.policy) if options.policy else shipped()
    if kind.thin_link_only:
        policy = policy.without(Place.COMPILE, Place.THIN_COMPILE, Place.FULL_LINK, Place.SLOT)
    stock = smallest(kind, name, options.out.resolve())
    folder = stock.folder / f"{policy.digest[:12]}-{plugin.sources_key()}"
    found = kept(folder / "row.json", lambda: untrained(stock, kind, policy, folder))
    row = replace(msgspec.convert(found, Row), policy=whole.digest[:12])
    counts = folder / "instructions.json"
    if counts.exists() or (options.instructions and name in instructions.WORKLOADS):
        sides = stock.build, folder / "ours"
        before, after = kept(counts, lambda: [instructions.counted(stock, each) for each in sides])
        row = replace(row, instructions=(before, after))
    return replace(row, others=dict(comparisons(stock, kind, policy, folder, options)))


def main() -> None:
    parser = parser_for(__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR")
    add("--builds", nargs="+", choices=KINDS, default=["aarch64"], help="rows of build_kinds.py")
    add("--programs", nargs="+", choices=PROGRAMS, help="in place of each kind's own")
    add("--policy", type=Path, metavar="FILE", help="in place of the shipped one")
    add("--train", type=float, metavar="SECONDS", help="also train on each program")
    add("--instructions", action="store_true", help="also count those that some programs run")
    add("--without-rules", action="store_true", help="add a column to the builds without LTO")
    add(
        "--peer",
        type=shlex.split,
        metavar="COMMAND",
        help="add a column for another model to Fuchsia's and Chromium's builds. The command\n"
        "goes before a compile's words, and with --link before a link's",
    )
    add("--write", action="store_true", help="put the tables into docs/results.md")
    options = parser.parse_args()
    for name in options.builds:
        kind = KINDS[name]
        rows = [measured(kind, each, options) for each in options.programs or kind.programs]
        text = results_page.table(rows, in_code=not kind.tables)
        print(f"### {name}\n\n{text}\n", flush=True)
        if options.write:
            results_page.write(name, text)


if __name__ == "__main__":
    main()
