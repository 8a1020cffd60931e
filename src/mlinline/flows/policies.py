"""Opens the policy that a command was given."""

from pathlib import Path

from mlinline.model import Policy, shipped
from mlinline.support import MlinlineError, Progress


def load(path: Path | None) -> Policy:
    """The policy at `path`, or else the shipped one."""
    return Policy.load(path) if path else shipped()


def for_build(path: Path | None, lto: str | None, with_plan: bool, progress: Progress) -> Policy:
    """Raises MlinlineError if `lto` is given, and the policy has no network for such a link."""
    policy = load(path)
    if lto and lto not in policy.ltos:
        made_for = f"-flto={policy.ltos[0]}" if policy.ltos else "a build without LTO"
        raise MlinlineError(
            f"{path} was made for {made_for}, not for -flto={lto}. "
            "Train one on the build that has that flag, or leave out --policy."
        )
    for note in policy.notes:
        progress.note(f"Note: {note}")
    return policy if with_plan else policy.without_plan()
