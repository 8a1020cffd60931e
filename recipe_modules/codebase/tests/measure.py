from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import post_process as expect
from RECIPE_MODULES.mlinline.codebase.base import ClangNeeds, Model

DEPS = [
    "codebase",
    "git",
    "infra",
    "jiri",
    "toolkit",
    "recipe_engine/file",
    "recipe_engine/json",
    "recipe_engine/path",
    "recipe_engine/properties",
    "recipe_engine/step",
]

PROPERTIES = InputProperties
# Of the simulated code base `a`.
KEY = "6b33994e71763cf10ed4b7a0e992a84c7408522393d23d634c4ab87c817bc659"


def RunSteps(api, props):
    def extract_ir(name, database):
        api.step("extract", ["extract", database])

    codebase = api.codebase.checkout(props)
    clang = codebase.provide_clang(lambda builder: ClangNeeds({"NEEDED": "ON"}))
    builds = codebase.build(clang, extract_ir if props.manifest and not props.trainer else None)
    api.step("built", ["echo", *builds, "for", *codebase.programs, "."])
    package = api.infra.work_dir / "package"
    model, old = (
        Model(api.infra.work_dir / n, {"linux-amd64": package}) for n in ("policy", "old")
    )
    rivals = {"start": Model(api.infra.work_dir / "start")} if props.warmstart else {}
    verdict = codebase.measure(clang, model, rivals, api.infra.work_dir / "corpus")
    api.step.empty("verdict", step_text=f"{verdict.passed} {verdict.flags} {verdict.failures}")
    with api.step.nest("another"):
        other = codebase.measure_again(old, model)
    api.step.empty("other verdict", step_text=str(other.policy_bytes))


def only_the_last_build_uses_the_model(check, steps):
    for build, embed_bitcode, use_model in (
        ("x64", True, "false"),
        ("fuchsia.x64.baseline", False, "false"),
        ("fuchsia.x64.model", False, "true"),
    ):
        params = steps[f"{build}.write fint params"].cmd[-2]
        check(params.count("clang_ml_inliner") == 1)
        check(f"clang_ml_inliner = {use_model}" in params)
        check(("clang_embed_bitcode = true" in params) == embed_bitcode)
        check(("fuchsia_optimize" in params) == embed_bitcode)
        check(("fat_lto_objects = false" in params) == embed_bitcode)


def architectures_are_sorted(check, steps):
    names = ["arm64", "riscv64", "x64"]
    check([name for name in steps if name in names] == names)


def has(check, steps, step, *words):
    for word in words:
        check(word in " ".join(steps[step].cmd))


def lacks(check, steps, step, *words):
    for word in words:
        check(word not in " ".join(steps[step].cmd))


def records_with_the_toolchain(check, steps, llvm):
    step = steps["record the build"]
    check(step.cwd == "[START_DIR]/clang_ml_training/source")
    check(step.env["CC"] == f"{llvm}/bin/clang")
    check(step.env["CXX"] == f"{llvm}/bin/clang++")
    check("PYTHONPATH" not in step.env)
    check(list(step.env_prefixes["PATH"]) == [f"{llvm}/bin"])


def GenTests(api):
    def case(name, *data, **kwargs):
        return api.test(name, *data, api.post_process(expect.DropExpectation), **kwargs)

    def runs(step, *args):
        return api.post_check(expect.StepCommandContains, step, list(args))

    def verdict(*words):
        return api.post_check(expect.StepTextContains, "verdict", list(words))

    work_dir = "[START_DIR]/clang_ml_training"
    yield case(
        "sample",
        api.properties(cmake_options=["-DX=1"]),
        api.post_check(expect.PropertyEquals, "got_revision", "sample-1.0"),
        runs("build at -Oz", "--cmake-option=-DBUILD_TESTING=OFF", "--cmake-option=-DX=1"),
        runs("rebuild with the policy", "--binary=app", "--check-arg={build}/app"),
        api.post_check(expect.DoesNotRun, "build at -Oz (2)"),
        runs("built", f"{work_dir}/build", "for", "app", "."),
        api.post_check(lacks, "build at -Oz", "LTO", "hidden"),
        api.post_check(lacks, "rebuild with the policy", "--max-stack-growth"),
        verdict("True", "-fpass-plugin="),
        runs("another.rebuild with the policy", f"--policy={work_dir}/old/policy.safetensors"),
    )
    yield case(
        "given_profile",
        api.infra.builder("ci"),
        verdict("--profile profile.profdata --cold-cutoff 95"),
        api.properties(
            cold_cutoff_percent=95,
            profile="/app.profdata",
            supplement_workloads=["./app x"],
            supplement_prefixes=["x"],
        ),
        runs(
            "build with a profile",
            "--profile=/app.profdata",
            "--cold-cutoff=95.0",
            "--supplement-workload=./app x",
            "--prefix=x",
        ),
        runs("built", f"{work_dir}/build", "for", "app", "."),
        runs("rebuild with the policy", "profile", "evaluate"),
        api.post_check(expect.MustRun, "archive profile", "archive report"),
    )
    yield case(
        "folder",
        api.properties(source_dir="/code", llvm="/llvm", targets=["t"], min_gain_percent=2.5),
        runs("build at -Oz", "build", "/code"),
        runs("build at -Oz", "--target=t", "--llvm=/llvm"),
        runs("rebuild with the policy", "--min-gain=2.5"),
    )
    yield case(
        "sample_under_lto",
        api.properties(lto="full"),
        runs("build at -Oz", "--cmake-option=-DCMAKE_CXX_VISIBILITY_PRESET=hidden"),
        api.post_check(has, "build at -Oz", "-DMLINLINE_LTO_FLAGS=-flto=full", "--icf=all"),
        api.post_check(expect.DoesNotRun, "try LTO"),
    )
    yield case(
        "a_project_gets_only_the_lto_flags_that_are_safe_for_it",
        api.properties(source_dir="/code", lto="thin", check=["ctest"]),
        runs("try LTO", f"{work_dir}/without_lto", "--lto=thin", "--check-arg=ctest"),
        runs(
            "build at -Oz",
            "--cmake-option=-DMLINLINE_LTO_FLAGS=-flto=thin -fuse-ld=lld -Wl,--icf=safe",
        ),
        api.post_check(lacks, "build without LTO", "MLINLINE_LTO"),
        api.post_check(lacks, "build at -Oz", "hidden"),
    )
    yield case(
        "lto_that_breaks_a_project",
        api.properties(source_dir="/code", lto="full"),
        api.step_data("try LTO", api.toolkit.answer("advise", 1, failures=["fw loses vectors"])),
        api.post_check(expect.SummaryMarkdownRE, "`lto` is not safe .*: fw loses vectors"),
        api.post_check(expect.DoesNotRun, "build at -Oz"),
        status="FAILURE",
    )
    yield case(
        "no_stack_growth",
        api.properties(max_stack_growth_bytes=0),
        runs("rebuild with the policy", "--max-stack-growth=0"),
        runs("another.rebuild with the policy", "--max-stack-growth=0"),
    )
    make = api.properties(build_command=["make", "A=b c", "--json"], llvm="/llvm")
    yield case(
        "build_command",
        make,
        api.properties(source_dir="/code", binaries=["app"]),
        runs("checkout.copy source", "/code", f"{work_dir}/source"),
        runs("record the build", "--json", "--", "make", "A=b c", "--json"),
        api.post_check(records_with_the_toolchain, "/llvm"),
        api.post_check(expect.DoesNotRun, "record the build (2)"),
        runs("built", f"{work_dir}/recording", "for", "app"),
        runs("rebuild with the policy", "evaluate", f"{work_dir}/recording"),
    )
    yield case(
        "build_command_with_a_profile",
        make,
        api.properties(git_url="https://host/repo", workloads=["./app"]),
        runs("build with a profile", "profile", "build", f"{work_dir}/recording"),
        runs("rebuild with the policy", "profile", "evaluate", f"{work_dir}/build"),
    )
    yield case(
        "build_command_in_a_checkout",
        make,
        api.properties(git_url="https://host/repo"),
        api.post_check(expect.DoesNotRun, "checkout.copy source"),
        api.post_check(records_with_the_toolchain, "/llvm"),
    )
    yield case(
        "source_cannot_be_copied",
        make,
        api.properties(source_dir="/code"),
        api.step_data("checkout.copy source", api.json.output_stream({"error": "no room"})),
        api.post_check(expect.SummaryMarkdown, "Cannot copy `source_dir`: no room"),
        status="FAILURE",
    )
    work_dir = "[START_DIR]/clang_ml_training"
    yield case(
        "our_model_brings_its_advisor_and_one_of_mlgo_goes_into_the_slot",
        api.codebase.fuchsia(trainer="mlinline"),
        runs("x64.fint build", "record", f"--out={work_dir}/recordings/x64"),
        runs("llvm (2).configure", "-C", f"{work_dir}/package/InlinerSizeModel.cmake"),
        api.post_check(lacks, "llvm (2).configure", "LLVM_OVERRIDE_MODEL"),
        api.post_check(has, "another.unfinished.llvm.configure", "LLVM_OVERRIDE_MODEL"),
    )
    yield case(
        "a_published_policy_goes_the_same_route",
        api.codebase.fuchsia(),
        api.path.exists(api.path.start_dir / "clang_ml_training/old/policy.safetensors"),
        api.codebase.model_sizes("x64", {"zircon.elf": 900_000}, "another.unfinished."),
        runs(
            "another.unfinished.add the advisor",
            "generate",
            f"--policy={work_dir}/old/policy.safetensors",
        ),
        runs(
            "another.unfinished.llvm.configure",
            f"{work_dir}/unfinished_packages/linux-amd64/InlinerSizeModel.cmake",
        ),
        api.post_check(expect.DoesNotRunRE, r"another.*(baseline|archive).*"),
        api.post_check(has, "another.judge the sizes", '"zircon.elf": 900000'),
        api.post_check(lacks, "another.judge the sizes", "--out"),
    )
    start = api.codebase.fuchsia(trainer="mlinline", warmstart="shipped")
    yield case(
        "a_rival_that_fails_just_loses",
        start,
        api.step_data("start.llvm.build", retcode=1),
        api.post_check(has, "judge the sizes", '"failures"', '"name": "start"'),
    )
    yield case(
        "a_rival_does_not_lose_by_an_outage",
        start,
        api.step_data("start.fuchsia.x64.model.write fint params", api.file.errno("EIO")),
        status="FAILURE",
    )
    entries = [
        {"name": "a", "git_url": "https://host/a", "held_out": True},
        {"name": "b", "source_dir": "/b", "build_command": ["make"], "workloads": ["./b"]},
        {"name": "c", "source_dir": "/c", "lto": "full"},
    ]
    key = api.path.exists(api.path.start_dir / "store/code_bases/a/key")
    yield case(
        "several",
        api.properties(code_bases=entries),
        api.post_check(
            has,
            "build at -Oz, record the build, build without LTO",
            "store/code_bases/a/built/build",
        ),
        api.post_check(expect.MustRun, "build with a profile, try LTO", "keep the build of a"),
        api.post_check(has, "list the code bases", '"held_out": true', "code_bases/b/built/build"),
        runs("rebuild with the policy", "evaluate", f"{work_dir}/code_bases.json"),
    )
    yield case(
        "a_kept_build_of_another_revision_is_made_again",
        api.properties(code_bases=entries[:1]),
        key,
        api.step_data("read the key of a", api.file.read_text("another")),
        api.post_check(expect.MustRun, "clear the kept build of a", "build at -Oz"),
        api.post_check(has, "keep the build of a", KEY),
    )
    yield case(
        "a_kept_build_is_used",
        api.properties(code_bases=entries[:1]),
        key,
        api.step_data("read the key of a", api.file.read_text(KEY)),
        api.post_check(expect.DoesNotRun, "build at -Oz"),
        api.post_check(expect.MustRun, "take a from the cache", "keep the build of a"),
    )
    yield case(
        "git_on_a_builder",
        api.infra.builder("ci"),
        api.properties(git_url="https://host/repo", git_revision="v1"),
        runs("checkout.git fetch", "origin", "v1"),
        api.post_check(expect.PropertyEquals, "got_revision", api.git.HEAD),
        verdict("mlinline flags"),
    )

    fuchsia = api.codebase.fuchsia
    yield case(
        "fuchsia",
        api.codebase.fuchsia_with_params("x64", "riscv64", "arm64"),
        runs("checkout.jiri import", "-revision", api.git.HEAD),
        runs("llvm.configure", "-DNEEDED=ON"),
        runs("llvm (2).configure", "-DLLVM_RAEVICT_MODEL_PATH=none"),
        api.post_check(only_the_last_build_uses_the_model),
        api.post_check(architectures_are_sorted),
        verdict("True"),
    )
    yield case(
        "fuchsia_at_a_revision",
        fuchsia(revision="abc", remote="sso://fuchsia/integration"),
        runs(
            "checkout.jiri import", "abc", "flower", "https://fuchsia.googlesource.com/integration"
        ),
    )
    yield case(
        "clang_pinned_without_a_commit",
        fuchsia(),
        api.override_step_data("checkout.jiri package", api.jiri.entries({"version": "latest"})),
        api.post_check(expect.SummaryMarkdownRE, "The manifest pins Clang to `latest`"),
        status="FAILURE",
    )
    grew = api.toolkit.answer("judge", 1, passed=False, failures=["x64 grew"])
    yield case(
        "the_toolkit_judges_fuchsias_sizes",
        fuchsia("arm64", "x64", min_gain_percent=3),
        api.codebase.model_sizes("x64", {"zircon.elf": 1_000_001}),
        api.step_data("judge the sizes", grew),
        api.post_check(has, "judge the sizes", '"x64": {"zircon.elf": 1000001}', "--min-gain=3"),
        verdict("False", "x64 grew"),
    )
