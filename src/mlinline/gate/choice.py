"""Chooses the plan to train for, by measuring each in real links."""

from collections.abc import Callable, Sequence

from mlinline.builds.build import Build
from mlinline.corpus.extract import Supply
from mlinline.corpus.objective import Objective
from mlinline.model import Plan, Policy, plans
from mlinline.model.policy import planned
from mlinline.support import MlinlineError

Start = Callable[[str], Policy]
"""Gives the untrained policy for a build with this value of -flto=, or ""."""


def best_plan(build: Build, names: Sequence[str], start_for: Start | None) -> Plan:
    """The one in which the start gives the least bytes. Without a start, the build's default."""
    allowed, context = build.plans(names), build.context
    if not start_for or not allowed[1:]:
        return planned(Policy.shipped(), allowed[0]).plan
    start = start_for(allowed[0].lto)
    if start.plan in allowed and start.sites:
        return start.plan  # Its call sites exist only there.
    if start.plan == plans.THIN_LINK_AFTER_TRAINED and plans.THIN_BOTH in allowed:
        return start.plan  # Any other would drop what it has learned for the compiles.
    sizes = {}
    for policy in (planned(start, plan) for plan in allowed):
        try:
            size = sizes[policy.plan] = build.size(names, build.host.route.following(policy))
        except MlinlineError:
            context.progress.note(f"The program does not build as {policy.plan.name}")
        else:
            context.progress.note(f"Untrained, {policy.plan.name} gives {size:,} bytes")
    if not sizes:  # Training may still find a policy that builds. If not, the gate says so.
        return planned(start, allowed[0]).plan
    # Under ThinLTO the compiles take most decisions, so training gains more there.
    return min(sizes, key=lambda plan: (sizes[plan], Objective.of(plan).is_in_link))


def best_supply(build: Build, names: Sequence[str], start_for: Start | None) -> Supply:
    """The modules for the best plan."""
    return build.supply(names, best_plan(build, names, start_for))


def shipped(build: Build, names: Sequence[str], plugin_features: bool = True) -> Policy:
    """The shipped policy that suits the build, in a plan that the build allows."""
    allowed = build.plans(names)
    policy = build.host.route.shipped(allowed[0].lto, plugin_features)
    return policy if policy.plan in allowed else planned(policy, allowed[0])
