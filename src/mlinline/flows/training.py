"""Sets up a search: its workers, its limits and its first policy."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlinline.compile import workers
from mlinline.corpus import Corpus, panel
from mlinline.gate import choice
from mlinline.model import Policy, plans
from mlinline.model.policy import former_digest, formerly_shipped
from mlinline.toolchain import Context
from mlinline.train import checkpoint, trace
from mlinline.train import tune as tuning
from mlinline.train.rounds import Job
from mlinline.train.summary import Summary

DEFAULT_BUDGET_S = 180


@dataclass(frozen=True)
class Settings:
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
def _job(corpus: Corpus, out: Path, settings: Settings, context: Context) -> Iterator[Job]:
    with workers.start(context, settings.cluster, settings.limit_s) as pool:
        seed, progress = context.seed, context.progress
        yield Job(
            corpus,
            out,
            pool,
            settings.limit_s,
            settings.rounds,
            seed,
            progress,
            settings.checkpoint,
        )


def _resumable(job: Job, start: Policy, former: Policy) -> Policy:
    """The start that an earlier release took in its place, if that one's search is to go on."""
    run = checkpoint.run_of(job.checkpoint or checkpoint.path_for(job.out))
    is_former = run.get("warmstart") in (former.digest, former_digest(former))
    return former if is_former and run.get("corpus_digest") == job.corpus.digest else start


def train(
    corpus: Corpus, out: Path, settings: Settings, context: Context, start: Policy | None = None
) -> Summary:
    """Write a policy for the corpus to the file `out`."""
    from mlinline.train import counterfactual, imitation, network, ppo, warmstart

    with _job(corpus, out, settings, context) as job:
        if settings.clone:
            start = warmstart.clone(trace.record(corpus, job.workers, job.progress)[0], job.seed)
        plan = corpus.plan
        if start and start.plan == plans.THIN_LINK_AFTER_TRAINED and plan == plans.THIN_BOTH:
            start = start.plan.carried  # That is its network for the compiles.
        if not start and plan == plans.THIN_LINK_AFTER_TRAINED:
            start = plan.carried
        if settings.plugin_features:
            whole = corpus.objective.is_whole_program
            start = _resumable(
                job,
                network.with_plugin_features(choice.starting_from(start)(plan), whole),
                network.with_plugin_features(start or formerly_shipped(plan.lto), whole, False),
            )
        start = start or Policy.shipped(lto=plan.lto)
        if settings.ppo:
            return ppo.train(job, start)
        # Imitation learns a program's calls by heart, which is of no use to other code.
        if corpus.objective.is_whole_program and not (corpus.is_general or panel.is_needed(corpus)):
            return imitation.train(job, start)
        return counterfactual.train(job, start)


def tune(
    corpus: Corpus, out: Path, settings: Settings, context: Context, start: Policy | None
) -> Summary:
    with _job(corpus, out, settings, context) as job:
        shipped, former = choice.starting_from(None)(corpus.plan), formerly_shipped(corpus.plan.lto)
        return tuning.tune(job, start or _resumable(job, shipped, former))
