"""Decides which policies a verdict compares. Every command that judges a policy asks here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mlinline.builds.build import Build
from mlinline.gate.candidate import IN_USE, NEW, SHIPPED, START
from mlinline.model import Place, Policy, shipped
from mlinline.model.plan import LINKS

ALSO_IN_USE = ("also in use", "published")  # If the builds and --out have others than --warmstart.


@dataclass(frozen=True)
class Entrant:
    policy: Policy
    competes: bool = True  # If not, it is measured only for the others to be compared with.


def fitted(policy: Policy, builds: Iterable[Build]) -> Policy:
    """Where the links can load no plugin, a general policy decides as it does without LTO."""
    routes = [each.host.route for each in builds]
    is_out_of_reach = any(route.has_advisor and not route.reaches_links for route in routes)
    if is_out_of_reach and len(policy.ltos) == len(LINKS):
        return policy.without(Place.THIN_COMPILE, *LINKS.values())
    return policy


def assemble(
    builds: Sequence[Build],
    new: Policy | None = None,
    start: Policy | None = None,
    in_use: Sequence[Policy] = (),
    in_use_competes: bool = True,
) -> dict[str, Entrant]:
    """The entrants by name, in order: of two that give equal sizes, the earlier wins.

    The shipped policy is always one. It competes unless `new` is to be judged by itself, without
    a `start` from which it was trained. So training never ends worse than not training.
    """
    distinct = {each.digest: each for each in in_use}.values()
    found = {
        name: Entrant(policy, in_use_competes)
        for name, policy in zip((IN_USE, *ALSO_IN_USE), distinct, strict=False)
    }
    if new:
        found[NEW] = Entrant(new)
    subject = new or in_use[0]
    # Whoever has left the extra passes out of a policy does not want them from its rivals.
    avoids_plan = bool(subject.ltos) and not any(map(subject.plan.applies_in, subject.ltos))
    for name, policy in ((SHIPPED, shipped()), (START, start)):
        if policy:
            rival = fitted(policy.without_plan() if avoids_plan else policy, builds)
            if rival.digest not in {each.policy.digest for each in found.values() if each.competes}:
                found[name] = Entrant(rival, competes=bool(start) or not new)
    return found
