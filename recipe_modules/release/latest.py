"""The release that has the ref `latest`, and whether a new one takes that from it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from PB.mlinline.training import Verdict
from RECIPE_MODULES.mlinline.codebase.base import IN_USE, Model

from . import summary, ways

REF = "latest"
_RELEASE_TAGS = ("git_revision:", "version:")


@dataclasses.dataclass(frozen=True)
class Held:
    """A whole release, on this machine."""

    # Its platforms, then its policy.
    instances: Sequence[Any]
    model: Model


@dataclasses.dataclass(frozen=True)
class Choice:
    # The instances that are to have the ref, platforms first. Empty if it is to stay untouched.
    holders: Sequence[Any]
    # A sentence for the summary. Empty if there was nothing to compare.
    reason: str = ""


def holder(m: Any, prefix: str, platforms: Sequence[str]) -> list[Any] | None:
    """Its instances: None if there is no such ref, and none if that release lacks a platform.

    It goes by a tag, since a run that was cut off may have moved some of the platforms' refs.

    Raises:
        InfraFailure: if CIPD does not answer.
    """
    if not (found := m.cipd_util.describe(prefix, REF)):
        return None
    policy, tags = found
    for tag in tags:
        if tag.startswith(_RELEASE_TAGS):
            instances = [m.cipd_util.search(f"{prefix}/{each}", tag) for each in platforms]
            if all(instances):
                return [*instances, policy]
    return []


def fetched(m: Any, name: str, instances: Sequence[Any]) -> Held:
    """Raises InfraFailure if a package cannot be had."""
    *platforms, policy = instances
    root = m.infra.work_dir / name
    folders = {instance.package.rpartition("/")[2]: instance for instance in platforms}
    m.cipd_util.fetch(f"install {name}", root, folders | {"policy": policy})
    return Held(instances, Model(root / "policy", {each: root / each for each in folders}))


def choose(
    m: Any, codebase: Any, release: Sequence[Any], judged: tuple[Held, Verdict] | None
) -> Choice:
    """Says whether `release` takes the ref.

    Args:
        m: The release module's dependencies.
        codebase: The code base, after its `measure`.
        release: The instances of the new release: its platforms, then its policy.
        judged: The release that had the ref, and the verdict on the two, if the gate has given one.

    Raises:
        InfraFailure: if a package cannot be fetched.
    """
    *platforms, policy = release
    current = holder(m, policy.package, [each.package.rpartition("/")[2] for each in platforms])
    if current and policy in current:
        return Choice(release)
    with m.step.nest("compare files with latest"):
        lost = ways.lost(m, release, REF)
    if lost:
        names = summary.brief(", ".join(lost))
        return Choice(
            current or (),
            f"`latest` stays: its users may need {names}, which this release lacks. "
            "Install this one by its tag, or give it a `cipd_prefix` of its own.",
        )
    if current is None:
        return Choice(release)
    if not current:
        return Choice(release, "`latest` moved: the model that had it lacks a platform.")
    if judged and judged[0].instances == current:
        verdict = judged[1]
    else:
        # The release is an earlier run's, or the ref has moved while this one trained.
        with m.step.nest("compare with latest") as stage:
            models = fetched(m, "unfinished", release).model, fetched(m, "held", current).model
            verdict = codebase.measure_again(*models)
            stage.status = m.step.SUCCESS
    if not verdict.passed:
        return Choice(current, "`latest` stays: that release's model fails on this build.")
    old, new = (
        next(c for c in verdict.candidates if c.name == n) for n in (IN_USE, verdict.winner)
    )
    if old.failures:
        why = summary.brief(old.failures[0])
        return Choice(release, f"`latest` moved: the model that had it fails on this build: {why}")
    if verdict.code_bases:
        sizes = f"gains {old.gain_percent:.2f}%, against {new.gain_percent:.2f}%."
    else:
        before, after = (sum(each.programs.values()) for each in (old, new))
        sizes = f"gives {before:,} bytes on this build, against {after:,}."
    if not verdict.replaces:
        return Choice(current, f"`latest` stays: its model {sizes}")
    return Choice(release, f"`latest` moved: the model that had it {sizes}")
