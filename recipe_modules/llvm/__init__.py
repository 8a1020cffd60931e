"""Fuchsia's Clang, and the libraries that it links, built from source."""

from .api import LlvmApi as API

__all__ = ["API"]

DEPS = [
    "cipd_util",
    "git",
    "infra",
    "pins",
    "recipe_engine/context",
    "recipe_engine/raw_io",
    "recipe_engine/step",
]
