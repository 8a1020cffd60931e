"""The `recipe_engine/...` modules: one file each, with its API, TEST_API and DEPS.

Step names, commands and default test data end up in expectation files, so they are LUCI's.
"""

from typing import Any

from recipe_lite.engine import Engine
from recipe_lite.errors import no_attribute
from recipe_lite.public.recipe_api import RecipeApi


class BuiltinApi(RecipeApi):
    """Has the engine at hand, and refuses by name whatever a subclass does not define."""

    def __init__(self, properties: Any = None, *, engine: Engine, **kwargs: Any) -> None:
        super().__init__(engine=engine, **kwargs)
        self._engine = engine
        self._properties = properties

    def __getattr__(self, name: str) -> Any:
        no_attribute(f"api.{self._module.name}", name)
