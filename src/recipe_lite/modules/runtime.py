"""Facts about the build as a whole."""

from recipe_lite.modules import BuiltinApi
from recipe_lite.protos import pb
from recipe_lite.public.recipe_test_api import RecipeTestApi, TestData

PROPERTIES = pb("recipe_modules.recipe_engine.runtime.properties").InputProperties


class API(BuiltinApi):
    @property
    def is_experimental(self) -> bool:
        return self._properties.is_experimental

    @property
    def in_global_shutdown(self) -> bool:
        return self._engine.shutting_down


class TEST_API(RecipeTestApi):
    def __call__(self, is_experimental: bool = False) -> TestData:
        return TestData(properties={"$recipe_engine/runtime": {"is_experimental": is_experimental}})

    def global_shutdown_on_step(self, step_name: str, event: str = "after") -> TestData:
        assert event in ("before", "after"), f"{event!r} is neither 'before' nor 'after'"
        return self.step_data(step_name, global_shutdown_event=event)
