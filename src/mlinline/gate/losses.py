"""Says what a program has lost that others rely on. Such bytes are no saving."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from mlinline.builds.outline import Outline, Place

Outlines = Mapping[str, Outline]


def between(before: Outlines, after: Outlines) -> list[str]:
    return [f"{name} {loss}" for name in before for loss in _losses(before[name], after[name])]


def in_inline_exports(before: Outlines, after: Outlines) -> list[str]:
    """For flags that hide. An optimiser drops only spare copies; they take needed ones too."""
    lost = {name: before[name].inline_exports - after[name].inline_exports for name in before}
    return [f"{name} no longer exports {_some(each)}" for name, each in lost.items() if each]


def _some(names: Collection[str]) -> str:
    first, rest = sorted(names)[:3], len(names) - 3
    return ", ".join(f"{name:.80}" for name in first) + (f" and {rest:,} more" if rest > 0 else "")


def _losses(old: Outline, new: Outline) -> Iterator[str]:
    if lost := old.exports - new.exports - new.inline_exports:
        yield f"no longer exports {_some(lost)}"
    for label, place in old.places.items():
        if loss := _in_place(place, new.places.get(label, Place(0, ()))):
            yield f"{loss} {label}"
    if strays := new.strays - old.strays:
        yield f"has sections that its script does not place: {_some(strays)}"
    if old.start and old.start.isdisjoint(new.start):
        yield f"no longer begins with {_some(old.start)}"


def _in_place(old: Place, new: Place) -> str:
    if gone := Counter(old.members) - Counter(new.members):
        return f"loses {_some({member.name for member in gone})} from"
    tables = [[m for m in each.members if m.data_bytes and m in old.members] for each in (old, new)]
    if old.is_ordered and tables[0] != tables[1]:
        return "changes the order of the entries in"
    if old.may_shrink or not old.bytes:
        return ""
    if not new.bytes:
        return "has nothing left in"
    # Assembly, and a compiler's own tables, have no symbols with sizes.
    is_data = all(member.data_bytes for member in old.members)
    if is_data and new.bytes < old.bytes - old.padding_bytes:
        return f"loses {old.bytes - new.bytes:,} bytes from"
    return ""
