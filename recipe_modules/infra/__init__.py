"""Where the build runs, and how it treats steps that depend on a service."""

from .api import InfraApi as API
from .test_api import InfraTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "recipe_engine/buildbucket",
    "recipe_engine/context",
    "recipe_engine/file",
    "recipe_engine/led",
    "recipe_engine/path",
    "recipe_engine/properties",
    "recipe_engine/step",
    "recipe_engine/time",
]
