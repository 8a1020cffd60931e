"""Says what a program has lost that others rely on. Such bytes are no saving."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from mlinline.gate import placed_code
from mlinline.replay.outline import Member, Outline, Place
from mlinline.toolchain.calls import Node

Outlines = Mapping[str, Outline]


def between(before: Outlines, after: Outlines, by_inlining: bool = False) -> list[str]:
    """With `by_inlining`, the two differ in a policy alone.

    That drops no weak symbol but a spare copy, and changes the size of tables that follow the code.
    """
    return [
        f"{name} {loss}"
        for name in before
        for loss in _losses(before[name], after[name], by_inlining)
    ]


def in_inline_exports(before: Outlines, after: Outlines) -> list[str]:
    """For flags that hide. An optimiser drops only spare copies; they take needed ones too."""
    return [
        f"{name} {loss}"
        for name in before
        for loss in _in_offers(before[name], after[name], spare=())
    ]


def _some(names: Collection[str]) -> str:
    first, rest = sorted(names)[:3], len(names) - 3
    return ", ".join(f"{name:.80}" for name in first) + (f" and {rest:,} more" if rest > 0 else "")


def _in_offers(old: Outline, new: Outline, spare: Collection[str]) -> Iterator[str]:
    for how, names in old.offers.names.items():
        if lost := names.difference(new.offers.names.get(how, ()), spare):
            yield f"no longer {how} {_some(lost)}"


def _losses(old: Outline, new: Outline, by_inlining: bool) -> Iterator[str]:
    # Every user of a C++ header can make its inline functions for itself.
    spare = [name for name in old.offers.weak if by_inlining or name.startswith("_Z")]
    yield from _in_offers(old, new, spare)
    for label, place in old.places.items():
        members = [each for each in place.members if not _may_go(each, place, old, by_inlining)]
        if loss := _in_place(place, members, new.places.get(label), by_inlining):
            yield f"{loss} {label}"
    incidental = {name for place in old.places.values() for name in place.incidental}
    yield from placed_code.faults(old.calls, new.calls, incidental)
    strays = new.strays - old.strays
    if by_inlining:  # If functions' own sections have no rule as it is, one more does no harm.
        kinds = {name.rpartition(".")[0] for name in old.strays} - {""}
        strays = frozenset(name for name in strays if name.rpartition(".")[0] not in kinds)
    if strays:
        yield f"has sections that its script does not place: {_some(strays)}"
    if old.start and old.start.isdisjoint(new.start):
        yield f"no longer begins with {_some(old.start)}"
    if old.entry and old.entry.isdisjoint(new.entry | new.start):
        yield f"no longer has {_some(old.entry)} at its entry point"
    if old.has_code and not new.has_code:
        yield "has no code left, since the linker finds no entry point that leads to it"


def _may_go(member: Member, place: Place, outline: Outline, by_inlining: bool) -> bool:
    if member.data_bytes:
        return by_inlining and member.name in place.incidental
    function = Node(member.name, place.span.region)
    if member.name in place.incidental or function not in outline.calls:  # Or it is a thunk.
        return True
    return member.name not in place.kept and placed_code.is_internal(outline.calls, function)


def _in_place(old: Place, needed: Collection[Member], new: Place | None, by_inlining: bool) -> str:
    members, size = (new.members, new.bytes) if new else ((), 0)
    if gone := Counter(needed) - Counter(members):
        return f"loses {_some({member.name for member in gone})} from"
    data = {member for member in needed if member.data_bytes}
    tables = [[member for member in each if member in data] for each in (old.members, members)]
    if old.is_ordered and tables[0] != tables[1]:
        return "changes the order of the entries in"
    if old.may_shrink or not old.bytes or (old.members and not needed):
        return ""
    if not size:
        return "has nothing left in"
    # Assembly, and a compiler's own tables, have no symbols with sizes.
    is_data = all(member.data_bytes for member in old.members)
    if is_data and not by_inlining and size < old.bytes - old.padding_bytes:
        return f"loses {old.bytes - size:,} bytes from"
    return ""
