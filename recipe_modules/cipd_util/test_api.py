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

    def described(self, instance_id: str, *tags: str) -> StepTestData:
        """The answer to `describe`. By default there is no such ref."""
        return self.result(
            {"pin": {"instance_id": instance_id}, "tags": [{"tag": tag} for tag in tags]}
        )

    def no_such_version(self) -> StepTestData:
        answer = {"error": "no such ref", "error_code": "invalid_version_error", "result": None}
        return self.m.json.output(answer, retcode=1)

    def error(self, message: str) -> StepTestData:
        return self.m.json.output({"error": message, "result": None}, retcode=1)
