"""Supplements a profile file, and keeps the list of what was added."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlinline import files, limits, symbols
from mlinline.errors import MlinlineError
from mlinline.profile import data, editing, inspection, matching
from mlinline.progress import Progress
from mlinline.toolchain.llvm import Toolchain

_VERSION_KEY, _FORMAT_VERSION = "mlinline_supplement_format", 1


def list_file(profile: Path) -> Path:
    return profile.with_name(f"{profile.name}.supplement.json")


def listed(profile: Path) -> list[str]:
    """The functions that have been supplemented in a profile."""
    if not (file := list_file(profile)).exists():
        return []
    try:
        stored = limits.read_json(file)
        if stored[_VERSION_KEY] != _FORMAT_VERSION:
            raise MlinlineError(f"{file} has format {stored[_VERSION_KEY]}. Upgrade mlinline.")
        return list(map(str, stored["added"]))
    except (ValueError, TypeError, LookupError) as error:
        raise MlinlineError(
            f"{file} is damaged: {error!r}. Supplement the profile again."
        ) from error


def run(
    production: Path,
    workload: Path,
    build: Path,
    prefixes: Sequence[str],
    module_prefixes: Sequence[str],
    percent: float,
    out: Path,
    toolchain: Toolchain,
    jobs: int,
    progress: Progress,
) -> dict[str, Any]:
    """Write `out` and its list. `build` is the workload's own program, as configured for speed."""
    base, extra = data.load(production, toolchain), data.load(workload, toolchain)
    own = {record.name: matching.split(record.name)[1] for record in extra.records}
    readable = symbols.demangled(toolchain, own.values())

    def wanted(name: str) -> bool:
        return any(
            each.startswith(tuple(prefixes)) for each in (name, own[name], readable[own[name]])
        )

    is_small = inspection.smallness(
        build, data.flags(workload, percent, toolchain), toolchain, jobs, progress
    )
    threshold = data.cold_threshold(base, percent)
    edit = editing.supplement(base, extra, wanted, is_small, max(1, 2 * threshold), module_prefixes)
    result = {
        "cold_threshold": threshold,
        "added": sorted({*listed(production), *edit.taken}),
        "left_out": [{"name": name, "reason": why} for name, why in edit.left_out],
    }
    files.write_json(list_file(out), {_VERSION_KEY: _FORMAT_VERSION, **result})
    data.save(edit.profile, out, toolchain)
    return result
