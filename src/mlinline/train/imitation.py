"""Training for one code base: search its own calls, and fit the network to the outcome.

A fit to separate labels cannot know which of them still gain together, and the search can. But the
search moves one module at a time. So where modules share functions, counterfactual training comes
first: it moves all copies of a function together, and what it learns carries over to new code.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from mlinline.inlining import flips, screen
from mlinline.model import SCORE_UNIT, Network
from mlinline.train import improving, rounds
from mlinline.train.checkpoint import State
from mlinline.train.counterfactual import Labeller
from mlinline.train.descent import Descent
from mlinline.train.fitting import Examples, FloatNetwork, Weights
from mlinline.train.rounds import Job, Search
from mlinline.train.settings import Imitation
from mlinline.train.summary import Summary

_FIRST_FIT_S = 15.0
_LEAST_PASSES = 4  # Of a round: for its flips, for applying their gains, and for its measurement.


def _examples(model: FloatNetwork, descent: Descent, settings: Imitation) -> Examples:
    """A row for each set of calls that the network cannot tell apart, with the answer of most."""
    parts, were_tried = [], []
    for i, each in sorted(descent.modules.items()):
        pairs = flips.rows_by_pair(each.decisions).keys()
        tried = screen.tried_callees(pairs, descent.memories[i])
        parts.append(each.decisions)
        were_tried.append(np.isin(each.decisions["callee"], list(tried)))
    decisions = np.concatenate(parts)
    inputs = np.packbits(model.encode(decisions["features"]), axis=1)
    _, first, kind, counts = np.unique(inputs, True, True, True, axis=0)
    features, kind = decisions["features"][first], kind.ravel()
    logits = model.rounded().scores(features) / SCORE_UNIT
    votes = np.bincount(kind, 2 * decisions["action"] - 1)
    signs = np.where((votes > 0) | ((votes == 0) & (logits > 0)), 1, -1)
    is_tried = np.bincount(kind, np.concatenate(were_tried)) > 0
    as_sure = (1 + np.tanh(signs * np.maximum(signs * logits, settings.least_logit) / 2)) / 2
    chances = np.where(is_tried, signs > 0, as_sure)
    margins = np.where(is_tried, signs * settings.tried_margin, 0)
    return Examples(features, chances, np.sqrt(counts), margins)


def _fitted(
    model: FloatNetwork,
    examples: Examples,
    home: Weights,
    settings: Imitation,
    rng: np.random.Generator,
) -> FloatNetwork:
    """The network of the pass that gets the fewest calls wrong."""

    def mistakes(model: FloatNetwork) -> np.ndarray:
        return np.asarray(model.rounded().decide(examples.features) != (examples.actions > 0.5))

    rows = len(examples.actions)
    steps = int(np.clip(rows // settings.rows_per_step, settings.least_steps, settings.most_steps))
    best, wrong = model, mistakes(model)
    fewest = wrong.sum()
    for _ in range(settings.passes):
        if fewest <= settings.tolerated_share * rows:
            break
        examples = replace(examples, weights=examples.weights + settings.wrong_weight * wrong)
        model = model.fit(examples, steps, settings.rate, rng, settings.weight_decay, home)
        if not model.is_finite:
            break
        if (wrong := mistakes(model)).sum() <= fewest:
            best, fewest = model, wrong.sum()
    return best


class _Imitator(rounds.Learner):
    """Each round searches from the network's decisions, fits the network, and measures it."""

    def __init__(self, start: Network, settings: Imitation) -> None:
        self._start, self._settings, self._descent = start, settings, Descent(settings)
        self.model, self._fit_s = FloatNetwork.of(start), _FIRST_FIT_S

    def state(self) -> State:
        return self._descent.state() | {"weights": self.model.weights}

    def restore(self, state: State) -> None:
        self._descent.restore(state)
        self.model = self.model.holding(state["weights"])

    def begin(self, search: Search) -> None:
        self.measure(search, 0)
        self._descent.require_calls(search)
        if self._start.sites:
            self._compile(search, self._start)

    def step(self, search: Search, number: int) -> bool:
        then_s = self._fit_s + 1.2 * search.clock.pass_s
        if not self._descent.is_worth_a_round(search, then_s):
            return False
        # It takes about a pass to end the last batch of flips and to apply the gains.
        return self._imitate(search, number, search.clock.left_s - search.clock.pass_s - then_s)

    def _imitate(self, search: Search, visit: int, spare_s: float) -> bool:
        descent, settings, number = self._descent, self._settings, search.round + 1
        descent.improve(search, improving.improve_decisions, self.model.rounded(), visit, spare_s)
        if search.clock.left_s <= 0 or not any(
            len(each.decisions) for each in descent.modules.values()
        ):
            return False  # The time ran out, or Clang failed.
        began, rng = time.monotonic(), np.random.default_rng((search.job.seed, number))
        examples, home = _examples(self.model, descent, settings), FloatNetwork.of(self._start)
        self.model = _fitted(self.model, examples, home.weights, settings, rng)
        self._fit_s = 1.2 * (time.monotonic() - began)
        self.measure(search, number)
        return True

    def _compile(self, search: Search, network: Network) -> None:
        self._descent.compile(search, dict.fromkeys(search.board.active, network))

    def measure(self, search: Search, number: int) -> None:
        self._compile(search, network := self.model.rounded())
        search.record(network, number)

    def facts(self, job: Job) -> dict[str, Any]:
        return {"labels": sum(map(len, self._descent.memories.values()))}


class _LabellingImitator(_Imitator):
    """Rounds of counterfactual training, and then of imitation, in which nothing is held out."""

    def __init__(self, start: Network, settings: Imitation) -> None:
        super().__init__(start, settings)
        assert settings.labelling
        self._labeller = Labeller(start, settings.labelling)

    def state(self) -> State:
        return super().state() | {"labeller": self._labeller.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._labeller.restore(state["labeller"])

    def _visit(self, number: int) -> int:
        """Which round of imitation this is, or less than 1 while labelling goes on."""
        return number - self._settings.labelling_visits * self._labeller.parts

    def holds_out(self, number: int) -> bool:
        return self._visit(number) < 1

    def begin(self, search: Search) -> None:
        self._labeller.begin(search)

    def passes(self, search: Search, number: int) -> float | None:
        return self._labeller.passes(search, number) if self._visit(number) < 1 else None

    def step(self, search: Search, number: int) -> bool:
        if (visit := self._visit(number)) < 1:
            self._labeller.step(search, number)
            self.model = self._labeller.model
            return True
        # The last round tries fewer flips, and so takes what is left of the budget.
        if search.clock.left_s < self._fit_s + _LEAST_PASSES * search.clock.pass_s:
            return False
        if visit == 1:
            self._go_on_from_the_best(search)
        elif not self._descent.is_worth_a_round(search, 0):
            return False
        return self._imitate(
            search, visit, search.clock.left_s - self._fit_s - 2.5 * search.clock.pass_s
        )

    def _go_on_from_the_best(self, search: Search) -> None:
        """A start that has learned this code already is better than labelling leaves it."""
        if not search.is_measured:
            self.measure(search, search.round)
        if search.rounds_without_gain:
            self.model = FloatNetwork.of(search.best)
            self._compile(search, self.model.rounded())
            search.board.score()

    def bare(self, search: Search, start: Network, best: Network) -> Network:
        return self._labeller.bare(search, start, best)

    def facts(self, job: Job) -> dict[str, Any]:
        return {"labels": super().facts(job)["labels"] + self._labeller.count}


def train(job: Job, settings: Imitation) -> Summary:
    """If the job's start is tuned, its sites are the first labels or the first decisions."""
    learner = _LabellingImitator if settings.labelling else _Imitator
    return rounds.run(job, lambda start: learner(start, settings), settings)
