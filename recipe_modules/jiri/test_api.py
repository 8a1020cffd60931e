from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData


class JiriTestApi(recipe_test_api.RecipeTestApi):
    # What every simulated project and package is pinned to.
    REVISION = "f" * 40
    VERSION = f"git_revision:{'c' * 40}"

    def entries(self, *entries: dict[str, str]) -> StepTestData:
        """The answer of `jiri project` or `jiri package`."""
        return self.m.json.output(list(entries))
