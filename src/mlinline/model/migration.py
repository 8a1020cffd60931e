"""Finds the plan in what earlier releases stored, which named it in two other ways."""

from collections.abc import Mapping, Sequence

from mlinline.model import plan as plans
from mlinline.model.plan import Plan

# Format 2 of a policy has these two numbers.
NUMBERS = {
    "thin-link": (1, 0),
    "thin-link-after-shipped": (1, 1),
    "thin-both": (1, 2),
    "thin-link-after-trained": (1, 3),
    "full-link": (2, 0),
    "full-link-oz": (2, 1),
    "full-link-unoptimised": (2, 2),
    "full-link-twice": (2, 3),
}

# Formats 1 and 2 of a corpus, and the provenance of a policy of format 1, have these fields.
FIELDS: dict[str, dict[str, object]] = {
    "compile": {},
    "thin-link": {"thin_lto": True},
    "thin-link-after-shipped": {"thin_lto": True, "after_shipped": True},
    "thin-both": {"thin_both": True},
    "thin-link-after-trained": {"thin_lto": True, "after_trained": True},
    **{name: {"full_lto": name} for name, (kind, _) in NUMBERS.items() if kind == 2},
}

# Their compiles ran no pass, which turned sanitizers off and broke code that needs inlining.
DROPPED = ("full-link-unoptimised", "full-link-twice")


def name_of_numbers(numbers: Sequence[int]) -> str:
    """Raises ValueError."""
    return _name_in(NUMBERS, tuple(numbers))


def name_of_fields(stored: Mapping[str, object]) -> str:
    """Raises ValueError."""
    known = {key for fields in FIELDS.values() for key in fields}
    return _name_in(FIELDS, {key: value for key, value in stored.items() if key in known and value})


def _name_in(table: Mapping[str, object], stored: object) -> str:
    for name, value in table.items():
        if value == stored:
            return name
    raise ValueError(f"its plan {stored} is unknown to this mlinline")


def nearest(name: str) -> Plan:
    """The plan of that name, or the one that has taken its place. Raises ValueError."""
    return plans.FULL_LINK_OZ if name in DROPPED else plans.named(name)


def note(what: str, name: str, cure: str) -> str:
    return (
        f"this {what} was made for the plan {name}, which could break a build and is gone. "
        f"It is used as {nearest(name).name}, where it may gain less: {cure}"
    )
