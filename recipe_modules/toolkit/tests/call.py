from recipe_engine import post_process as expect

DEPS = ["infra", "toolkit", "recipe_engine/step"]


def RunSteps(api):
    answer = api.toolkit(
        "call", "diff check", "in", jobs=0, force=True, check_arg=["-v", ""], seed=3
    )
    api.step.empty("answer", step_text=str(answer["identical"]))
    api.toolkit("wrap", "record", wraps=["make", "--out=x"], out="recording")
    api.toolkit.judge("judge", {"baseline": {"programs": {"app": 9}}}, min_gain=2)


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
    yield case(
        "a_crash_is_not_an_answer",
        api.step_data("call", api.toolkit.exits(1, None)),
        api.post_check(expect.DoesNotRun, "answer"),
        status="FAILURE",
    )
