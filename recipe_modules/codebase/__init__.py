"""The code that a model is trained on and proved on: Fuchsia, or projects with any build."""

from .api import CodebaseApi as API
from .test_api import CodebaseTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "cas_util",
    "fint",
    "git",
    "infra",
    "jiri",
    "llvm",
    "options",
    "toolkit",
    "recipe_engine/context",
    "recipe_engine/file",
    "recipe_engine/json",
    "recipe_engine/path",
    "recipe_engine/properties",
    "recipe_engine/step",
]
