"""Chooses the stage to train for, by measuring each in real links."""

from collections.abc import Sequence

from mlinline.builds.build import Build
from mlinline.compile import following
from mlinline.model import Policy, Stage
from mlinline.model.policy import for_stage
from mlinline.support import MlinlineError


def best_stage(build: Build, names: Sequence[str], start: Policy | None) -> Stage:
    """The one at which `start` gives the least bytes. Without it, the linker's own pipeline."""
    stages, context = build.stages(names), build.context
    if not start or not stages[1:]:
        return stages[0]
    if start.stage in stages and start.sites:
        return start.stage  # Its call sites exist only there.
    sizes = {}
    for stage in stages:
        try:
            sizes[stage] = build.size(names, following(context.toolchain, for_stage(start, stage)))
        except MlinlineError:
            if stage is stages[0]:
                raise
            context.progress.note(f"The program does not build as {stage.title}")
        else:
            context.progress.note(f"Untrained, {stage.title} gives {sizes[stage]:,} bytes")
    return min(sizes, key=sizes.__getitem__)
