from recipe_engine import post_process as expect

DEPS = ["cas_util", "infra"]


def RunSteps(api):
    digest = api.cas_util.upload(api.infra.work_dir / "in", "up", output_property="tree")
    api.cas_util.download(digest, api.infra.work_dir / "out", "down")
    if api.infra.on_builder:
        assert digest in api.cas_util.location(digest)


def GenTests(api):
    drop = api.post_process(expect.DropExpectation)
    digest = api.cas_util.digest("up")
    yield api.test(
        "local",
        api.post_check(expect.PropertyEquals, "tree", digest),
        api.post_check(
            expect.StepCommandContains, "down", ["[START_DIR]/store/cas", "download", digest]
        ),
        drop,
    )
    yield api.test(
        "local_error",
        api.override_step_data("down", api.cas_util.local_error("not in the store")),
        api.post_check(expect.SummaryMarkdown, "down: not in the store"),
        drop,
        status="INFRA_FAILURE",
    )
    yield api.test(
        "service_lacks_it",
        api.infra.builder("ci"),
        api.infra.outage("down"),
        api.post_check(expect.SummaryMarkdownRE, "Cannot download `[0-9a-f/]+` from CAS"),
        drop,
        status="INFRA_FAILURE",
    )
    yield api.test(
        "service_is_retried",
        api.infra.builder("ci"),
        api.step_data("up", retcode=1),
        api.step_data("down", retcode=1),
        api.post_check(expect.StepCommandContains, "up (2)", ["-cas-instance"]),
        api.post_check(expect.StepCommandContains, "down (2)", ["-cas-instance"]),
    )
