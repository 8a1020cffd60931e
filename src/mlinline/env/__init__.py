"""A Gymnasium environment with one step for each of Clang's inlining decisions."""

from mlinline.env.inline import InlineEnv
from mlinline.env.rewards import REWARDS, Runtime
from mlinline.env.state import State

__all__ = ["REWARDS", "InlineEnv", "Runtime", "State"]
