"""Measures how training uses compile time, on a corpus.

python benchmarks/training_speed.py ppo CORPUS       # against MLGO's method
python benchmarks/training_speed.py corpus CORPUS    # with the corpus ten times over
python benchmarks/training_speed.py workers CORPUS   # with one worker and with two
"""

import argparse
import contextlib
import tempfile
import threading
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import psutil
from programs.log import CONTEXT, LOG

from mlinline import Policy
from mlinline.compile import workers
from mlinline.corpus import store
from mlinline.gate.verdict import gain_percent
from mlinline.toolchain.context import Context
from mlinline.train import counterfactual, imitation, ppo, trace, warmstart
from mlinline.train.rounds import Job
from mlinline.train.summary import Summary


def train(
    method: Any,
    corpus: store.Corpus,
    start: Policy,
    budget_s: float | None = None,
    rounds: int | None = None,
    jobs: int | None = None,
) -> Summary:
    with (
        workers.start(Context(jobs) if jobs else CONTEXT) as pool,
        tempfile.TemporaryDirectory() as out,
    ):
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


def timed(corpus: store.Corpus, rounds: int, jobs: int | None = None) -> str:
    """Trains for some rounds, with the baseline and the measurements before and after."""
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(1):
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peak.append(sum(each.memory_info().rss for each in family))

    threading.Thread(target=watch, daemon=True).start()
    method = imitation if corpus.objective.is_whole_program else counterfactual
    summary = train(method, corpus, Policy.shipped(lto=corpus.plan.lto), rounds=rounds, jobs=jobs)
    done.set()
    return (
        f"{len(corpus.modules)} modules, {summary.elapsed_s} s, {summary.cpu_s} CPU s, "
        f"{summary.labels} labels, {max(peak) / 1e9:.2f} GB resident, "
        f"policy {summary.policy_digest[:12]}"
    )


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
        for times in (1, 10):
            copies = [
                replace(each, modules=tuple(replace(m, name=f"{n}/{m.name}") for m in each.modules))
                for n in range(times)
                for each in corpus.programs
            ]
            print(timed(replace(corpus, programs=tuple(copies)), options.rounds))
    else:
        for jobs in (1, 2):
            print(f"--jobs {jobs}: {timed(corpus, options.rounds, jobs)}")


if __name__ == "__main__":
    main()
