"""All stages for a project whose hot code must stay fast."""

from collections.abc import Callable
from pathlib import Path

from mlinline.builds import cmake
from mlinline.corpus import extract
from mlinline.flows import run as running
from mlinline.flows.training import Settings
from mlinline.gate.verdict import Verdict
from mlinline.model import Policy
from mlinline.profile.flow import Flow, Request
from mlinline.toolchain import Context

Judge = Callable[[Flow, Policy], Verdict]


def run(
    project: cmake.Project,
    request: Request,
    settings: Settings,
    judge: Judge,
    out: Path,
    context: Context,
) -> running.Outcome:
    steps = Flow(out.resolve() / "builds", context)
    for line in steps.prepare(project, request).lines:
        context.progress.note(line)
    return running.trained(
        lambda root: extract.extract([steps.profiled], root, context, cmake.link_flags),
        lambda policy, _: judge(steps, policy),
        settings,
        out,
        context,
    )
