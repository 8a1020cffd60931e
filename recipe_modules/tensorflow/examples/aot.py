"""Compiles a SavedModel with XLA, into <workdir>/xla/<platform>/. It also runs for real."""

from recipe_engine import post_process as expect

DEPS = [
    "infra",
    "pins",
    "tensorflow",
    "recipe_engine/file",
    "recipe_engine/path",
    "recipe_engine/properties",
]


def RunSteps(api):
    platform = api.properties.get("platform", "linux-amd64")
    image = api.properties.get("image", "")
    saved_model = api.infra.user_path(api.properties["saved_model"])
    out = api.path.start_dir.joinpath("xla", platform)
    api.file.rmtree("clear output", out)
    api.tensorflow.aot_compile(saved_model, out, api.pins.PLATFORMS[platform], image=image)
    api.tensorflow.copy_runtime(out / "tensorflow", image=image)


def GenTests(api):
    def case(name, *data, command):
        return api.test(
            name,
            api.properties(saved_model="/model", platform="mac-arm64"),
            *data,
            api.post_check(expect.StepCommandContains, "aot compile model", command),
            api.post_check(
                expect.StepCommandContains,
                "aot compile model",
                ["--target_triple=arm64-apple-darwin"],
            ),
            api.post_process(expect.DropExpectation),
        )

    yield case(
        "vpython",
        api.post_check(expect.MustRun, "copy include", "copy xla_aot_runtime_src"),
        command=["vpython3", "-vpython-spec"],
    )
    yield case("own_python", api.tensorflow.python("/venv/python"), command=["/venv/python", "-m"])
    yield case(
        "container",
        api.properties(image="tf:1"),
        api.post_check(expect.MustRun, "docker cp include", "docker cp xla_aot_runtime_src"),
        command=["tf:1", "python3", "/usr/local/bin/saved_model_cli"],
    )
