from recipe_engine import post_process as expect

DEPS = ["cipd_util", "infra", "pins", "recipe_engine/step"]


def RunSteps(api):
    api.cipd_util.install("install", api.infra.work_dir, {"tools": [api.pins("ninja")]})
    built = api.cipd_util.build("a/b", api.infra.work_dir / "files")
    instance = api.cipd_util.register(built, "key:value", {"seed": "1"})
    api.cipd_util.set_tag(instance, "other:value")
    api.cipd_util.set_ref(instance, "latest")
    api.cipd_util.fetch("fetch", api.infra.work_dir, {"policy": instance})
    if api.infra.on_builder:
        answers = api.cipd_util.may_write("a"), api.cipd_util.describe("a/b", "stable")
        api.step.empty("answers", step_text=str(answers))
    api.step.empty("where", step_text=api.cipd_util.location(instance))


def GenTests(api):
    def case(name, *data, **kwargs):
        return api.test(name, *data, api.post_process(expect.DropExpectation), **kwargs)

    def latest_is(instance_id):
        args = ["set-ref", "a/b", "-version", instance_id, "-ref", "latest"]
        return api.post_check(expect.StepCommandContains, "move latest of a/b", args)

    builder, search = api.infra.builder("prod"), "search a/b by key"
    yield case(
        "service",
        builder,
        api.post_check(
            expect.StepCommandContains, "register a/b", ["-tag", "key:value", "-metadata", "seed:1"]
        ),
        latest_is("new-b"),
        api.post_check(expect.StepTextContains, "where", ["https://", "/a/b/+/new-b"]),
    )
    describe = "describe stable of a/b"
    yield case(
        "ref_exists",
        builder,
        api.step_data(describe, api.cipd_util.described("old", "key:value")),
        api.post_check(expect.StepTextContains, "answers", ["(True, ", "'old'), ['key:value']"]),
    )
    yield case(
        "a_missing_ref_is_an_answer",
        builder,
        api.step_data(describe, api.cipd_util.no_such_version()),
        api.post_check(expect.StepSuccess, describe),
        api.post_check(expect.StepTextEquals, "answers", "(True, None)"),
    )
    yield case(
        "local",
        latest_is("new-b"),
        api.post_check(expect.StepTextContains, "where", ["store/cipd/a/b/+/new-b.cipd"]),
    )
    yield case(
        "tag_exists",
        builder,
        api.step_data(search, api.cipd_util.found("old")),
        api.post_check(expect.DoesNotRun, "register a/b"),
        latest_is("old"),
    )
    yield case(
        "tag_is_ambiguous",
        builder,
        api.step_data(search, api.cipd_util.found("one", "two")),
        api.post_check(expect.SummaryMarkdownRE, "`key:value` is on 2 instances"),
        status="FAILURE",
    )
    yield case(
        "service_is_retried",
        builder,
        api.step_data(search, api.cipd_util.error("unavailable")),
        api.post_check(expect.StepSuccess, f"{search} (2)"),
    )
    yield case(
        "local_error",
        api.step_data(search, api.cipd_util.error("damaged")),
        api.post_check(expect.SummaryMarkdown, f"{search}: damaged"),
        status="INFRA_FAILURE",
    )
