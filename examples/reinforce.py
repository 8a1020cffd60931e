"""Trains a policy with Stable-Baselines3's PPO through the environment.

python examples/reinforce.py CORPUS agent.zip [STEPS]
AGENT=agent.zip mlinline generate --torch examples/reinforce.py:load --out packages
"""

import os
import sys
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class Squashed(BaseFeaturesExtractor):
    """Brings each count into (-1, 1), with no maths library, so that it compiles anywhere."""

    def __init__(self, space: Any) -> None:
        super().__init__(space, space.shape[0])

    def forward(self, features: Any) -> Any:
        return features / (features.abs() + 16)


def arguments() -> dict[str, Any]:
    return {"features_extractor_class": Squashed, "activation_fn": torch.nn.ReLU}


class Decision(torch.nn.Module):
    """The agent's actor, in the form that `mlinline generate` takes."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        parts = policy.features_extractor, policy.mlp_extractor.policy_net, policy.action_net
        self.actor = torch.nn.Sequential(*parts)

    def forward(self, features: Any) -> Any:
        keep, inline = self.actor(features.reshape(1, -1).float())[0]
        return inline > keep


def load() -> Any:
    agent = PPO.load(
        os.environ["AGENT"], device="cpu", custom_objects={"policy_kwargs": arguments()}
    )
    return Decision(agent.policy)


def main(corpus: str, out: str, steps: str = "100000") -> None:
    # This reward comes at each step. One for a whole module needs far more episodes.
    with gymnasium.make("mlinline:Inline-v0", corpus=corpus, reward="instructions") as env:
        scaled = gymnasium.wrappers.NormalizeReward(env)
        agent = PPO("MlpPolicy", scaled, policy_kwargs=arguments(), seed=0, verbose=1)
        agent.learn(int(steps)).save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
