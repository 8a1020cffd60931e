from typing import Any

from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData


class CipdUtilTestApi(recipe_test_api.RecipeTestApi):
    def pin(self, package: str) -> dict[str, str]:
        """The instance that a simulated build of `package` makes."""
        return {"package": package, "instance_id": f"new-{package.rpartition('/')[2]}"}

    def result(self, value: Any) -> StepTestData:
        return self.m.json.output({"result": value})

    def found(self, *instance_ids: str) -> StepTestData:
        """The answer to a search. By default a search finds nothing."""
        return self.result([{"instance_id": instance_id} for instance_id in instance_ids])

    def error(self, message: str) -> StepTestData:
        return self.m.json.output({"error": message, "result": None}, retcode=1)
