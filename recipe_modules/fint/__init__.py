"""Builds of Fuchsia through fint, and the sizes of what they link."""

from .api import FintApi as API
from .test_api import FintTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "infra",
    "recipe_engine/file",
    "recipe_engine/json",
    "recipe_engine/step",
]
