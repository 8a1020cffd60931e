"""The ways in which a release can be used. `latest` must not lose one.

Each way needs a file or folder at the top of a package, such as InlinerSizeModel.h for LLVM's own
slot. So this compares those names, which serves for another recipe's packages too.
"""

from collections.abc import Sequence
from typing import Any

from recipe_engine.config_types import Path

_MARKS = {"compile": "for-no-lto", "thin": "for-thin-lto", "full": "for-full-lto"}


def mark(m: Any, policy_dir: Path, stage: str) -> None:
    """Names the kind of build that a policy was proved on, since that is a way too."""
    if name := _MARKS.get(stage.partition("-")[0]):
        m.file.write_text("name the kind of build", policy_dir / name, "")


def lost(m: Any, release: Sequence[Any], ref: str) -> list[str]:
    """What the instances that now have `ref` hold, and those of `release` do not.

    Raises:
        InfraFailure: if a package cannot be had.
    """
    described = ((new, m.cipd_util.describe(new.package, ref)) for new in release)
    pairs = [(found[0], new) for new, found in described if found and found[0] != new]
    if not pairs:
        return []
    root = m.infra.work_dir / "ways"
    folders = {
        f"{side}/{number}": instance
        for number, pair in enumerate(pairs)
        for side, instance in zip(("old", "new"), pair, strict=True)
    }
    m.cipd_util.fetch("install both", root, folders)
    paths = m.file.glob_paths("list both", root, "*/*/*")
    names: dict[str, set[tuple[str, str]]] = {"old": set(), "new": set()}
    for path in paths:
        side, number, name = path.pieces[-3:]
        names[side].add((number, name))
    return sorted({name for _, name in names["old"] - names["new"]})
