from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import StepTestData, TestData


class DockerTestApi(recipe_test_api.RecipeTestApi):
    # The ID of every simulated container.
    CONTAINER = "c0ffee"

    def client(self, *command: str, container_options: tuple[str, ...] = ()) -> TestData:
        """Uses another client than `docker`."""
        options = {"command": list(command), "container_options": list(container_options)}
        return self.m.properties(**{"$mlinline/docker": options})

    def stdout(self, text: str) -> StepTestData:
        return self.m.raw_io.stream_output_text(f"{text}\n")
