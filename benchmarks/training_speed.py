"""Measures how training uses compile time, on a corpus.

python benchmarks/training_speed.py ppo CORPUS       # against MLGO's method
python benchmarks/training_speed.py corpus CORPUS    # repeated to 1,000 and 10,000 modules
python benchmarks/training_speed.py workers CORPUS   # 1,000 of them, with one Dask worker and two
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import psutil
from programs.log import CONTEXT, LOG

from mlinline import Policy
from mlinline.compile import workers
from mlinline.corpus import store
from mlinline.gate.verdict import gain_percent
from mlinline.train import counterfactual, ppo, trace, warmstart
from mlinline.train.rounds import Job
from mlinline.train.summary import Summary


def train(
    method: Any,
    corpus: store.Corpus,
    start: Policy,
    budget_s: float | None = None,
    rounds: int | None = None,
) -> Summary:
    with workers.start(CONTEXT) as pool, tempfile.TemporaryDirectory() as out:
        return method.train(Job(corpus, Path(out, "policy"), pool, budget_s, rounds, 0, LOG), start)


def against_ppo(corpus: store.Corpus, budget_s: float) -> None:
    """Both start from one clone of the heuristic. Ours stops soon, once it has passed PPO."""
    with workers.start(CONTEXT) as pool:
        start = warmstart.clone(trace.record(corpus, pool)[0], 0)
    theirs = train(ppo, corpus, start, budget_s)
    goal = theirs.estimate
    print(f"PPO: {gain_percent(*astuple(goal))}% in {theirs.cpu_s} CPU s")
    for rounds in range(1, 9):
        ours = train(counterfactual, corpus, start, rounds=rounds)
        gain = gain_percent(*astuple(ours.estimate))
        print(f"Ours: {gain}% in {ours.cpu_s} CPU s, with {ours.labels} labels")
        if ours.estimate.policy_bytes <= goal.policy_bytes:
            break


def timed(corpus: Path, rounds: int, *options: str) -> str:
    """Runs `mlinline train`, which writes its checkpoint before the first round and after each."""
    peak, saved, began = 0, dict[int, float](), time.monotonic()
    with tempfile.TemporaryDirectory() as out:
        argv = [
            sys.executable,
            "-m",
            "mlinline",
            "train",
            str(corpus),
            f"--rounds={rounds}",
            *options,
        ]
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
    later = f", later ones take {(ends[-1] - ends[0]) / (rounds - 1):.1f} s" if ends[1:] else ""
    return (
        f"the first round ends after {ends[0]:.0f} s{later}; {summary['elapsed_s']} s in all, "
        f"{summary['labels']} labels, {peak / 1e9:.2f} GB, policy {summary['policy_digest'][:12]}"
    )


def repeated(corpus: store.Corpus, modules: int, out: Path) -> Path:
    """One code base, of copies of the corpus's programs."""
    programs = []
    for number in range(-(-modules // len(corpus.modules))):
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
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=("ppo", "corpus", "workers"))
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--budget", type=float, default=600, metavar="SECONDS", help="for PPO")
    parser.add_argument("--rounds", type=int, default=1, help="for corpus and workers")
    options = parser.parse_args()
    corpus = store.load(options.corpus)
    if options.what == "ppo":
        against_ppo(corpus, options.budget)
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
                with distributed.LocalCluster(n_workers=count, threads_per_worker=1, **how) as crew:
                    address = f"--cluster={crew.scheduler_address}"
                    print(f"{count} workers: {timed(root, options.rounds, address)}")


if __name__ == "__main__":
    main()
