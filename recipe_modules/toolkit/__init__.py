"""The mlinline command line, in its pinned environment."""

from .api import ToolkitApi as API
from .test_api import ToolkitTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "cipd_util",
    "infra",
    "pins",
    "recipe_engine/context",
    "recipe_engine/json",
    "recipe_engine/path",
    "recipe_engine/raw_io",
    "recipe_engine/step",
]
