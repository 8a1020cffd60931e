"""Chooses the stage to train for, by measuring each in real links."""

from collections.abc import Callable, Sequence

from mlinline.builds.build import Build
from mlinline.corpus.extract import Supply
from mlinline.model import Policy, Stage
from mlinline.model.policy import compiles_before, for_stage
from mlinline.support import MlinlineError

Start = Callable[[str], Policy]
"""Gives the untrained policy for a build with this value of -flto=, or ""."""


def best_stage(build: Build, names: Sequence[str], start_for: Start | None) -> Stage:
    """The one at which the start gives the least bytes. Without it, the linker's own pipeline."""
    stages, context = build.stages(names), build.context
    if not start_for or not stages[1:]:
        return stages[0]
    start = start_for(stages[0].lto)
    if start.stage in stages and start.sites:
        return start.stage  # Its call sites exist only there.
    if start.stage.follows_trained and Stage.THIN_BOTH in stages:
        return start.stage  # Any other would drop what it has learned for the compiles.
    sizes = {}
    for stage in stages:
        try:
            sizes[stage] = build.size(names, build.host.following(for_stage(start, stage)))
        except MlinlineError:
            if stage is stages[0]:
                raise
            context.progress.note(f"The program does not build as {stage.title}")
        else:
            context.progress.note(f"Untrained, {stage.title} gives {sizes[stage]:,} bytes")
    # Under ThinLTO the compiles take most decisions, so training gains more there.
    return min(sizes, key=lambda stage: (sizes[stage], not stage.is_in_compiles))


def best_supply(build: Build, names: Sequence[str], start_for: Start | None) -> Supply:
    """The modules at the best stage."""
    stage = best_stage(build, names, start_for)
    if start_for and stage.follows_trained:
        return build.supply(names, stage, compiles_before(start_for(stage.lto)))
    return build.supply(names, stage)


def shipped(build: Build, names: Sequence[str], plugin_features: bool = True) -> Policy:
    """The shipped policy that suits the build, in a pipeline that the build allows."""
    stages = build.stages(names)
    policy = build.host.shipped(stages[0].lto, plugin_features)
    return policy if policy.stage in stages else for_stage(policy, stages[0])
