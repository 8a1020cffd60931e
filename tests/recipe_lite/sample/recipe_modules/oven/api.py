from recipe_engine import recipe_api


class OvenApi(recipe_api.RecipeApi):
    def __init__(self, props, env, **kwargs):
        super().__init__(**kwargs)
        self._arguments = [props.degrees, env.BAKER, self._test_data.get("fuel", "wood")]

    def bake(self):
        argv = [self.resource("bake.py"), self.repo_resource("a/b"), *self._arguments]
        step = self.m.run("bake", [*argv, self.m.json.output()], step_test_data=self.test_api.bread)
        return step.json.output
