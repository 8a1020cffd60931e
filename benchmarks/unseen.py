"""Links the benchmark programs with a shipped policy, which has seen none of them.

    PYTHONPATH=src "$(python3 tools/bootstrap.py dev)" benchmarks/unseen.py --out out/unseen

Each program is compiled once, without a policy, and its own link command is run again with
the policy's flags. --peer names a command that makes a Clang follow another model, to compare with:
it goes before a compile's words, and with --link before a link's.
"""

import argparse
import functools
import hashlib
import resource
import shlex
import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from best_stock import kept
from programs import Program
from programs.log import CONTEXT, LOG
from programs.options import BY_NAME

from mlinline import Policy
from mlinline.builds import cmake
from mlinline.compile import following
from mlinline.model import plans
from mlinline.model.policy import planned, without_model
from mlinline.support import process
from mlinline.toolchain import symbols

_SIX = ("ninja", "leveldb", "fasttext", "jsonnet", "harfbuzz", "bullet")
_WITHOUT_THROW = ("ninja", "leveldb", "harfbuzz", "bullet")


@dataclass(frozen=True)
class Row:
    names: Sequence[str]
    lto: str = "full"
    change: Callable[[Program], Program] = lambda program: program
    peer_in: str = ""  # The step in which such a build has its model today.


ROWS = {
    "best": Row(_SIX),
    "fuchsia": Row(
        _WITHOUT_THROW, "full", lambda p: replace(p, level="-Os", exceptions=False), "compile"
    ),
    "chromium": Row(_WITHOUT_THROW, "thin", lambda p: replace(p, exceptions=False), "link"),
    "cortex-m": Row([name for name in BY_NAME if name.endswith("cortex-m4")]),
    "others": Row(("lua", "cmark-gfm", "leveldb-aarch64")),
    "large": Row(("duckdb",)),
}


class Linked(NamedTuple):
    bytes: int
    code_bytes: int
    cpu_s: float


def _cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Objects:
    """A program's CMake folder. What is measured in it is kept there."""

    def __init__(self, program: Program, source: Path, folder: Path) -> None:
        self._program, self._source, self._folder = program, source, folder

    @functools.cached_property
    def _link(self) -> list[str]:
        argv = cmake.configured(self._program.prepare(self._source, LOG), self._folder, CONTEXT)
        process.run(argv, f"{self._program.name} does not build")
        listing = ["ninja", "-C", str(self._folder), "-t", "commands", "-s", self._program.binary]
        return shlex.split(subprocess.check_output(listing, text=True).split("&&")[1])

    def linked(
        self, flags: Sequence[str] = (), launcher: Sequence[str] = (), times: int = 1
    ) -> Linked:
        """The program must pass its check. The time is the least of so many links."""

        def link() -> float:
            argv, before_s = [*launcher, *self._link, *flags], _cpu_s()
            process.run(argv, "the link fails", cwd=self._folder)
            return _cpu_s() - before_s

        def measure() -> Linked:
            cpu_s, check = min(link() for _ in range(times)), self._program.gate(self._source).check
            words = [word.replace("{build}", str(self._folder)) for word in check]
            (self._folder / "scratch").mkdir(exist_ok=True)
            process.run(words, f"{self._program.name} fails its check", cwd=self._folder)
            binary = self._folder / self._program.binary
            parts = symbols.section_bytes(CONTEXT.toolchain, binary)
            code = sum(size for section, size in parts.items() if section.is_code)
            return Linked(symbols.text_bytes(CONTEXT.toolchain, binary), code, cpu_s)

        key = hashlib.sha256(
            repr([list(flags), list(launcher)] + [times] * (times > 1)).encode()
        ).hexdigest()[:12]
        return Linked(*kept(self._folder.with_name(f"{self._folder.name}-{key}.json"), measure))


def measured(
    row: str, name: str, policy: Policy, peer: list[str], out: Path, links: int
) -> dict[str, Linked]:
    program = ROWS[row].change(BY_NAME[name]).tight(ROWS[row].lto)
    source = out / "sources" / program.sdist.name
    objects = Objects(program, source, out / row / name)
    found = {"stock": objects.linked(times=links)}
    found["policy"] = objects.linked(following(CONTEXT.toolchain, policy).line, times=links)
    found["no model"] = found["stock"]
    if policy.plan.passes and program.level == "-Oz":
        flags = following(CONTEXT.toolchain, without_model(policy.plan))
        found["no model"] = objects.linked(flags.line)
    if peer and ROWS[row].peer_in == "link":
        found["peer"] = objects.linked(launcher=[*peer, "--link"])
    elif peer and ROWS[row].peer_in:
        options = (*program.cmake_options, f"-DCMAKE_CXX_COMPILER_LAUNCHER={';'.join(peer)}")
        launched = replace(program, cmake_options=options)
        found["peer"] = Objects(launched, source, out / row / f"{name}-peer").linked()
    LOG.note(f"{row}, {name}: { ({side: each.bytes for side, each in found.items()}) }")
    return found


def table(results: dict[str, dict[str, Linked]]) -> str:
    """Sizes are gains over the stock build. Code and tables are parts of the policy's gain."""
    ratios: dict[str, dict[str, float]] = {}
    for name, found in results.items():
        stock, ours = found["stock"], found["policy"]
        in_code = (stock.code_bytes - ours.code_bytes) / stock.bytes
        ratios[name] = {
            **{
                side.capitalize(): found[side].bytes / stock.bytes
                for side in found
                if side != "stock"
            },
            "In code": 1 - in_code,
            "In tables": ours.bytes / stock.bytes + in_code,
            "Against no model": ours.bytes / found["no model"].bytes,
        }
    columns = list(next(iter(ratios.values())))
    rows = [
        ["Program", "Stock bytes", *columns, "Link time"],
        ["---", *["--:"] * (len(columns) + 2)],
    ]
    for name, found in results.items():
        gains = (f"{1 - ratios[name][column]:z.1%}" for column in columns)
        slowdown = found["policy"].cpu_s / found["stock"].cpu_s
        rows.append([name, f"{found['stock'].bytes:,}", *gains, f"{slowdown:.2f}"])
    for title, mean in ("Geometric mean", statistics.geometric_mean), ("Median", statistics.median):
        means = (mean([each[column] for each in ratios.values()]) for column in columns)
        rows.append([f"**{title}**", "", *(f"{1 - each:z.1%}" for each in means), ""])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS)[:-1])
    parser.add_argument("--policy", type=Path, help="in the place of the shipped one")
    parser.add_argument("--peer", type=shlex.split, default=[], metavar="COMMAND")
    parser.add_argument(
        "--links", type=int, default=1, help="the least of so many is a link's time"
    )
    options = parser.parse_args()
    for row in options.rows:
        policy = Policy.shipped(plugin_features=True, lto=ROWS[row].lto)
        policy = Policy.load(options.policy) if options.policy else policy
        if ROWS[row].lto == "thin":
            policy = planned(policy, plans.THIN_LINK)
        out = options.out.resolve()
        results = {
            name: measured(row, name, policy, options.peer, out, options.links)
            for name in ROWS[row].names
        }
        print(f"{row}\n\n{table(results)}\n", flush=True)


if __name__ == "__main__":
    main()
