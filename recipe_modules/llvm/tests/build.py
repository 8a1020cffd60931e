from recipe_engine import post_process as expect

DEPS = ["infra", "llvm", "recipe_engine/step"]


def RunSteps(api):
    builder = api.llvm.builder(api.infra.work_dir / "fuchsia", "abc")
    builder.library("ruy", {"OPTION:BOOL": "ON"})
    for name in ("first", "second"):
        with api.step.nest(name):
            builder.clang(name, {"NAME": name}, install_targets=["install-more"])


def GenTests(api):
    work_dir = "[START_DIR]/clang_ml_training"
    yield api.test(
        "two_clangs_from_one_checkout",
        api.post_check(expect.StepCommandContains, "ruy.configure", ["-DOPTION:BOOL=ON"]),
        api.post_check(expect.StepCommandContains, "prerequisites.git fetch", ["abc"]),
        api.post_check(expect.DoesNotRun, "second.git fetch"),
        api.post_check(expect.StepCommandContains, "second.configure", ["-DNAME=second", "-C"]),
        api.post_check(
            expect.StepCommandContains,
            "second.install",
            ["install-toolchain-distribution", "install-more"],
        ),
        api.post_check(expect.StepEnvContains, "second.install", {"DESTDIR": f"{work_dir}/second"}),
        api.post_process(expect.DropExpectation),
    )
