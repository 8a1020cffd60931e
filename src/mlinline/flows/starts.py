"""Finds the policy that is in use, and the one that training starts from."""

from collections.abc import Sequence
from pathlib import Path

from mlinline.gate import choice
from mlinline.gate.evaluate import CodeBase
from mlinline.model import POLICY_FILE, Policy
from mlinline.model.policy import is_embeddable, planned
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


def published(out: Path) -> Policy | None:
    """What an earlier run left in `out`."""
    return readable(out / POLICY_FILE)


def suits(policy: Policy, lto: str, may_need_advisor: bool) -> bool:
    """Whether training for a build with this value of -flto= can go on from it."""
    is_network = policy.provenance.get("stage") != "heuristic"
    same_link = (policy.plan.lto == "full") == (lto == "full")
    return is_network and same_link and (may_need_advisor or is_embeddable(policy))


def as_rival(start: Policy, trained: Policy) -> Policy | None:
    """The start as it competes with what it became, unless the two are one."""
    if start.plan != trained.plan or not start.plan.carried:
        start = planned(start, trained.plan)
    return start if start.digest != trained.digest else None
