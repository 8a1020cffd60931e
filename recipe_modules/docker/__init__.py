"""Containers, under Docker or Podman."""

from PB.recipe_modules.mlinline.docker import properties

from .api import DockerApi as API
from .test_api import DockerTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "infra",
    "recipe_engine/context",
    "recipe_engine/file",
    "recipe_engine/path",
    "recipe_engine/raw_io",
    "recipe_engine/properties",
    "recipe_engine/step",
]

PROPERTIES = properties.InputProperties
