"""Supplements a profile file, and keeps the list of what was added."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlinline.builds.build import Build
from mlinline.model import Policy
from mlinline.profile import data, editing, inspection, matching
from mlinline.support import Format, files, limits, plain
from mlinline.toolchain import Context, loading, symbols

_FORMAT = Format("supplement list", "Supplement the profile again.", "mlinline_supplement_format")


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str


@dataclass(frozen=True)
class Supplement:
    cold_threshold: int
    added: list[str]
    left_out: list[LeftOut]

    @property
    def lines(self) -> list[str]:
        added = [f"Added {name}" for name in self.added]
        return added + [f"Left out {row.name}: {row.reason}" for row in self.left_out]


def list_file(profile: Path) -> Path:
    return profile.with_name(f"{profile.name}.supplement.json")


def listed(profile: Path) -> list[str]:
    """The functions that have been supplemented in a profile."""
    if not (file := list_file(profile)).exists():
        return []
    with _FORMAT.reading(file):
        _FORMAT.check(stored := limits.read_json(file), file)
        return list(map(str, stored["added"]))


def run(
    production: Path,
    workload: Path,
    build: Path | Build,
    prefixes: Sequence[str],
    module_prefixes: Sequence[str],
    percent: float,
    out: Path,
    context: Context,
) -> Supplement:
    """Write `out` and its list. `build` is the workload's own program, as configured for speed."""
    toolchain = context.toolchain
    base, extra = data.load(production, toolchain), data.load(workload, toolchain)
    own = {record.name: matching.split(record.name)[1] for record in extra.records}
    readable = symbols.demangled(toolchain, own.values())

    def wanted(name: str) -> bool:
        return any(
            each.startswith(tuple(prefixes)) for each in (name, own[name], readable[own[name]])
        )

    is_small = inspection.smallness(build, data.flags(workload, percent, toolchain), context)
    threshold = data.cold_threshold(base, percent)
    edit = editing.supplement(base, extra, wanted, is_small, max(1, 2 * threshold), module_prefixes)
    added = sorted({*listed(production), *edit.taken})
    result = Supplement(threshold, added, [LeftOut(*row) for row in edit.left_out])
    files.write_json(list_file(out), _FORMAT.stamp | plain(result))
    data.save(edit.profile, out, toolchain)
    return result


def verify(
    profile: Path, build: Path | Build, policy: Policy, percent: float, context: Context
) -> list[str]:
    """A failure for each supplemented function that the build still optimises for size."""
    flags = data.flags(profile, percent, context.toolchain)
    plugin = loading.of(context.toolchain, policy, context.progress).for_frontend
    is_small = inspection.smallness(build, flags, context, [plugin])
    return inspection.still_small(listed(profile), is_small)
