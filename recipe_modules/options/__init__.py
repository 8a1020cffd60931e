"""Checks of the recipe's properties, made before any work."""

from .api import OptionsApi as API

__all__ = ["API"]

DEPS = ["infra", "recipe_engine/path", "recipe_engine/properties", "recipe_engine/step"]
