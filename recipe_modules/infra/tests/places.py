from recipe_engine import post_process as expect

DEPS = ["infra", "recipe_engine/properties", "recipe_engine/step"]


def RunSteps(api):
    api.step("kept", ["echo", api.infra.kept_dir])
    api.infra.clear_work_dir()
    api.step("show", ["echo", str(api.infra.on_builder), api.infra.store_dir])
    api.step("path", ["echo", api.infra.user_path("/a/b/../c")])


def GenTests(api):
    swarming_task = api.properties(**{"$recipe_engine/led": {"led_run_id": "led/someone/1"}})
    for name, data, on_builder in (
        ("local", [], False),
        ("try", [api.infra.builder("try")], True),
        ("led", [api.infra.led("prod")], True),
        ("led_without_buildbucket", [swarming_task], True),
    ):
        yield api.test(
            name,
            *data,
            api.post_check(
                expect.StepCommandContains, "show", [str(on_builder), "[START_DIR]/store"]
            ),
            api.post_check(expect.StepCommandContains, "path", ["/a/c"]),
            api.post_check(
                expect.StepCommandContains,
                "clear work folder",
                ["rmtree", "[START_DIR]/clang_ml_training"],
            ),
            api.post_process(expect.DropExpectation),
        )
