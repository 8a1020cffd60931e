"""Sets up a search: its workers, its limits, its first policy, and under ThinLTO its two steps."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mlinline.compile import workers
from mlinline.corpus import Corpus, extract, panel
from mlinline.gate import choice
from mlinline.gate.code_base import CodeBase
from mlinline.gate.refining import Allowance, Refiner
from mlinline.model import POLICY_FILE, Objective, Place, Policy, objectives, shipped
from mlinline.model.policy import is_shipped
from mlinline.support import files
from mlinline.toolchain import Context
from mlinline.train import checkpoint as checkpoints
from mlinline.train import trace
from mlinline.train import tune as tuning
from mlinline.train.rounds import Job, as_of_round, round_file
from mlinline.train.settings import Imitation, labelling_for
from mlinline.train.summary import Summary

DEFAULT_BUDGET_S = 240
_SHARE_OF_REFINING = 0.3  # Of the budget, where there is a plan to search.
_VARIANTS_PER_ROUND = 4
_OTHER_LINKS, _OTHER_BUILDS = 5, 1  # Rounds that are linked besides the estimate's best.


@dataclass(frozen=True)
class Settings:
    budget_s: float | None = None  # With no `rounds` either: DEFAULT_BUDGET_S, or one round.
    rounds: int | None = None
    cluster: str | None = None
    bare: bool = False  # Train only the bare network, for a compiler that can have no advisor.
    clone: bool = False  # Start from a clone of the heuristic.
    ppo: bool = False
    checkpoint: Path | None = None
    with_plan: bool = True
    rounds_folder: Path | None = None
    share: float = 1  # Of the budget, for one of several searches.

    @property
    def has_default_budget(self) -> bool:
        return self.budget_s is None and self.rounds is None

    @property
    def limit_s(self) -> float | None:
        whole_s = DEFAULT_BUDGET_S if self.has_default_budget else self.budget_s
        return whole_s and whole_s * self.share


@contextlib.contextmanager
def _job(
    corpus: Corpus, start: Policy, out: Path, settings: Settings, context: Context
) -> Iterator[Job]:
    with workers.start(context, settings.cluster, settings.limit_s) as pool:
        yield Job(
            corpus,
            start,
            out,
            pool,
            settings.limit_s,
            settings.rounds,
            context.seed,
            context.progress,
            settings.checkpoint,
            may_overrun=settings.has_default_budget,
            rounds_folder=settings.rounds_folder,
        )


def train(
    corpus: Corpus, out: Path, settings: Settings, context: Context, start: Policy | None = None
) -> Summary:
    """Write a policy for the corpus to the file `out`. Default start: the shipped policy."""
    from mlinline.train import counterfactual, fitting, imitation, ppo, warmstart

    objective = corpus.objective
    with _job(corpus, start or shipped(), out, settings, context) as job:
        start = job.start
        if settings.clone:
            start = warmstart.clone(trace.record(corpus, job.workers, job.progress)[0], job.seed)
        if settings.bare or settings.ppo:  # PPO is MLGO's method, and has MLGO's features.
            rows = {**start.networks, **dict.fromkeys(objective.trained, start.bare)}
            job = replace(job, start=replace(start, networks=rows))
        else:
            widen = partial(fitting.with_plugin_features, whole_program=objective.is_whole_program)
            job = replace(job, start=start, widen=widen)
        if settings.ppo:
            return ppo.train(job)
        is_clone = start.provenance.get("stage") == "warmstart"
        labelling = labelling_for(len(corpus.code_bases), is_clone)
        # Imitation learns a program's calls by heart. That is of no use to code outside the
        # corpus or its panel, nor in ThinLTO's compiles, which change the calls of its link.
        if corpus.is_general or panel.is_needed(corpus) or has_two_steps(objective):
            return counterfactual.train(job, labelling)
        first = None if objective.is_in_link else labelling
        return imitation.train(job, Imitation(labelling=first))


def train_and_refine(
    corpus: Corpus,
    bases: Sequence[CodeBase],
    out: Path,
    settings: Settings,
    start: Policy | None,
) -> Summary:
    """As `train`, and then improve the policy in real links of the builds that the corpus is of."""
    context, objective, bases = bases[0].build.context, corpus.objective, choice.teaching(bases)
    has_plan = settings.with_plan and objective.plan.applies_in(objective.lto)
    has_plan = has_plan and any(each.build.takes_plan(each.programs) for each in bases)
    refining = replace(settings, share=settings.share * _SHARE_OF_REFINING * has_plan)
    folder = (settings.checkpoint or checkpoints.path_for(out)).with_suffix(".rounds")
    own = replace(settings, share=settings.share - refining.share, rounds_folder=folder)
    summary = train(corpus, out, own, context, start)
    unused_s = max(0, own.limit_s - summary.elapsed_s) if own.limit_s else 0  # It can end early.
    trained = Policy.load(out) if settings.with_plan else Policy.load(out).without_plan()
    points = sorted(summary.curve, key=lambda each: each.estimate.policy_bytes)
    others = {
        as_of_round(trained, objective, folder, each.round): each
        for each in points
        if each.round not in (0, summary.best_round)
        if round_file(folder, each.round).exists()
    }
    with files.scratch() as scratch:
        allowance = Allowance(
            math.inf if settings.rounds is None else settings.rounds * _VARIANTS_PER_ROUND,
            time.monotonic() + (refining.limit_s or math.inf) + unused_s,
        )
        refiner = Refiner(bases, objective, trained, scratch)
        refiner.choose_round([*others][: _OTHER_LINKS if objective.is_in_link else _OTHER_BUILDS])
        if point := others.get(refiner.policy):
            summary = replace(summary, best_round=point.round, estimate=point.estimate)
        if has_plan and allowance.links:
            refiner.choose_options(allowance)
        if has_plan and objective.is_whole_program and len(bases) == 1:
            refiner.choose_for_functions(allowance)
        if not settings.bare:  # Only the advisor can leave a function alone.
            refiner.keep_to_stack_limit()
    refiner.policy.save(out)
    return replace(summary, policy_digest=refiner.policy.digest)


def has_two_steps(objective: Objective) -> bool:
    """ThinLTO inlines in the compiles and again in the link, so each step gets a network."""
    return objective == objectives.THIN_BOTH


def train_two_steps(
    compiles: Corpus,
    bases: Sequence[CodeBase],
    out: Path,
    first_out: Path,
    link_corpus: Path,
    settings: Settings,
    start: Policy | None,
) -> tuple[Summary, Corpus]:
    """Spend half of the budget on ThinLTO's compiles, and the rest on the link that follows them.

    The first step's policy goes into the folder `first_out`, and the whole one to the file `out`.
    Returns the second step's summary and corpus.
    """
    context, half = bases[0].build.context, replace(settings, share=0.5)
    checkpoint = settings.checkpoint
    own = replace(
        half, checkpoint=checkpoint and checkpoint.with_name(f"compiles.{checkpoint.name}")
    )
    context.progress.note("Training for ThinLTO's compiles")
    first = Policy.load(train(compiles, first_out / POLICY_FILE, own, context, start).policy)
    context.progress.note("Training for ThinLTO's link")
    with files.claimed(link_corpus):
        modules = choice.supplies(bases, choice.second_step(bases, first))
        corpus, _ = extract.extract(modules, link_corpus, context)
    start = start_for_link(start, first)
    return train_and_refine(corpus, bases, out, replace(half, clone=False), start), corpus


def start_for_link(start: Policy | None, first: Policy) -> Policy:
    """The first step's policy, unless the start has a network that was trained for the link."""
    if not start or not start.objective_in("thin").follows_compiles:
        return first
    if is_shipped(start.networks[Place.THIN_LINK]):
        return first
    return replace(start, architectures=first.architectures)


def tune(corpus: Corpus, out: Path, settings: Settings, context: Context, start: Policy) -> Summary:
    with _job(corpus, start, out, settings, context) as job:
        return tuning.tune(job)
