"""Shallow git checkouts."""

from .api import GitApi as API
from .test_api import GitTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = ["infra", "recipe_engine/context", "recipe_engine/raw_io", "recipe_engine/step"]
