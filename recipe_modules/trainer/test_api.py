from typing import Any

from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import TestData


class TrainerTestApi(recipe_test_api.RecipeTestApi):
    def earlier_policy(self, trainer: str, **changes: Any) -> TestData:
        """Starts the run from a model that `trainer` archived, in format 1."""
        provenance = {
            "format_version": 1,
            "trainer": trainer,
            "compiler": "an earlier clang",
            "corpus_digest": self.m.cas_util.digest("earlier corpus"),
            "seed": "7",
        }
        return self.m.properties(
            policy_cas=self.m.cas_util.digest("earlier policy")
        ) + self.step_data("policy.read provenance", self.m.file.read_json(provenance | changes))
