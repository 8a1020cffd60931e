from collections.abc import Mapping

from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData


class FintTestApi(recipe_test_api.RecipeTestApi):
    PARAMS = 'product: "products/core.gni"\n'

    def sizes(self, sizes: Mapping[str, int]) -> StepTestData:
        """The answer of the step "check binary sizes"."""
        return self.m.json.output_stream(dict(sizes))
