"""The training stages, run by mlinline or by ml-compiler-opt."""

from .api import TrainerApi as API
from .test_api import TrainerTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "cas_util",
    "codebase",
    "docker",
    "infra",
    "pins",
    "tensorflow",
    "toolkit",
    "recipe_engine/cipd",
    "recipe_engine/context",
    "recipe_engine/file",
    "recipe_engine/path",
    "recipe_engine/properties",
    "recipe_engine/raw_io",
    "recipe_engine/step",
]
