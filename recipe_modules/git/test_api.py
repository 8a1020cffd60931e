from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData


class GitTestApi(recipe_test_api.RecipeTestApi):
    # The commit that every simulated ref names.
    HEAD = "9" * 40

    def stdout(self, text: str) -> StepTestData:
        return self.m.raw_io.stream_output_text(f"{text}\n")
