"""The networks that the rules must hold against."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlinline.model import Network, Objective, Place, Policy, objectives, options, shipped
from mlinline.model.network import HEURISTIC, NEVER, Layer
from mlinline.model.plan import key_of

__all__ = ["ALWAYS", "HEURISTIC", "NEVER", "NO_TABLES", "on_trial", "placed", "varied"]

NO_TABLES = ("-fno-unwind-tables", "-fno-asynchronous-unwind-tables")

ALWAYS = replace(NEVER, layers=(Layer(np.zeros((1, 1), np.int16), np.ones(1, np.int32), 0),))


def placed(network: Network, objective: Objective = objectives.COMPILE) -> Policy:
    """The network in the objective's places, after the shipped one if it follows another."""
    return Policy.of(network, objective.after(shipped().networks))


def on_trial(objective: Objective = objectives.COMPILE) -> dict[str, Policy]:
    networks = {
        "shipped-bare": shipped().networks[Place.SLOT],
        "shipped": shipped().network_for(objective),
        "always": ALWAYS,
        "never": NEVER,
    }
    return {name: placed(network, objective) for name, network in networks.items()}


def varied(policy: Policy, draw: random.Random, functions: Sequence[str]) -> Policy:
    """With any plan that `run` could have chosen for a program with these functions."""
    plan = replace(policy.plan, options=tuple(o for o in options.OPTIONS if draw.random() < 0.5))
    for text in options.FOR_FUNCTIONS if plan.passes else ():
        plan = plan.choosing(text, {key_of(each) for each in functions if draw.random() < 0.3})
    return replace(policy, plan=plan)
