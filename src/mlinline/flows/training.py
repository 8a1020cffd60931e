"""Sets up a search: its workers, its limits and its first policy."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlinline.compile import workers
from mlinline.corpus import Corpus
from mlinline.model import Policy
from mlinline.toolchain import Context
from mlinline.train import trace
from mlinline.train import tune as tuning
from mlinline.train.rounds import Job
from mlinline.train.summary import Summary

DEFAULT_BUDGET_S = 180


@dataclass(frozen=True)
class Plan:
    budget_s: float | None = None  # With no `rounds` either: DEFAULT_BUDGET_S.
    rounds: int | None = None
    cluster: str | None = None
    plugin_features: bool = False
    clone: bool = False  # Start from a clone of the heuristic.
    ppo: bool = False
    checkpoint: Path | None = None

    @property
    def limit_s(self) -> float | None:
        return DEFAULT_BUDGET_S if self.budget_s is self.rounds is None else self.budget_s


@contextlib.contextmanager
def _job(corpus: Corpus, out: Path, plan: Plan, context: Context) -> Iterator[Job]:
    with workers.start(context, plan.cluster, plan.limit_s) as pool:
        seed, progress = context.seed, context.progress
        yield Job(corpus, out, pool, plan.limit_s, plan.rounds, seed, progress, plan.checkpoint)


def train(
    corpus: Corpus, out: Path, plan: Plan, context: Context, start: Policy | None = None
) -> Summary:
    """Write a policy for the corpus to the file `out`."""
    from mlinline.train import counterfactual, imitation, network, ppo, warmstart

    with _job(corpus, out, plan, context) as job:
        if plan.clone:
            start = warmstart.clone(trace.record(corpus, job.workers, job.progress)[0], job.seed)
        shipped = Policy.shipped(plugin_features=plan.plugin_features, lto=corpus.stage.lto)
        start = start or corpus.compiles or shipped
        if plan.plugin_features:
            start = network.with_plugin_features(start, corpus.stage.lto)
        if plan.ppo:
            return ppo.train(job, start)
        if corpus.stage.lto == "full":
            return imitation.train(job, start)
        return counterfactual.train(job, start)


def tune(corpus: Corpus, out: Path, plan: Plan, context: Context, start: Policy | None) -> Summary:
    with _job(corpus, out, plan, context) as job:
        return tuning.tune(job, start or Policy.shipped(plugin_features=True, lto=corpus.stage.lto))
