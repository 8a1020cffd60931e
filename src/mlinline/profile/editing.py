"""Makes a new profile from two: a supplement to production's, or its projection."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import count, zip_longest

from mlinline.profile import matching
from mlinline.profile.data import MARK
from mlinline.profile.matching import Matcher
from mlinline.profile.text import MAX_COUNT, Profile, Record, Site
from mlinline.support import MlinlineError

_LAYOUTS = {":entry_first", ":single_byte_coverage", ":instrument_loop_entries"}


@dataclass(frozen=True)
class Edit:
    profile: Profile
    taken: list[str]  # By their names in `profile`.
    left_out: list[tuple[str, str]]  # Each name, and why.


def _require_alike(first: Profile, second: Profile) -> None:
    if (MARK in first.records) != (MARK in second.records):
        raise MlinlineError(
            "only one of the profiles is from `mlinline profile build`, which instruments without "
            "Clang's early inliner. Make both with it, or both with plain -fprofile-generate."
        )
    if differing := _LAYOUTS & (set(first.flags) ^ set(second.flags)):
        raise MlinlineError(
            f"only one of the profiles is {min(differing)}, so their counters mean different "
            "things. Instrument both programs with the same flags."
        )


def _no_match(left_out: list[tuple[str, str]]) -> MlinlineError:
    some = "".join(f"\n  {name}: {why}" for name, why in left_out[:20])
    return MlinlineError(
        f"no function matches. Make both profiles from the same sources, with the same flags.{some}"
    )


def supplement(
    production: Profile,
    workload: Profile,
    wanted: Callable[[str], bool],
    is_small: Mapping[str, bool],
    peak: int,
    prefixes: Collection[str] = (),
) -> Edit:
    """Add the `wanted` functions, scaled to `peak`. `is_small` is of the workload's build."""
    _require_alike(production, workload)
    matcher = Matcher(production, list(prefixes))
    sums: dict[Record, Record] = {}
    left_out = []
    for record in workload.records:
        if record == MARK or not wanted(record.name):
            continue
        found = matcher.find(record)
        if not any(record.counts):
            found = "the workload never ran it"
        elif record.name not in is_small:
            found = "the workload's build does not have it, or inlined it everywhere"
        elif is_small[record.name]:
            found = "the workload's build optimised it for size"
        elif found in sums:
            found = "another function has the same match"
        if isinstance(found, str):
            left_out.append((record.name, found))
        else:
            sums[found] = _added(found, matching.renamed(record, found.name, matcher.name), peak)
    if not sums:
        raise _no_match(
            left_out or [("the prefixes", "no function of the workload starts with one")]
        )
    records = tuple(sums.get(record, record) for record in production.records)
    return Edit(replace(production, records=records), sorted({r.name for r in sums}), left_out)


def _added(own: Record, extra: Record, peak: int) -> Record:
    top = max(extra.counts)

    def plus(old: int, new: int) -> int:
        return min(MAX_COUNT - 2, old + max(new * peak // top, min(new, 1))) if new else old

    def joined(old: Site, new: Site) -> Site:
        seen: Counter[str] = Counter()
        for value, times in old:
            seen[value] += times
        for value, times in new:
            seen[value] = plus(seen[value], times)
        return tuple(seen.most_common(255))  # An indexed profile holds no more.

    ours, theirs = dict(own.values), dict(extra.values)
    values = []
    for kind in ours | theirs:
        pairs = zip_longest(ours.get(kind, ()), theirs.get(kind, ()), fillvalue=())
        values.append((kind, tuple(joined(*pair) for pair in pairs)))
    return replace(own, counts=tuple(map(plus, own.counts, extra.counts)), values=tuple(values))


def project(production: Profile, benchmark: Profile, prefixes: Collection[str] = ()) -> Edit:
    """Production's records under the benchmark's names. The rest stay, under placeholders."""
    _require_alike(production, benchmark)
    matcher = Matcher(benchmark, list(prefixes))
    used = {record.name for record in (*production.records, *benchmark.records)}
    placeholders = (name for n in count() if (name := f"__mlinline_unmatched_{n}") not in used)
    matched: set[Record] = set()
    references: dict[str, str] = {}
    names, left_out = [], []
    for record in production.records:
        found = matcher.find(record)
        if found in matched:
            found = "another function has the same match"
        if isinstance(found, str):
            left_out.append((record.name, found))
            names.append(next(placeholders))
            references.setdefault(record.name, names[-1])
        else:
            matched.add(found)
            names.append(found.name)
            references[record.name] = found.name
    if not (matched := matched - {MARK}):
        raise _no_match(left_out)

    def rename(name: str) -> str:
        return references.get(name, name)

    records = tuple(
        matching.renamed(record, name, rename)
        for record, name in zip(production.records, names, strict=True)
    )
    traces = tuple((weight, tuple(map(rename, trace))) for weight, trace in production.traces)
    projected = replace(production, records=records, traces=traces)
    return Edit(projected, sorted({each.name for each in matched}), left_out)
