"""Chooses the objective to train for."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mlinline.corpus.extract import Supply
from mlinline.gate.code_base import CodeBase, each_of
from mlinline.model import Objective, Policy, objectives, shipped
from mlinline.model.policy import thin_link_after
from mlinline.support import MlinlineError


def teaching(bases: Sequence[CodeBase]) -> list[CodeBase]:
    """Those that are held out give no labels, and choose nothing."""
    return [each for each in bases if not each.held_out] or list(bases)


def allowed(bases: Sequence[CodeBase]) -> list[Objective]:
    """The objectives that suit them all, the default first. Raises MlinlineError if none does."""
    first, *others = teaching(bases)
    found = first.objectives
    for other in others:
        if not (found := [each for each in found if each in other.objectives]):
            raise MlinlineError(
                f"a training has one plan, and {first.name} is built for "
                f"{first.objectives[0].name} but {other.name} for {other.objectives[0].name}. "
                "Build all with the same -flto and lld."
            )
    return [each.after(shipped().networks) for each in found]


def named(bases: Sequence[CodeBase], name: str) -> Objective:
    """Its extra passes need not suit every build: the advisor sees to that."""
    fitting, wanted = allowed(bases), objectives.named(name)
    if wanted not in fitting and not (wanted.is_whole_program and fitting[0].is_whole_program):
        raise MlinlineError(
            f"the plan {name} does not suit what is built. "
            f"Give {' or '.join(each.name for each in fitting)}."
        )
    return wanted.after(shipped().networks)


def second_step(bases: Sequence[CodeBase], compiles: Policy) -> Objective:
    """ThinLTO's link, after compiles in which this policy decides."""
    if objectives.THIN_BOTH not in allowed(bases):
        raise MlinlineError(
            "only a build with ThinLTO and lld has a second step to train. Leave out --after."
        )
    own = objectives.THIN_BOTH.networks(compiles.network_for(objectives.THIN_BOTH))
    return thin_link_after({**own, **compiles.networks})


def best(bases: Sequence[CodeBase], start: Policy) -> Objective:
    """Under ThinLTO the first of two steps, and under full LTO the smallest in real links."""
    choices, progress = allowed(bases), bases[0].build.context.progress
    if objectives.THIN_BOTH in choices:
        return objectives.THIN_BOTH
    if len(choices) == 1:
        return choices[0]
    network = start.network_for(choices[0])
    if network.sites and start.objective_in() in choices:
        return start.objective_in()  # Its call sites exist only there.
    sizes = {}
    for objective in choices:
        how = "with" if objective.plan.passes else "without"
        try:
            found = each_of(teaching(bases), partial(_size, Policy.of(network, objective))).values()
        except MlinlineError:
            progress.note(f"The program does not build {how} the extra passes")
        else:
            sizes[objective] = statistics.geometric_mean(found)
            progress.note(f"Before training, {how} the extra passes: {sum(found):,} bytes")
    # Training may still find a policy that builds. If not, the gate says so.
    return min(sizes, key=sizes.__getitem__, default=choices[0])


def _size(policy: Policy, base: CodeBase) -> int:
    return base.build.size(base.programs, base.build.host.route.following(policy))


def supplies(bases: Sequence[CodeBase], objective: Objective) -> list[Supply]:
    """The modules to train on."""
    many = len(bases) > 1
    found = each_of(teaching(bases), lambda base: base.build.supply(base.programs, objective, many))
    return [replace(supply, code_base=name) for name, supply in found.items()]
