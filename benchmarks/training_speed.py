"""Measures how training uses compile time, on a corpus.

tools/run.sh benchmarks/training_speed.py ppo CORPUS      # against MLGO's method
tools/run.sh benchmarks/training_speed.py corpus CORPUS   # repeated to 1,000 and 10,000 modules
tools/run.sh benchmarks/training_speed.py workers CORPUS  # 1,000, on one Dask worker and two
"""

import contextlib
import json
import math
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from harness import MLINLINE, mlinline, parser_for

from mlinline.corpus import store


def against_ppo(corpus: Path, budget_s: float, scratch: Path) -> None:
    """Both start from one clone of the heuristic. Ours stops soon, once it has passed PPO."""
    mlinline("trace", corpus, "--out", trace := scratch / "trace.npz")
    mlinline("warmstart", trace, "--clone", "--out", start := scratch / "clone.safetensors")

    def train(name: str, *options: str) -> int:
        summary = mlinline("train", corpus, "--warmstart", start, *options, "--out", scratch / name)
        sizes = summary["estimate"]
        gain = 1 - sizes["policy_bytes"] / sizes["baseline_bytes"]
        print(f"{name}: {gain:.2%} in {summary['cpu_s']} CPU s", flush=True)
        return sizes["policy_bytes"]

    goal_bytes = train("PPO", "--algorithm=ppo", f"--budget={budget_s}")
    for rounds in range(1, 9):
        if train(f"Ours, round {rounds}", f"--rounds={rounds}") <= goal_bytes:
            break


def timed(corpus: Path, rounds: int, *options: str) -> str:
    """Runs `mlinline train`, which writes its checkpoint before the first round and after each."""
    peak, saved, began = 0, dict[int, float](), time.monotonic()
    with tempfile.TemporaryDirectory() as out:
        argv = [*MLINLINE, "train", str(corpus), f"--rounds={rounds}", *options]
        child = subprocess.Popen([*argv, f"--out={out}", "--json"], stdout=subprocess.PIPE)
        while child.poll() is None:
            time.sleep(0.25)
            with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
                family = psutil.Process().children(recursive=True)
                peak = max(peak, sum(each.memory_info().rss for each in family))
                saved.setdefault(
                    Path(out, "policy.checkpoint.npz").stat().st_mtime_ns, time.monotonic() - began
                )
        summary = json.loads(child.communicate()[0])
    ends = list(saved.values())[1 : rounds + 1]
    later = ""
    if len(ends) > 1:
        later = f", later ones take {(ends[-1] - ends[0]) / (rounds - 1):.1f} s"
    return (
        f"the first round ends after {ends[0]:.0f} s{later}; {summary['elapsed_s']} s in all, "
        f"{summary['labels']} labels, {peak / 1e9:.2f} GB, policy {summary['policy_digest'][:12]}"
    )


def repeated(corpus: store.Corpus, modules: int, out: Path) -> Path:
    """One code base, of copies of the corpus's programs."""
    programs = []
    for number in range(math.ceil(modules / len(corpus.modules))):
        copies = {m: replace(m, name=f"{number}/{m.name}") for m in corpus.modules}
        for old, new in copies.items():
            (out / new.name).parent.mkdir(parents=True, exist_ok=True)
            for ending in ".bc", ".cmd":
                os.link(corpus.root / f"{old.name}{ending}", out / f"{new.name}{ending}")
        programs += [
            replace(p, modules=tuple(map(copies.__getitem__, p.modules))) for p in corpus.programs
        ]
    store.describe(out, programs)
    return out


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("what", choices=("ppo", "corpus", "workers"))
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--budget", type=float, default=600, metavar="SECONDS", help="for PPO")
    parser.add_argument("--rounds", type=int, default=1, help="for corpus and workers")
    options = parser.parse_args()
    corpus = store.load(options.corpus)
    if options.what == "ppo":
        with tempfile.TemporaryDirectory() as scratch:
            against_ppo(corpus.root, options.budget, Path(scratch))
    elif options.what == "corpus":
        for count in 1000, 10_000:
            with tempfile.TemporaryDirectory(dir=corpus.root.parent) as out:
                root = repeated(corpus, count, Path(out))
                print(f"{count:,} modules: {timed(root, options.rounds)}")
    else:
        import distributed

        how: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
        with tempfile.TemporaryDirectory(dir=corpus.root.parent) as out:
            root = repeated(corpus, 1000, Path(out))
            for count in 1, 2:
                with distributed.LocalCluster(
                    n_workers=count, threads_per_worker=1, **how
                ) as cluster:
                    address = f"--cluster={cluster.scheduler_address}"
                    print(f"{count} workers: {timed(root, options.rounds, address)}")


if __name__ == "__main__":
    main()
