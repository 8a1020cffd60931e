"""Uses every verb on an image that has a shell and a file /data/greeting. It also runs for real."""

from recipe_engine import post_process as expect

DEPS = [
    "docker",
    "infra",
    "recipe_engine/file",
    "recipe_engine/properties",
    "recipe_engine/step",
]

PASSWORD = "open sesame"


def RunSteps(api):
    image = api.properties["image"]
    out = api.infra.work_dir
    api.infra.clear_work_dir()
    api.docker.login(image.partition("/")[0], "robot", PASSWORD)
    api.docker.pull(image)
    api.docker.run(
        "write",
        image,
        ["sh", "-c", 'echo "$WORDS" > written'],
        mounts=[(out, "/mnt")],
        env={"WORDS": "two words; $(text)"},
        cwd="/mnt",
    )
    with api.docker.create(image, ["sh", "-c", api.properties["script"]]) as container:
        printed = api.docker.start(container, test_stdout="hello")
        api.docker.copy(container, ["/data"], out / "copied")
    api.file.write_text("save output", out / "printed", printed)


def GenTests(api):
    def case(name, *data, **kwargs):
        given = api.properties(image="registry.example/shell:1", script="echo hello")
        return api.test(name, given, *data, api.post_process(expect.DropExpectation), **kwargs)

    removed = api.post_check(expect.StepCommandContains, "docker rm", [api.docker.CONTAINER])
    yield case(
        "docker",
        api.post_check(expect.StepCommandContains, "write", ["run", "--rm", "--user=1000:1000"]),
        api.post_check(
            expect.StepEnvContains, "docker pull", {"DOCKER_CONFIG": "[CLEANUP]/docker"}
        ),
        api.post_check(lambda check, steps: check(PASSWORD not in steps["docker login"].cmd)),
        api.post_check(expect.StepCommandContains, "save output", ["hello\n"]),
        removed,
    )
    yield case(
        "podman",
        api.docker.client("podman", container_options=("--network=none",)),
        api.post_check(
            expect.StepCommandContains, "write", ["podman", "run", "--rm", "--network=none"]
        ),
        api.post_check(expect.DoesNotRun, "read user ID"),
    )
    yield case(
        "pull_is_retried",
        api.step_data("docker pull", retcode=1),
        api.post_check(expect.StepSuccess, "docker pull (2)"),
    )
    yield case(
        "removed_after_a_failure",
        api.step_data("docker start", retcode=3),
        removed,
        status="FAILURE",
    )
