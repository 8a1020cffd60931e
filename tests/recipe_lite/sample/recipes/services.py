"""The build, the machine, CIPD and CAS."""

DEPS = [
    "recipe_engine/buildbucket",
    "recipe_engine/cas",
    "recipe_engine/cipd",
    "recipe_engine/file",
    "recipe_engine/led",
    "recipe_engine/path",
    "recipe_engine/platform",
    "recipe_engine/properties",
    "recipe_engine/runtime",
    "recipe_engine/step",
]


def RunSteps(api):
    build = api.buildbucket.build
    facts = [build.id, build.number, build.builder.bucket, api.buildbucket.builder_name]
    facts += [api.led.launched_by_led, api.led.shadowed_bucket, api.runtime.is_experimental]
    facts += [api.cipd.platform, api.platform.cpu_count, api.cipd.make_link("a/b", "latest")]
    facts += [api.path.exists(api.path.cache_dir / "old"), api.path.expanduser("~/x")]
    api.step.empty("facts", step_text=repr(facts))

    root = api.path.mkdtemp("root")
    wanted = api.cipd.EnsureFile().add_package("z/${platform}", "v" * 40, "sub")
    wanted.add_package("b", "latest").add_package("a", "version:" + "9" * 30)
    pins = api.cipd.ensure(root, wanted)
    api.step.active_result.presentation.step_text = pins["sub"][0].package
    try:
        digest = api.cas.archive("archive", root, root / "a" / "b", timeout=9)
    except api.step.StepFailure:
        digest = api.cas.archive("archive again", root)
    api.cas.download("download", digest, api.path.cleanup_dir / "copy")


def GenTests(api):
    led = api.properties(**{"$recipe_engine/led": {"shadowed_bucket": "prod"}})
    swarming = api.properties.environ(SWARMING_SERVER="https://some-swarm.appspot.com")
    install = "install infra/tools/luci/cas"
    yield api.test("bare", api.path.exists(api.path.cache_dir / "old" / "file"))
    yield api.test(
        "ci", api.buildbucket.ci_build("p", "prod", builder="b", build_number=4), swarming
    )
    yield api.test(
        "try",
        api.buildbucket.try_build(),
        led,
        api.runtime(is_experimental=True),
        api.platform("mac", 64, "arm"),
    )
    yield api.test("archive fails", api.step_data("archive", retcode=1))
    failures = {
        "cipd explains": ("ensure_installed", api.cipd.example_error("no such tag")),
        "client missing": (f"{install}.ensure_installed", api.cipd.example_error("denied")),
    }
    for name, (step, data) in failures.items():
        yield api.test(name, api.step_data(step, data), status="INFRA_FAILURE")
    yield api.test(
        "cipd dies", api.step_data("ensure_installed", retcode=1), status="INFRA_FAILURE"
    )
    full = api.step_data(f"{install}.ensure package directory", api.file.errno("ENOSPC"))
    yield api.test("disk full", full, status="FAILURE")
