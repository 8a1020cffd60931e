"""Training for full LTO: search each program's own calls, and fit the network to the outcome.

The program is one module, so a flip's worth is exact and the search can keep it at once. A fit to
separate labels cannot know which of them still gain together.
"""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from mlinline.inlining import flips, screen
from mlinline.model import SCORE_UNIT, Network
from mlinline.train import rounds
from mlinline.train.checkpoint import State
from mlinline.train.descent import Descent, Found
from mlinline.train.fitting import Examples, FloatNetwork, Weights
from mlinline.train.rounds import Job, Search
from mlinline.train.summary import Summary

_PASSES = 4
_ROWS_PER_STEP = 8
_STEPS = (200, 2500)  # Of one pass.
_RATE, _WEIGHT_DECAY = 3e-3, 0.1
_WRONG_WEIGHT = 8  # Added to a row in each pass that finds it decided wrongly.
_LEAST_LOGIT = 2.5
# The network ends up surer of calls that were tried, so that a later `tune` starts with others.
_TRIED_MARGIN = 3.0
_FIRST_FIT_S = 15


def _examples(network: FloatNetwork, modules: Iterable[Found]) -> Examples:
    """A row for each set of calls that the network cannot tell apart, with the answer of most."""
    parts, were_tried = [], []
    for each in modules:
        if each.decisions is not None:
            tried = screen.tried_callees(flips.rows_by_pair(each.decisions).keys(), each.memory)
            parts.append(each.decisions)
            were_tried.append(np.isin(each.decisions["callee"], list(tried)))
    decisions = np.concatenate(parts)
    inputs = np.packbits(network.encode(decisions["features"]), axis=1)
    _, first, kind, counts = np.unique(inputs, True, True, True, axis=0)
    features, kind = decisions["features"][first], kind.ravel()
    logits = network.rounded().scores(features) / SCORE_UNIT
    votes = np.bincount(kind, 2 * decisions["action"] - 1)
    signs = np.where((votes > 0) | ((votes == 0) & (logits > 0)), 1, -1)
    is_tried = np.bincount(kind, np.concatenate(were_tried)) > 0
    as_sure = (1 + np.tanh(signs * np.maximum(signs * logits, _LEAST_LOGIT) / 2)) / 2
    chances = np.where(is_tried, signs > 0, as_sure)
    return Examples(features, chances, np.sqrt(counts), signs * is_tried * _TRIED_MARGIN)


def _fitted(
    network: FloatNetwork, examples: Examples, home: Weights, rng: np.random.Generator
) -> FloatNetwork:
    """The network of the pass that gets the fewest calls wrong."""

    def mistakes(network: FloatNetwork) -> np.ndarray:
        return np.asarray(network.rounded().decide(examples.features) != (examples.actions > 0.5))

    steps = int(np.clip(len(examples.actions) // _ROWS_PER_STEP, *_STEPS))
    best, wrong = network, mistakes(network)
    fewest = wrong.sum()
    for _ in range(_PASSES):
        if not fewest:
            break
        examples = replace(examples, weights=examples.weights + _WRONG_WEIGHT * wrong)
        network = network.fit(examples, steps, _RATE, rng, _WEIGHT_DECAY, home)
        if not network.is_finite:
            break
        if (wrong := mistakes(network)).sum() <= fewest:
            best, fewest = network, wrong.sum()
    return best


class _Imitator(Descent):
    def __init__(self, start: Network) -> None:
        super().__init__()
        self._start, self._network, self._fit_s = start, FloatNetwork.of(start), float(_FIRST_FIT_S)

    def state(self) -> State:
        return super().state() | {"weights": self._network.weights}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._network = self._network.holding(state["weights"])

    def begin(self, search: Search) -> None:
        self.measure(search, 0)
        self.require_calls(search)
        if self._start.sites:
            self.start_from(search, self._start)

    def step(self, search: Search, number: int) -> bool:
        then_s = self._fit_s + 1.2 * search.pass_s
        if not self.descend(search, self._network.rounded(), number, then_s):
            return False
        if all(each.decisions is None for each in self.modules.values()):
            return False  # The time ran out, or Clang failed.
        began, rng = time.monotonic(), np.random.default_rng((search.job.seed, number))
        examples = _examples(self._network, self.modules.values())
        self._network = _fitted(self._network, examples, FloatNetwork.of(self._start).weights, rng)
        self._fit_s = 1.2 * (time.monotonic() - began)
        self.measure(search, number)
        return True

    def measure(self, search: Search, number: int) -> None:
        self.start_from(search, policy := self._network.rounded())
        search.record(policy, number)

    def facts(self, job: Job) -> dict[str, Any]:
        return {"labels": sum(len(each.memory) for each in self.modules.values())}


def train(job: Job) -> Summary:
    """If the job's start is tuned, the search goes on from its sites."""
    return rounds.run(job, _Imitator, "train")
