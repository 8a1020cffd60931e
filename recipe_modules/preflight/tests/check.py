from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import post_process as expect

DEPS = ["cipd_util", "codebase", "infra", "preflight", "recipe_engine/properties"]

PROPERTIES = InputProperties

MACHINE = "preflight.check programs and disk"
RIGHT = "preflight.check the right to write fuchsia/model/inlining"


def RunSteps(api, props):
    api.preflight.check(props)


def GenTests(api):
    def case(name, *data, **kwargs):
        return api.test(name, *data, api.post_process(expect.DropExpectation), **kwargs)

    def stops(name, *data, says):
        return case(
            name,
            *data,
            api.post_check(expect.SummaryMarkdownRE, f".*{says}"),
            api.post_check(expect.StepException, "preflight"),
            api.post_check(expect.DoesNotRun, "preflight.install toolkit"),
            status="INFRA_FAILURE",
        )

    prod = api.infra.builder("prod") + api.codebase.fuchsia()
    yield case(
        "prod",
        prod,
        api.post_check(expect.StepCommandContains, MACHINE, ["docker", "luci-auth", "git", "cipd"]),
        api.post_check(expect.MustRun, RIGHT, "preflight.try CAS", "preflight.docker pull"),
    )
    yield case(
        "led_needs_no_right",
        api.infra.led("prod"),
        api.codebase.fuchsia(),
        api.post_check(expect.DoesNotRun, RIGHT),
    )
    yield case(
        "a_user_may_waive_the_disk",
        api.properties(min_free_gb=0),
        api.step_data(MACHINE, api.preflight.machine(free_gb=0)),
        api.post_check(expect.DoesNotRunRE, ".*(CAS|right).*"),
    )
    yield stops(
        "no_right",
        prod,
        api.step_data(RIGHT, api.cipd_util.result(False)),
        says="may not publish to `fuchsia/model/inlining`",
    )
    yield stops(
        "poor_machine",
        prod,
        api.step_data(MACHINE, api.preflight.machine("docker", free_gb=50)),
        says="`docker` is not on .* has 50.0 GB free, and the run asks for 300",
    )
