"""Chooses the plan to train for, by measuring each in real links."""

from collections.abc import Callable, Sequence
from functools import partial

from mlinline.builds.build import Build
from mlinline.corpus.objective import Objective
from mlinline.model import Plan, Policy, plans
from mlinline.model.policy import planned
from mlinline.support import MlinlineError

Start = Callable[[str], Policy]
"""Gives the untrained policy for a build with this value of -flto=, or ""."""

Planner = Callable[[Build, Sequence[str]], Plan]
"""Gives the plan for these programs of a build, with any network that it carries."""


def default_plan(build: Build, names: Sequence[str]) -> Plan:
    return planned(Policy.shipped(), build.plans(names)[0]).plan


def best_for(start: Start) -> Planner:
    """Takes the plan in which the start gives the least bytes."""
    return partial(_best_plan, start)


def _best_plan(start_for: Start, build: Build, names: Sequence[str]) -> Plan:
    allowed, context = build.plans(names), build.context
    if not allowed[1:]:
        return default_plan(build, names)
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


def shipped(build: Build, names: Sequence[str], plugin_features: bool = True) -> Policy:
    """The shipped policy that suits the build, in a plan that the build allows."""
    allowed = build.plans(names)
    policy = build.host.route.shipped(allowed[0].lto, plugin_features)
    return policy if policy.plan in allowed else planned(policy, allowed[0])
