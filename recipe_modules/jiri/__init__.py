"""Checkouts made by jiri, Fuchsia's manifest tool."""

from .api import JiriApi as API
from .test_api import JiriTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "cipd_util",
    "infra",
    "pins",
    "recipe_engine/context",
    "recipe_engine/file",
    "recipe_engine/json",
    "recipe_engine/path",
    "recipe_engine/step",
]
