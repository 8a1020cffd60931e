from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData


class PreflightTestApi(recipe_test_api.RecipeTestApi):
    def machine(self, *missing: str, free_gb: int = 1000) -> StepTestData:
        """The answer of the step "check programs and disk"."""
        return self.m.json.output_stream({"missing": list(missing), "free_bytes": free_gb * 10**9})
