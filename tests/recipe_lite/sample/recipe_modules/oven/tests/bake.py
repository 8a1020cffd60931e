DEPS = ["oven", "recipe_engine/properties", "recipe_engine/step"]


def RunSteps(api):
    api.step.empty("weigh", step_text=repr(api.oven.bake()["weight"]))


def GenTests(api):
    yield api.test("default")
    yield (
        api.test("set", api.oven.fuel("gas"), api.properties.environ(baker="me"))
        + api.properties(**{"$sample/oven": {"degrees": 220}})
        + api.step_data("bake", api.oven.bread(1.25))
    )
    yield api.test("overridden", api.override_step_data("bake", retcode=3), status="FAILURE")
