from recipe_engine import post_process as expect

DEPS = ["infra", "recipe_engine/properties", "recipe_engine/step"]


def RunSteps(api):
    with api.infra.showing_failure():
        raise api.step.StepFailure(api.properties["reason"])


def GenTests(api):
    long = "é" * 2001
    for name, start, reason, summary in (
        ("fits", api.infra.builder("ci"), long[1:], long[1:]),
        ("is_cut_between_characters", api.infra.builder("ci"), long, f"{long[:1998]}..."),
        ("is_whole_off_a_builder", api.properties(), long, long),
    ):
        yield api.test(
            name,
            start,
            api.properties(reason=reason),
            api.post_check(expect.SummaryMarkdown, summary),
            api.post_check(expect.LogContains, "summary", "summary", [reason]),
            api.post_process(expect.DropExpectation),
            status="FAILURE",
        )
