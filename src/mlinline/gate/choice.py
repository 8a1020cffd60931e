"""Chooses the plan to train for, by measuring each in real links."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mlinline.corpus.extract import Supply
from mlinline.corpus.objective import Objective
from mlinline.gate.evaluate import CodeBase, each_of
from mlinline.model import Plan, Policy, plans
from mlinline.model.policy import planned
from mlinline.support import MlinlineError

Start = Callable[[Plan], Policy]
"""Gives the untrained policy that would be put into this plan."""

Planner = Callable[[Sequence[CodeBase]], Plan]
"""Gives the plan for some code bases, with any network that it carries."""


def teaching(bases: Sequence[CodeBase]) -> list[CodeBase]:
    """Those that are held out give no labels, and choose nothing."""
    return [each for each in bases if not each.held_out] or list(bases)


def allowed(bases: Sequence[CodeBase]) -> list[Plan]:
    """The plans that suit them all, the default first. Raises MlinlineError if there is none."""
    first, *others = teaching(bases)
    found = first.plans
    for other in others:
        if not (found := [plan for plan in found if plan in other.plans]):
            raise MlinlineError(
                f"a policy has one plan, and {first.name} is built for {first.plans[0].name} but "
                f"{other.name} for {other.plans[0].name}. Build all with the same -flto and lld."
            )
    return found


def default_plan(bases: Sequence[CodeBase]) -> Plan:
    return planned(Policy.shipped(), allowed(bases)[0]).plan


def named(name: str) -> Planner:
    """Takes this plan. Its extra passes need not suit every build: the advisor sees to that."""

    def plan(bases: Sequence[CodeBase]) -> Plan:
        fitting = allowed(bases)
        if (wanted := plans.named(name)).in_own_pipeline() not in fitting:
            raise MlinlineError(
                f"the plan {name} does not suit what is built. "
                f"Give {' or '.join(each.name for each in fitting)}."
            )
        return planned(Policy.shipped(), wanted).plan

    return plan


def starting_from(given: Policy | None, plugin_features: bool = True) -> Start:
    return lambda plan: given or Policy.shipped(plugin_features=plugin_features, lto=plan.own_link)


def best_for(start: Start) -> Planner:
    """Takes the plan in which the start gives the least bytes."""
    return partial(_best_plan, start)


def _size(policy: Policy, base: CodeBase) -> int:
    return base.build.size(base.programs, base.build.host.route.following(policy))


def _best_plan(start_for: Start, bases: Sequence[CodeBase]) -> Plan:
    choices, progress = allowed(bases), bases[0].build.context.progress
    if not choices[1:]:
        return default_plan(bases)
    start = start_for(choices[0])
    if start.plan in choices and start.sites:
        return start.plan  # Its call sites exist only there.
    if start.plan == plans.THIN_LINK_AFTER_TRAINED and plans.THIN_BOTH in choices:
        return start.plan  # Any other would drop what it has learned for the compiles.
    sizes = {}
    for policy in (planned(start_for(plan), plan) for plan in choices):
        try:
            found = each_of(teaching(bases), partial(_size, policy)).values()
        except MlinlineError:
            progress.note(f"The program does not build as {policy.plan.name}")
        else:
            sizes[policy.plan] = statistics.geometric_mean(found)
            progress.note(f"Untrained, {policy.plan.name} gives {sum(found):,} bytes")
    if not sizes:  # Training may still find a policy that builds. If not, the gate says so.
        return planned(start, choices[0]).plan
    # Under ThinLTO the compiles take most decisions, so training gains more there.
    return min(sizes, key=lambda plan: (sizes[plan], Objective.of(plan).is_in_link))


def supplies(bases: Sequence[CodeBase], plan: Plan) -> list[Supply]:
    """The modules to train on."""
    many = bool(bases[1:])
    found = each_of(teaching(bases), lambda base: base.build.supply(base.programs, plan, many))
    return [replace(supply, code_base=name) for name, supply in found.items()]


def shipped(bases: Sequence[CodeBase]) -> Policy:
    """The shipped policy that suits the builds, in a plan that they allow."""
    choices = allowed(bases)
    policy = bases[0].build.host.route.shipped(choices[0].lto)
    return policy if policy.plan in choices else planned(policy, choices[0])
