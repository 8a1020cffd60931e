import hashlib

from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData


class CasUtilTestApi(recipe_test_api.RecipeTestApi):
    def digest(self, label: str) -> str:
        """A well-formed digest, different for each label."""
        return f"{hashlib.sha256(label.encode()).hexdigest()}/80"

    def local_digest(self, label: str) -> StepTestData:
        return self.m.json.output_stream({"digest": self.digest(label)})

    def local_error(self, message: str) -> StepTestData:
        data = self.m.json.output_stream({"error": message})
        data.retcode = 1
        return data
