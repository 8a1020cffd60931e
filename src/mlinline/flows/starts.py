"""Finds the policy that is in use, and the one that training starts from."""

from collections.abc import Sequence
from pathlib import Path

from mlinline.gate import choice
from mlinline.gate.code_base import CodeBase
from mlinline.model import Objective, Place, Policy
from mlinline.support import MlinlineError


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
