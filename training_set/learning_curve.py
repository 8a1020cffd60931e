"""Shows how a general policy's gain on unseen programs grows with the programs that it learns from.

    PYTHONPATH=src "$(python3 tools/bootstrap.py dev)" benchmarks/learning_curve.py set/full.json

The list is that of training_set.py. One round labels its programs around the shipped policy. A
random network is then taught the labels of a few, and the held-out programs' links are estimated.
The corpora and the labels are kept beside the list.
"""

import argparse
import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from programs.log import CONTEXT, LOG
from retraining import mlinline

from mlinline import Policy
from mlinline.compile import WorkerPool, pool, workers
from mlinline.corpus import store
from mlinline.inlining import labels
from mlinline.model.features import ALL_FEATURES
from mlinline.support import files
from mlinline.train import counterfactual, rounds
from mlinline.train.fitting import Network
from mlinline.train.method import MANY_CODE_BASES, for_start
from mlinline.train.scoreboard import Scoreboard

_START = Policy.shipped(plugin_features=True, lto="full")
# Anchors would hand on what the start has learned from all programs.
_METHOD = replace(for_start(_START, MANY_CODE_BASES), anchor_share=0)


class _Collector(counterfactual.Labeller):
    """Keeps a round's labels apart by program, and learns nothing from them."""

    parts: list[NDArray[np.void]]
    sizes: list[float]

    def add(self, results: Iterable[tuple[int, labels.Findings, float]], decay: float) -> None:
        found = [(each.labels, size) for _, each, size in results if len(each.labels)]
        self.parts, self.sizes = [part for part, _ in found], [size for _, size in found]

    def fit(self, number: int, job: rounds.Job) -> None:
        pass

    def measure(self, search: rounds.Search, number: int) -> None:
        pass


def corpus_of(listed: Path, held_out: bool) -> store.Corpus:
    out = listed.with_name("choosing" if held_out else "learning")
    if not store.is_corpus(out):
        rows = json.loads(listed.read_text())["code_bases"]
        chosen = [row | {"held_out": False} for row in rows if row["held_out"] == held_out]
        files.write_json(own := out.with_suffix(".json"), {"code_bases": chosen})
        mlinline("corpus", own, f"--plan={_START.plan.name}", "--out", out)
    return store.load(out)


def labelled(job: rounds.Job, file: Path) -> list[tuple[NDArray[np.void], float]]:
    """Each program's labels, and the bytes that they were drawn from."""
    if not file.exists():
        rounds.run(job, _START, collector := _Collector(_START, _METHOD, True))
        np.savez_compressed(file, *collector.parts, sizes=collector.sizes)
    with np.load(file) as stored:
        return [(stored[f"arr_{i}"], size) for i, size in enumerate(stored["sizes"])]


def regrets(found: NDArray[np.void]) -> Iterator[str]:
    """The calls on which the start goes against their label, by kind, as shares of those bytes."""
    column = dict(zip(ALL_FEATURES, found["features"].T, strict=True))
    first = column["callee_times_inlined"] + column["callee_times_kept"] == 0
    inlines = _START.decide(found["features"])
    lost = found["bytes"] * first * (inlines != found["action"])
    kinds = {"has twins": column["callee_twins"] > 0}
    kinds["has one call"] = ~kinds["has twins"] & (column["callee_users"] <= 1)
    kinds["has several calls"] = ~kinds["has twins"] & ~kinds["has one call"]
    yield "| The callee | Wrongly kept | Wrongly inlined | Mean bytes |\n|---|--:|--:|--:|"
    for name, kind in kinds.items():
        shares = (f"{lost[kind & side].sum() / lost.sum():.0%}" for side in (~inlines, inlines))
        yield f"| {name} | {' | '.join(shares)} | {lost[kind & (lost > 0)].mean():.0f} |"


def gains(board: Scoreboard, crew: WorkerPool, policy: Policy) -> str:
    results = pool.each(crew, labels.explore, [(m, labels.Order(policy)) for m in board.modules])
    board.atoms = [each.atoms for each in results if isinstance(each, labels.Findings)]
    score = board.score()
    least = min(1 - after / before for before, after in score.programs)
    return f"{1 - score.ratio:.2%} | {least:.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("list", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[2, 5, 10, 19, 38])
    options = parser.parse_args()
    listed, rng = options.list.resolve(), np.random.default_rng(0)
    learning, choosing = (corpus_of(listed, held_out) for held_out in (False, True))
    with workers.start(CONTEXT) as crew, tempfile.TemporaryDirectory() as out:
        job = rounds.Job(learning, Path(out, "policy"), crew, None, 1, 0, LOG)
        found = labelled(job, listed.with_name(f"labels-{_START.digest[:12]}.npz"))
        print(*regrets(np.concatenate([part for part, _ in found])), "", sep="\n")
        found = [found[i] for i in rng.permutation(len(found))]
        (board := Scoreboard(choosing, LOG, set())).compile_baseline(crew, None)
        print("| Programs | Labels | Against no model | The least |\n|--:|--:|--:|--:|")
        for count in options.counts:
            learner = counterfactual.Labeller(_START, _METHOD, True)
            learner.network = Network.random(_START.input_feature, _START.input_threshold, rng)
            taken = found[:count]
            learner.add(((0, labels.Findings([], p[:0], p, []), size) for p, size in taken), 1)
            learner.fit(1, job)
            row = gains(board, crew, learner.network.policy())
            print(f"| {len(taken)} | {learner.count:,} | {row} |", flush=True)


if __name__ == "__main__":
    main()
