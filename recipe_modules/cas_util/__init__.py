"""Archives of folders: in the CAS service on a builder, in a local store elsewhere."""

from .api import CasUtilApi as API
from .test_api import CasUtilTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "infra",
    "recipe_engine/cas",
    "recipe_engine/file",
    "recipe_engine/json",
    "recipe_engine/step",
    "recipe_engine/time",
]
