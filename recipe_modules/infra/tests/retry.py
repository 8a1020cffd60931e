from recipe_engine import post_process as expect

DEPS = ["infra", "recipe_engine/step"]


def RunSteps(api):
    with api.infra.showing_failure(), api.step.nest("stage"):
        api.infra.retry(lambda: api.step("call", ["service"], timeout=60))


def GenTests(api):
    def case(name, *data, **kwargs):
        return api.test(name, *data, api.post_process(expect.DropExpectation), **kwargs)

    yield case("first_time", api.post_check(expect.DoesNotRun, "stage.call (2)"))
    yield case(
        "after_a_failure_and_a_timeout",
        api.step_data("stage.call", retcode=1),
        api.step_data("stage.call (2)", times_out_after=61),
        api.post_check(expect.StepSuccess, "stage.call (3)"),
        api.post_check(expect.StepWarning, "stage"),
    )
    yield case(
        "gives_up",
        api.infra.outage("stage.call"),
        api.post_check(expect.StepException, "stage.call (3)"),
        api.post_check(expect.DoesNotRun, "stage.call (4)"),
        api.post_check(expect.LogContains, "summary", "summary", ["stage.call (3)"]),
        status="INFRA_FAILURE",
    )
    yield case(
        "cancelled",
        api.step_data("stage.call", cancel=True),
        api.post_check(expect.DoesNotRun, "stage.call (2)"),
        status="INFRA_FAILURE",
    )
