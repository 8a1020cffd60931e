"""ThinLTO inlines in the compiles and again in the link, so each step gets a network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlinline.builds.build import Build
from mlinline.corpus import extract
from mlinline.corpus.extract import Supply
from mlinline.flows import training
from mlinline.flows.training import Settings
from mlinline.gate.choice import Planner
from mlinline.model import POLICY_FILE, Plan, Policy, plans
from mlinline.support import MlinlineError, files


def applies(build: Build, names: Sequence[str], settings: Settings) -> bool:
    """An embeddable policy has one trained network, since LLVM's own slot holds one model."""
    return settings.plugin_features and plans.THIN_BOTH in build.plans(names)


def first(otherwise: Planner) -> Planner:
    """Takes the plan of the first step where there are two."""
    return lambda build, names: (
        plans.THIN_BOTH if plans.THIN_BOTH in build.plans(names) else otherwise(build, names)
    )


def second(compiles: Policy) -> Planner:
    """Takes the plan of the link, after compiles in which this policy decides."""

    def plan(build: Build, names: Sequence[str]) -> Plan:
        if plans.THIN_BOTH not in build.plans(names):
            raise MlinlineError(
                "only a build with ThinLTO and lld has a second step to train. Leave out --after."
            )
        return plans.THIN_LINK_AFTER_TRAINED.carrying(compiles)

    return plan


def train_compiles(
    build: Build, names: Sequence[str], settings: Settings, out: Path
) -> tuple[Supply, Settings]:
    """Spend half of the time on the compiles, in `out`. Return what is left for the link."""
    context = build.context
    half = replace(settings, budget_s=settings.limit_s and settings.limit_s / 2)
    context.progress.note("Training for ThinLTO's compiles")
    with files.claimed(root := out / "corpus"):
        corpus, _ = extract.extract([build.supply(names, plans.THIN_BOTH)], root, context)
    summary = training.train(corpus, out / POLICY_FILE, replace(half, checkpoint=None), context)
    context.progress.note("Training for ThinLTO's link")
    plan = second(Policy.load(summary.policy))(build, names)
    return build.supply(names, plan), replace(half, clone=False)
