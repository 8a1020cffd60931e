"""The networks that the rules must hold against."""

from dataclasses import replace

import numpy as np

from mlinline.model import Network, Objective, Place, Policy, objectives, shipped
from mlinline.model.network import HEURISTIC, NEVER, Layer

__all__ = ["ALWAYS", "HEURISTIC", "NEVER", "on_trial", "placed"]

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
