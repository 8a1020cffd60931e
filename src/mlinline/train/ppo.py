"""MLGO's method, as a baseline: PPO with one reward for all the decisions in a module.

It shares the network, the rollouts and the choice of the best policy with our own training.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from mlinline.compile import Session
from mlinline.linkmodel.atoms import Atom
from mlinline.model import Network
from mlinline.train import rounds, trace
from mlinline.train.checkpoint import State
from mlinline.train.fitting import FloatNetwork, Weights, logits
from mlinline.train.rounds import Job, Search
from mlinline.train.settings import Ppo
from mlinline.train.summary import Summary

_SETTINGS = Ppo()
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(_SETTINGS.rate))


@dataclass(frozen=True)
class _Order:
    network: Network
    episodes: int = 0
    seed: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class _Episodes:
    atoms: list[Atom]  # Of the network without sampling.
    calls: int
    decisions: list[NDArray[np.void]]
    object_bytes: list[int]


def _play(session: Session, order: _Order) -> _Episodes:
    seeds = np.random.default_rng(order.seed).integers(1 << 31, size=order.episodes).tolist()
    sampled = [session.sample(order.network, _SETTINGS.temperature, seed) for seed in seeds]
    greedy = session.compile(order.network)
    decisions, sizes = [run.decisions for run in sampled], [run.text_bytes for run in sampled]
    return _Episodes(greedy.atoms, len(greedy.decisions), decisions, sizes)


@jax.jit
def _step(
    weights: Weights, state: Any, old: Weights, inputs: Any, actions: Any, advantages: Any
) -> tuple[Weights, Any]:
    def chance(weights: Weights) -> Any:
        """The logit of the action that was taken."""
        return (
            logits(weights, inputs.astype(jnp.float32)) * (2 * actions - 1) / _SETTINGS.temperature
        )

    def loss(weights: Weights) -> Any:
        now = chance(weights)
        ratio = jnp.exp(jax.nn.log_sigmoid(now) - jax.nn.log_sigmoid(chance(old)))
        gain = jnp.minimum(
            ratio * advantages, ratio.clip(1 - _SETTINGS.clip, 1 + _SETTINGS.clip) * advantages
        )
        entropy = optax.sigmoid_binary_cross_entropy(now, jax.nn.sigmoid(now))
        return -(gain + _SETTINGS.entropy * entropy).mean()

    updates, state = _OPTIMISER.update(jax.grad(loss)(weights), state)
    return optax.apply_updates(weights, updates), state


class _Learner(rounds.Learner):
    def __init__(self, start: Network) -> None:
        self.model = FloatNetwork.of(start)
        self._moments = _OPTIMISER.init(self.model.weights)

    def state(self) -> State:
        return {"weights": self.model.weights, "moments": jax.tree.leaves(self._moments)}

    def restore(self, state: State) -> None:
        self.model = self.model.holding(state["weights"])
        self._moments = jax.tree.unflatten(jax.tree.structure(self._moments), state["moments"])

    def fit(self, played: list[_Episodes], number: int, job: Job) -> None:
        # An episode's advantage is its object's size against the module's other episodes.
        decisions = np.concatenate([log for run in played for log in run.decisions])
        advantages = np.concatenate(
            [
                np.full(len(log), 1 - (size + 1) / (np.mean(run.object_bytes) + 1))
                for run in played
                for log, size in zip(run.decisions, run.object_bytes, strict=True)
            ]
        )
        advantages = (advantages / (advantages.std() or 1)).astype(np.float32)
        inputs = self.model.encode(decisions["features"])
        actions = decisions["action"].astype(np.float32)
        weights, moments = self.model.weights, self._moments
        rng = np.random.default_rng((job.seed, number))
        for batch in rng.integers(len(decisions), size=(_SETTINGS.steps, _SETTINGS.batch)):
            rows = inputs[batch], actions[batch], advantages[batch]
            weights, moments = _step(weights, moments, self.model.weights, *rows)
        if (fitted := replace(self.model, weights=weights)).is_finite:
            self.model, self._moments = fitted, moments
        else:
            job.progress.note(f"Round {number}'s loss was not finite. Going on without its fit.")

    def begin(self, search: Search) -> None:
        self.measure(search, 0)

    def passes(self, search: Search, number: int) -> float:
        return _SETTINGS.episodes + 2

    def step(self, search: Search, number: int) -> bool:
        network, job, modules = self.model.rounded(), search.job, len(search.board.modules)
        orders = [
            _Order(network, _SETTINGS.episodes, (job.seed, number, i)) for i in range(modules)
        ]
        played = search.each(_play, orders)
        if not search.is_measured:
            search.record(network, number - 1)
        self.fit(list(played.values()), number, job)
        return True

    def measure(self, search: Search, number: int) -> None:
        network = self.model.rounded()
        played = search.each(_play, [_Order(network)] * len(search.board.modules))
        if not any(run.calls for run in played.values()):
            raise trace.no_call_sites(search.job.corpus)
        search.record(network, number)


def train(job: Job) -> Summary:
    return rounds.run(job, _Learner, _SETTINGS, "ppo")
