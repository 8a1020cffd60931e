from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import TestData


class InfraTestApi(recipe_test_api.RecipeTestApi):
    def builder(self, bucket: str) -> TestData:
        """Runs the test as a Buildbucket build in `bucket`."""
        build = self.m.buildbucket.try_build if bucket == "try" else self.m.buildbucket.ci_build
        return build(project="mlinline", bucket=bucket, builder="clang-ml-training")

    def led(self, bucket: str) -> TestData:
        """Runs the test as led's copy of a build. As on LUCI, it keeps the bucket's name."""
        return self.builder(bucket) + self.m.properties(
            **{"$recipe_engine/led": {"shadowed_bucket": bucket}}
        )

    def outage(self, step: str) -> TestData:
        """Fails every attempt at a retried step."""
        return sum(
            (self.step_data(f"{step} ({attempt})", retcode=1) for attempt in (2, 3)),
            self.step_data(step, retcode=1),
        )
