"""Every version that the recipe names, in one table."""

from .api import PinsApi as API

__all__ = ["API"]

DEPS: list[str] = []
