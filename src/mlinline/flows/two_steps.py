"""ThinLTO inlines in the compiles and again in the link, so each step gets a network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlinline.corpus import extract
from mlinline.flows import training
from mlinline.flows.training import Settings
from mlinline.gate import choice
from mlinline.gate.choice import Planner
from mlinline.gate.evaluate import CodeBase
from mlinline.model import POLICY_FILE, Plan, Policy, plans
from mlinline.support import MlinlineError, files


def applies(bases: Sequence[CodeBase], settings: Settings) -> bool:
    """An embeddable policy has one trained network, since LLVM's own slot holds one model."""
    return settings.plugin_features and plans.THIN_BOTH in choice.allowed(bases)


def first(otherwise: Planner) -> Planner:
    """Takes the plan of the first step where there are two."""
    both = plans.THIN_BOTH
    return lambda bases: both if both in choice.allowed(bases) else otherwise(bases)


def second(compiles: Policy) -> Planner:
    """Takes the plan of the link, after compiles in which this policy decides."""

    def plan(bases: Sequence[CodeBase]) -> Plan:
        if plans.THIN_BOTH not in choice.allowed(bases):
            raise MlinlineError(
                "only a build with ThinLTO and lld has a second step to train. Leave out --after."
            )
        return plans.THIN_LINK_AFTER_TRAINED.carrying(compiles)

    return plan


def train_compiles(
    bases: Sequence[CodeBase], settings: Settings, out: Path, start: Policy | None = None
) -> tuple[Plan, Settings]:
    """Spend half of the time on the compiles, in `out`. Return what is left for the link."""
    context = bases[0].build.context
    half = replace(settings, budget_s=settings.limit_s and settings.limit_s / 2)
    context.progress.note("Training for ThinLTO's compiles")
    with files.claimed(root := out / "corpus"):
        corpus, _ = extract.extract(choice.supplies(bases, plans.THIN_BOTH), root, context)
    summary = training.train(
        corpus, out / POLICY_FILE, replace(half, checkpoint=None), context, start
    )
    context.progress.note("Training for ThinLTO's link")
    return second(Policy.load(summary.policy))(bases), replace(half, clone=False)
