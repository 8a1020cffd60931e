"""Finds in a run's first minute what would otherwise stop it in its last hour."""

from .api import PreflightApi as API
from .test_api import PreflightTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "cas_util",
    "codebase",
    "infra",
    "release",
    "trainer",
    "recipe_engine/json",
    "recipe_engine/step",
]
