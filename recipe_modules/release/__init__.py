"""The gate, the publication of a model's packages, and the build's summary."""

from .api import ReleaseApi as API

__all__ = ["API"]

DEPS = [
    "cipd_util",
    "codebase",
    "infra",
    "recipe_engine/buildbucket",
    "recipe_engine/file",
    "recipe_engine/led",
    "recipe_engine/runtime",
    "recipe_engine/step",
]
