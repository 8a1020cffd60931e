"""ThinLTO inlines in the compiles and again in the link, so each step gets a network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlinline.builds.build import Build
from mlinline.corpus import extract
from mlinline.corpus.extract import Supply
from mlinline.flows import training
from mlinline.flows.training import Plan
from mlinline.model import POLICY_FILE, Policy, Stage
from mlinline.support import files


def applies(build: Build, names: Sequence[str], plan: Plan) -> bool:
    """An embeddable policy has one network, since an LLVM is built with one model."""
    return plan.plugin_features and Stage.THIN_BOTH in build.stages(names)


def train_compiles(
    build: Build, names: Sequence[str], plan: Plan, out: Path
) -> tuple[Supply, Plan]:
    """Spend half of the time on the compiles, in `out`. Return what is left for the link."""
    context, half = build.context, replace(plan, budget_s=plan.limit_s and plan.limit_s / 2)
    context.progress.note("Training for ThinLTO's compiles")
    with files.claimed(root := out / "corpus"):
        corpus, _ = extract.extract([build.supply(names, Stage.THIN_BOTH)], root, context)
    summary = training.train(corpus, out / POLICY_FILE, replace(half, checkpoint=None), context)
    context.progress.note("Training for ThinLTO's link")
    supply = build.supply(names, Stage.THIN_LINK_AFTER_TRAINED, Policy.load(summary.policy))
    return supply, replace(half, clone=False)
