"""Shows how a general policy's gain on unseen programs grows with the programs that it learns from.

    PYTHONPATH=src "$(python3 tools/bootstrap.py dev)" benchmarks/learning_curve.py FULL CHOOSE

Both are corpora of training_set.py's lists. One round labels all of the first. A random network
is then taught the labels of a few of its programs, and the links of the second are estimated.
"""

import argparse
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from programs.log import CONTEXT, LOG

from mlinline import Policy
from mlinline.compile import pool, workers
from mlinline.corpus import store
from mlinline.inlining import labels
from mlinline.train import counterfactual, rounds
from mlinline.train.method import for_start
from mlinline.train.network import Network, with_plugin_features
from mlinline.train.scoreboard import Scoreboard

_Found = tuple[int, labels.Findings, float]


class _Collector(counterfactual.Labeller):
    """Keeps a round's labels apart by program, and learns nothing from them."""

    found: list[_Found]

    def add(self, results: Iterable[_Found], decay: float) -> None:
        self.found = list(results)

    def fit(self, number: int, job: rounds.Job) -> None:
        pass

    def measure(self, search: rounds.Search, number: int) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("full", type=Path)
    parser.add_argument("choose", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[2, 5, 10, 19, 38])
    parser.add_argument("--policy", type=Path, help="to label around. Default: the shipped one")
    options = parser.parse_args()
    corpus, rng = store.load(options.full), np.random.default_rng(0)
    start = (
        Policy.load(options.policy)
        if options.policy
        else Policy.shipped(plugin_features=True, lto="full")
    )
    start = with_plugin_features(start, whole_program=True)
    # Anchors would hand on what the start has learned from all programs.
    method = replace(for_start(start, len(corpus.code_bases)), anchor_share=0)
    with workers.start(CONTEXT) as crew, tempfile.TemporaryDirectory() as out:
        job = rounds.Job(corpus, Path(out, "policy"), crew, None, 1, 0, LOG)
        rounds.run(job, start, collector := _Collector(start, method, True))
        found = [collector.found[i] for i in rng.permutation(len(collector.found))]
        board = Scoreboard(store.load(options.choose), LOG, set())
        board.compile_baseline(crew, None)
        print("| Programs | Labels | Against no model | The least |\n|--:|--:|--:|--:|")
        for count in options.counts:
            learner = counterfactual.Labeller(start, method, True)
            learner.network = Network.random(start.input_feature, start.input_threshold, rng)
            learner.add(found[:count], 1)
            learner.fit(1, job)
            order = labels.Order(learner.network.policy())
            results = pool.each(crew, labels.explore, [(each, order) for each in board.modules])
            board.atoms = [each.atoms for each in results if isinstance(each, labels.Findings)]
            score = board.score()
            least = min(1 - after / before for before, after in score.programs)
            print(
                f"| {count} | {learner.count:,} | {1 - score.ratio:.2%} | {least:.2%} |", flush=True
            )


if __name__ == "__main__":
    main()
