"""Training for full LTO: search each program's own calls, and fit the network to the outcome.

The program is one module, so a flip's worth is exact and the search can keep it at once. A fit to
separate labels cannot know which of them still gain together.
"""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mlinline.inlining import flips, screen
from mlinline.model import SCORE_UNIT, Policy
from mlinline.train import trace
from mlinline.train.checkpoint import State
from mlinline.train.descent import PATIENCE, Descent, Found
from mlinline.train.network import Examples, Network, Weights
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


def _examples(network: Network, modules: Iterable[Found]) -> Examples:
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
    logits = network.policy().scores(features) / SCORE_UNIT
    votes = np.bincount(kind, 2 * decisions["action"] - 1)
    signs = np.where((votes > 0) | ((votes == 0) & (logits > 0)), 1, -1)
    is_tried = np.bincount(kind, np.concatenate(were_tried)) > 0
    as_sure = (1 + np.tanh(signs * np.maximum(signs * logits, _LEAST_LOGIT) / 2)) / 2
    chances = np.where(is_tried, signs > 0, as_sure)
    return Examples(features, chances, np.sqrt(counts), signs * is_tried * _TRIED_MARGIN)


def _fitted(
    network: Network, examples: Examples, home: Weights, rng: np.random.Generator
) -> Network:
    """The network of the pass that gets the fewest calls wrong."""

    def mistakes(network: Network) -> np.ndarray:
        return np.asarray(network.policy().decide(examples.features) != (examples.actions > 0.5))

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


class _Learner:
    def __init__(self, start: Policy) -> None:
        self.network, self.descent = Network.of(start), Descent()

    def state(self) -> State:
        return self.descent.state() | {"weights": self.network.weights}

    def restore(self, state: State) -> None:
        self.descent.restore(state)
        self.network = self.network.holding(state["weights"])


def train(job: Job, start: Policy) -> Summary:
    """Train from `start`. If it is tuned, the search goes on from its sites."""
    learner, home, fit_s = _Learner(start), Network.of(start).weights, float(_FIRST_FIT_S)
    search, descent = Search(job, "train", start, learner, held_out=set()), learner.descent

    def measure(number: int) -> None:
        descent.start_from(search, policy := learner.network.policy())
        search.record(policy, number)

    with search.running() as afresh:
        if afresh:
            measure(0)
            if all(each.finished for each in descent.modules.values()):
                raise trace.no_call_sites(job.corpus)
            if start.sites:
                descent.start_from(search, start)
        for number in search.rounds():
            then_s = fit_s + 1.2 * search.pass_s
            if search.rounds_without_gain >= PATIENCE or not search.has_time_for_shards(then_s):
                break
            descent.step(search, learner.network.policy(), number, then_s)
            if all(each.decisions is None for each in descent.modules.values()):
                break  # The time ran out, or Clang failed.
            began, rng = time.monotonic(), np.random.default_rng((job.seed, number))
            examples = _examples(learner.network, descent.modules.values())
            learner.network = _fitted(learner.network, examples, home, rng)
            fit_s = 1.2 * (time.monotonic() - began)
            measure(number)
    return replace(search.summary(), labels=sum(len(m.memory) for m in descent.modules.values()))
