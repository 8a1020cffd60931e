"""CIPD packages: in the service on a builder, in a local store elsewhere."""

from .api import CipdUtilApi as API
from .test_api import CipdUtilTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "infra",
    "recipe_engine/cipd",
    "recipe_engine/json",
    "recipe_engine/step",
    "recipe_engine/time",
]
