from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData, TestData


class TensorflowTestApi(recipe_test_api.RecipeTestApi):
    # Where every simulated Python has TensorFlow.
    PACKAGE_DIR = "/site-packages/tensorflow"

    def python(self, path: str) -> TestData:
        """Uses a Python of the user's own."""
        return self.m.properties(**{"$mlinline/tensorflow": {"python": path}})

    def located(self) -> StepTestData:
        return self.m.raw_io.stream_output_text(f"{self.PACKAGE_DIR}\n")
