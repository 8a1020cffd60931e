"""Links the benchmark programs with a shipped policy, which has seen none of them.

    PYTHONPATH=src "$(python3 tools/bootstrap.py dev)" benchmarks/unseen.py --out out/unseen

Each program is compiled once, without a policy, and its own link command is run again with
the policy's flags. --peer names a command that makes a Clang follow another model, to compare with:
it goes before a compile's words, and with --link before a link's. --train and --tune add
columns for policies that have had so many seconds on each program, on the cores at hand.
"""

import argparse
import functools
import hashlib
import resource
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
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
from mlinline.corpus import store
from mlinline.model import POLICY_FILE, objectives
from mlinline.model.policy import planned, without_model
from mlinline.support import process
from mlinline.toolchain import symbols

_SIX = ("ninja", "leveldb", "fasttext", "jsonnet", "harfbuzz", "bullet")
_COLUMNS = {"train": "trained", "tune": "tuned"}
_WITHOUT_THROW = ("ninja", "leveldb", "harfbuzz", "bullet")


@dataclass(frozen=True)
class Row:
    names: Sequence[str]
    lto: str = "full"
    change: Callable[[Program], Program] = lambda program: program
    peer_in: str = ""  # The step in which such a build has its model today.


def _with_frame_pointers(program: Program) -> Program:
    return replace(program, flags=(*program.flags, "-fno-omit-frame-pointer"))


ROWS = {
    "best": Row(_SIX),
    "fuchsia": Row(
        _WITHOUT_THROW, "full", lambda p: replace(p, level="-Os", exceptions=False), "compile"
    ),
    "chromium": Row(_WITHOUT_THROW, "thin", lambda p: replace(p, exceptions=False), "link"),
    "cortex-m": Row([name for name in BY_NAME if name.endswith("cortex-m4")]),
    "frame-pointers": Row(_SIX, change=_with_frame_pointers),
    "others": Row(("lua", "cmark-gfm", "leveldb-aarch64")),
    "large": Row(("duckdb", "libsass")),
}


class Linked(NamedTuple):
    bytes: int
    code_bytes: int
    cpu_s: float


def cpu_s() -> float:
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

    def link(self, flags: Sequence[str], launcher: Sequence[str] = ()) -> Path:
        process.run([*launcher, *self._link, *flags], "the link fails", cwd=self._folder)
        return self._folder / self._program.binary

    def searched(self, start: Policy, budgets_s: dict[str, float]) -> Iterator[tuple[str, Policy]]:
        """What each of the commands `train` and `tune` makes of the one before."""

        def mlinline(*words: str | Path) -> None:
            subprocess.run(
                [sys.executable, "-m", "mlinline", *words], stdout=sys.stderr, check=True
            )

        top = self._folder.with_name(f"{self._folder.name}-{start.digest[:12]}")
        corpus, file = top / "corpus", top / POLICY_FILE
        if budgets_s and not store.is_corpus(corpus):
            start.save(file)
            # A recording of the link and of any one compile is enough, and saves the others.
            objects = [self._folder / word for word in self._link if word.endswith((".o", ".obj"))]
            min(objects, key=lambda path: path.stat().st_size).unlink()
            mlinline("record", "--out", top / "recording", "--", "ninja", "-C", self._folder)
            mlinline("corpus", top / "recording", f"--plan={start.plan.name}", "--out", corpus)
        for command, budget_s in budgets_s.items():
            top /= f"{command}-{budget_s:g}"
            before, file = file, top / POLICY_FILE
            if command == "train":
                options = ["--plugin-features", f"--warmstart={before}", f"--out={top}"]
            else:
                options = [f"--policy={before}", f"--out={file}"]
            search = functools.partial(mlinline, command, corpus, f"--budget={budget_s}", *options)
            kept(top / "done.json", search)
            yield _COLUMNS[command], Policy.load(file)

    def linked(
        self, flags: Sequence[str] = (), launcher: Sequence[str] = (), times: int = 1
    ) -> Linked:
        """The program must pass its check. The time is the least of so many links."""

        def timed() -> float:
            assert self._link  # So that the build is not timed.
            before_s = cpu_s()
            self.link(flags, launcher)
            return cpu_s() - before_s

        def measure() -> Linked:
            least_s, check = (
                min(timed() for _ in range(times)),
                self._program.gate(self._source).check,
            )
            words = [word.replace("{build}", str(self._folder)) for word in check]
            (self._folder / "scratch").mkdir(exist_ok=True)
            process.run(words, f"{self._program.name} fails its check", cwd=self._folder)
            binary = self._folder / self._program.binary
            parts = symbols.section_bytes(CONTEXT.toolchain, binary)
            code = sum(size for section, size in parts.items() if section.is_code)
            return Linked(symbols.text_bytes(CONTEXT.toolchain, binary), code, least_s)

        key = hashlib.sha256(
            repr([list(flags), list(launcher)] + [times] * (times > 1)).encode()
        ).hexdigest()[:12]
        return Linked(*kept(self._folder.with_name(f"{self._folder.name}-{key}.json"), measure))


def measured(row: str, name: str, policy: Policy, options: argparse.Namespace) -> dict[str, Linked]:
    out, peer, links = options.out.resolve(), options.peer, options.links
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
        through_peer = (*program.cmake_options, f"-DCMAKE_CXX_COMPILER_LAUNCHER={';'.join(peer)}")
        launched = replace(program, cmake_options=through_peer)
        found["peer"] = Objects(launched, source, out / row / f"{name}-peer").linked()
    budgets_s = {command: s for command in _COLUMNS if (s := getattr(options, command))}
    for column, made in objects.searched(policy, budgets_s):
        found[column] = objects.linked(following(CONTEXT.toolchain, made).line)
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
    parser.add_argument("--only", nargs="+", choices=BY_NAME, help="of the rows' programs")
    for command in _COLUMNS:
        parser.add_argument(f"--{command}", type=float, default=0, metavar="SECONDS")
    options = parser.parse_args()
    for row in options.rows:
        policy = Policy.shipped(plugin_features=True, lto=ROWS[row].lto)
        policy = Policy.load(options.policy) if options.policy else policy
        if ROWS[row].lto == "thin":
            policy = planned(policy, objectives.THIN_LINK)
        names = [name for name in ROWS[row].names if name in (options.only or [name])]
        results = {name: measured(row, name, policy, options) for name in names}
        print(f"{row}\n\n{table(results)}\n", flush=True)


if __name__ == "__main__":
    main()
