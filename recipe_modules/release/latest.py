"""Whether a release takes `latest` from the one that has it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from PB.mlinline.training import Verdict
from RECIPE_MODULES.mlinline.pins.api import Pin

from . import summary

REF = "latest"
_RELEASE_TAGS = ("git_revision:", "version:")


@dataclasses.dataclass(frozen=True)
class Choice:
    # The instances that keep the ref, platforms first. Empty if it moves.
    keepers: Sequence[Any] = ()
    # A sentence for the summary. Empty if there was nothing to compare.
    reason: str = ""


def choose(m: Any, codebase: Any, release: Sequence[Any], verdict: Verdict | None) -> Choice:
    """Measures the model that is `latest` on this build, against that of `release`.

    Args:
        m: The release module's dependencies.
        codebase: The code base, after its `measure`.
        release: The instances of the new release: its platforms, then its policy.
        verdict: Its verdict, or None if it is an earlier run's and must be measured too.

    Raises:
        InfraFailure: if a package cannot be fetched.
    """
    *platforms, policy = release
    holder, tags = m.cipd_util.describe(policy.package, REF) or (None, [])
    if holder in (None, policy):
        return Choice()
    current = _whole_release(m, holder, tags, [instance.package for instance in platforms])
    if not current:
        return Choice(reason="`latest` moved: the model that had it lacks a platform.")

    old = _measure(m, codebase, "latest", current)
    new = verdict or _measure(m, codebase, "unfinished", release)
    baseline = {size.name: size.baseline_bytes for size in (*old.binaries, *new.binaries)}
    candidates = {"baseline": {"programs": baseline}, "new": _column(new), "in use": _column(old)}
    # With no baseline neither has built, and there is nothing to compare.
    winner = baseline and m.toolkit.judge("compare with latest", candidates).get("winner")
    sizes = f"{old.policy_bytes:,} bytes on this build, against {new.policy_bytes:,}."
    if winner != "new" and new.failures:
        return Choice(current, "`latest` stays: that release's model fails on this build.")
    if winner != "new":
        return Choice(current, f"`latest` stays: its model gives {sizes}")
    if old.failures:
        why = summary.brief(old.failures[0])
        return Choice(reason=f"`latest` moved: the model that had it fails on this build: {why}")
    return Choice(reason=f"`latest` moved: the model that had it gives {sizes}")


def _column(verdict: Verdict) -> dict[str, Any]:
    programs = {size.name: size.policy_bytes for size in verdict.binaries}
    return {"programs": programs, "failures": list(verdict.failures)}


def _whole_release(m: Any, policy: Any, tags: Sequence[str], packages: Sequence[str]) -> list[Any]:
    """Goes by a tag, since a run that was cut off may have moved some of the platforms' refs."""
    for tag in tags:
        if tag.startswith(_RELEASE_TAGS):
            platforms = [m.cipd_util.search(package, tag) for package in packages]
            if all(platforms):
                return [*platforms, policy]
    return []


def _measure(m: Any, codebase: Any, name: str, release: Sequence[Any]) -> Verdict:
    *platforms, policy = release
    root = m.infra.work_dir / name
    folders = {instance.package.rpartition("/")[2]: instance for instance in platforms}
    pins = {
        folder: [Pin(instance.package, instance.id)]
        for folder, instance in (folders | {"policy": policy}).items()
    }
    with m.step.nest(f"measure {name}") as stage:
        m.cipd_util.install("install packages", root, pins)
        try:
            verdict = codebase.measure_another(
                name, root / "policy", {platform: root / platform for platform in folders}
            )
        except m.step.StepFailure as failure:
            if failure.was_cancelled or isinstance(failure, m.step.InfraFailure | m.file.Error):
                raise
            # Such as a model that today's Clang cannot load. It must not block all later ones.
            verdict = Verdict(failures=[failure.reason])
        stage.status = m.step.SUCCESS
    return verdict
