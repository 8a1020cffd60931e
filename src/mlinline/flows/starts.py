"""Finds the policy that is in use, and the one that training starts from."""

from collections.abc import Sequence
from pathlib import Path

from mlinline.gate import choice
from mlinline.gate.code_base import CodeBase
from mlinline.model import Objective, Place, Policy, objectives, shipped
from mlinline.support import MlinlineError
from mlinline.train.trace import Trace


def of_builds(bases: Sequence[CodeBase]) -> Policy | None:
    """The policy that the builds were recorded with, if they agree on one."""
    found = {p.digest: p for base in choice.teaching(bases) if (p := base.build.policy_in_use)}
    if len(found) > 1:
        bases[0].build.context.progress.note(
            "The builds use several policies, so none is the start"
        )
    return found.popitem()[1] if len(found) == 1 else None


def readable(file: Path) -> Policy | None:
    """A damaged policy must not keep a new one from being trained."""
    try:
        return Policy.load(file)
    except MlinlineError:
        return None


def suits(policy: Policy, objective: Objective, has_advisor: bool = True) -> bool:
    """Whether training for this objective can go on from it."""
    can_be_followed = has_advisor or Place.SLOT in policy.networks
    return policy.has_model and can_be_followed and bool(objective.start_in(policy.networks))


def write_first(
    trace: Path, out: Path, clone: bool, lto: str | None, in_use: Path | None, seed: int
) -> tuple[str, float | None]:
    """Write the policy that training starts from.

    Returns where it is from, and the share of the trace's decisions that its bare network repeats.
    """
    recorded, used = Trace.load(trace), readable(in_use) if in_use else None
    if clone:
        from mlinline.train import warmstart  # Late: it loads JAX.

        policy, origin = warmstart.clone(recorded, seed), "clone"
    elif used and suits(used, objectives.FULL_LINK if lto == "full" else objectives.COMPILE):
        policy, origin = used, "in use"
    else:
        policy, origin = shipped(), "shipped"
    policy.save(out)
    if Place.SLOT not in policy.networks:
        return origin, None
    return origin, float((policy.decide(recorded.features) == recorded.actions).mean())
