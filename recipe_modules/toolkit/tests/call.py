from recipe_engine import post_process as expect
from RECIPE_MODULES.mlinline.toolkit.api import Call

DEPS = ["infra", "toolkit", "recipe_engine/step"]


def RunSteps(api):
    answer = api.toolkit(
        "call", "diff check", "in", jobs=0, force=True, check_arg=["-v", ""], seed=3
    )
    api.step.empty("answer", step_text=str(answer["identical"]))
    api.toolkit("wrap", "record", wraps=["make", "--out=x"], out="recording")
    api.toolkit.judge("judge", {"baseline": {"programs": {"app": 9}}}, min_gain=2)
    api.toolkit.perform({"a": task(2), "b": task(1)})


def task(steps):
    for _ in range(steps):
        made = yield Call("record", "record", [], {}, ["make"], env={"CC": "%c"}, path=["/bin"])
        assert made["compiles"] == 30


def GenTests(api):
    def case(name, *data, **kwargs):
        return api.test(name, *data, api.post_process(expect.DropExpectation), **kwargs)

    args = [
        "diff",
        "check",
        "in",
        "--force",
        "--check-arg=-v",
        "--check-arg=",
        "--seed=3",
        "--json",
    ]
    yield case(
        "local",
        api.post_check(expect.StepCommandContains, "call", args),
        api.post_check(
            expect.StepCommandContains,
            "wrap",
            ["record", "--out=recording", "--json", "--", "make", "--out=x"],
        ),
        api.post_check(
            expect.StepCommandContains,
            "judge",
            [
                '{"candidates": [{"name": "baseline", "programs": {"app": 9}}], '
                '"format_version": 1}',
                "--min-gain=2",
            ],
        ),
        api.post_check(expect.DoesNotRun, "install uv"),
    )
    yield case(
        "builder",
        api.infra.builder("ci"),
        api.post_check(expect.StepCommandContains, "install toolkit", ["toolkit", "--uv"]),
        api.post_check(expect.StepEnvContains, "call", {"MLINLINE_CACHE": "[CACHE]/mlinline"}),
    )
    yield case(
        "a_difference_is_an_answer",
        api.step_data("call", api.toolkit.answer("diff check", retcode=1, identical=False)),
        api.post_check(expect.StepFailure, "call"),
        api.post_check(expect.StepTextContains, "answer", ["False"]),
    )
    yield case(
        "bad_input",
        api.step_data("call", api.toolkit.error("no corpus")),
        api.post_check(expect.SummaryMarkdown, "mlinline diff check: no corpus"),
        status="FAILURE",
    )
    for name, step, data in (
        ("beside_others", "record", api.toolkit.exits(None, [{"error": "no room"}, {}])),
        ("alone", "record (2)", api.toolkit.error("no room")),
    ):
        yield case(
            f"a_task_fails_{name}",
            api.step_data(step, data),
            api.post_check(expect.SummaryMarkdown, "`a`: mlinline record: no room"),
            status="FAILURE",
        )
    yield case(
        "a_crash_is_not_an_answer",
        api.step_data("call", api.toolkit.exits(1, None)),
        api.post_check(expect.DoesNotRun, "answer"),
        status="FAILURE",
    )
