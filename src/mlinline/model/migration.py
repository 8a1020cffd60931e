"""Reads what earlier releases stored. Their policies had one trained network, and a named plan."""

import functools
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.numpy

from mlinline.model import objective as objectives
from mlinline.model.network import Network, Tensors, require
from mlinline.model.objective import Networks, Objective
from mlinline.model.plan import OF_FORMAT_3, Place, Plan

# Format 2 of a policy has these two numbers.
_NUMBERS = {
    "thin-link": [1, 0],
    "thin-link-after-shipped": [1, 1],
    "thin-both": [1, 2],
    "thin-link-after-trained": [1, 3],
    "full-link": [2, 0],
    "full-link-oz": [2, 1],
    "full-link-unoptimised": [2, 2],
    "full-link-twice": [2, 3],
}

# Formats 1 and 2 of a corpus, and the provenance of a policy of format 1, have these fields.
FIELDS: dict[str, dict[str, object]] = {
    "compile": {},
    "thin-link": {"thin_lto": True},
    "thin-link-after-shipped": {"thin_lto": True, "after_shipped": True},
    "thin-both": {"thin_both": True},
    "thin-link-after-trained": {"thin_lto": True, "after_trained": True},
    **{name: {"full_lto": name} for name in _NUMBERS if name.startswith("full")},
}

# Their compiles ran no pass, which turned sanitizers off and broke code that needs inlining.
DROPPED = ("full-link-unoptimised", "full-link-twice")


@functools.cache
def shipped_then() -> Networks:
    """Formats 1 and 2 could follow the shipped policy, and did not hold a copy of it."""
    network = Network.take(
        safetensors.numpy.load_file(Path(__file__).with_name("then.safetensors"))
    )
    return {Place.COMPILE: network, Place.SLOT: network}


def policy(
    tensors: Tensors, provenance: Mapping[str, Any], version: int
) -> tuple[Networks, Plan, str]:
    """Take a policy of format 1, 2 or 3 out of `tensors`, with any note. Raises ValueError."""
    if version == 3:
        name = json.loads(tensors.pop("plan").tobytes())["name"] if "plan" in tensors else "compile"
    elif "stage" in tensors:
        name = _name_in(_NUMBERS, tensors.pop("stage").tolist())
    else:
        name = name_of_fields({**provenance, "full_lto": None})
    objective, own = nearest(name), Network.take(tensors)
    if objective.follows_compiles and version == 3:
        objective = objective.after({Place.COMPILE: Network.take(tensors, "carried.")})
    elif objective == objectives.THIN_LINK_AFTER_TRAINED:
        require(tensors.pop("compile.stage", None) is not None, "it lacks its second network")
        objective = objective.after({Place.COMPILE: Network.take(tensors, "compile.")})
    elif objective.follows_compiles:
        objective = objective.after({Place.COMPILE: shipped_then()[Place.COMPILE]})
    plan = OF_FORMAT_3 if objective.plan.passes else Plan()
    if version == 3:
        return objective.networks(own), plan, ""
    remark = ""
    if name in DROPPED:
        remark = note("policy", name, "train it again")
    elif own.sites and objective.is_in_link and objective != objectives.FULL_LINK:
        remark = (
            "an earlier mlinline tuned this policy, and fewer of its calls match: tune it again"
        )
    # Frame pointers came with format 3.
    return objective.networks(own), replace(plan, frame_pointers=()), remark


def name_of_fields(stored: Mapping[str, object]) -> str:
    """Raises ValueError."""
    known = {key for fields in FIELDS.values() for key in fields}
    return _name_in(FIELDS, {key: stored[key] for key in known if stored.get(key)})


def _name_in(table: Mapping[str, object], stored: object) -> str:
    for name, value in table.items():
        if value == stored:
            return name
    raise ValueError(f"its plan {stored} is unknown to this mlinline")


def nearest(name: str) -> Objective:
    """The objective of that name, or the one that has taken its place. Raises ValueError."""
    return objectives.FULL_LINK_OZ if name in DROPPED else objectives.named(name)


def note(what: str, name: str, cure: str) -> str:
    return (
        f"this {what} was made for the plan {name}, which could break a build and is gone. "
        f"It is used as {nearest(name).name}, where it may gain less: {cure}"
    )
