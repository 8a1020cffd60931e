from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import post_process as expect

DEPS = ["codebase", "options", "recipe_engine/path", "recipe_engine/properties"]

PROPERTIES = InputProperties


def RunSteps(api, props):
    api.options.check(props)


def GenTests(api):
    given, fuchsia = api.properties, api.codebase.fuchsia
    drop = api.post_process(expect.DropExpectation)
    digest = f"{'0' * 64}/0"

    def several(entry, **more):
        return given(code_bases=[{"name": "a", "held_out": True}, {"name": "b"} | entry], **more)

    for name, data in {
        "several": several({"git_url": "a:b", "build_command": ["make"]}, lto="full"),
        "nothing": given(),
        "fuchsia": fuchsia(num_iterations=3, branch="main", led_edited_properties=["revision"]),
        "git": given(git_url="https://host/a", git_revision="v1", cipd_prefix="a.b/c-d", rounds=2),
        "lto": given(lto="thin", max_stack_growth_bytes=0),
        "build_command": given(source_dir="/code", build_command=["make"])
        + api.path.exists(api.path.cast_to_path("/code")),
        "folder": given(source_dir="/code")
        + api.path.exists(api.path.cast_to_path("/code/CMakeLists.txt")),
    }.items():
        yield api.test(f"accepts_{name}", data, drop)

    yield api.test(
        "a_zero_that_means_the_default_is_pointed_out",
        given(budget_s=0, rounds=0, jobs=1),
        api.post_check(expect.StepTextEquals, "properties", "0 means the default for budget_s"),
        drop,
    )

    for name, (data, message) in {
        "other_processor": (given(git_url="a:b", cross="mips"), "`cross` is `mips`"),
        "cross_sample": (given(cross="aarch64"), "check cannot run with `cross`"),
        "cross_profile": (given(cross="aarch64", workloads=["a"]), "cannot use `cross`"),
        "typo": (given(binary="app"), "Did you mean `binaries`"),
        "unknown": (given(zzz=1), "Unknown property `zzz`. Known: .*binaries, "),
        "mixed": (given(git_url="a:b", revision="v1"), "`revision` selects Fuchsia, but `git_url`"),
        "incomplete": (given(manifest="flower"), "needs `remote` too"),
        "architecture": (fuchsia("mips"), "not for `mips`"),
        "folder_name": (api.codebase.fuchsia_with_params("../x"), "names a folder"),
        "nothing_to_build": (given(manifest="flower", remote="a:b"), "Set `architectures` or"),
        "two_kinds_of_params": (fuchsia(fint_params_paths={"x64": "a"}), "not both"),
        "mlgo_on_cmake": (given(trainer="mlgo"), "works only on Fuchsia"),
        "revision_alone": (given(git_revision="v1"), "needs `git_url`"),
        "source_in_work_dir": (
            given(source_dir="[START_DIR]/clang_ml_training/a"),
            "each run empties",
        ),
        "not_cmake": (given(source_dir="/code"), "`/code` has no CMakeLists.txt"),
        "nothing_to_make": (given(build_command=["make"]), "needs `source_dir` or `git_url`"),
        "no_folder": (given(source_dir="/code", build_command=["make"]), "`/code` does not exist"),
        "no_program": (given(git_url="a:b", build_command=[""]), "must start with a program"),
        "lto_with_a_command": (
            given(git_url="a:b", build_command=["make"], lto="full"),
            "`lto` is for a project that the recipe builds with CMake",
        ),
        "start": (given(warmstart="/absent"), "Set `warmstart` to a policy file"),
        "beside_a_list": (several({}, binaries=["a"]), "Move it into an entry"),
        "list_for_mlgo": (several({}, trainer="mlgo"), "only on Fuchsia"),
        "entry_typo": (several({"heldout": True}), "Did you mean `held_out`"),
        "entry_name": (several({"name": "A"}), "`name` of its own.*`a` will not do"),
        "entry_value": (several({"git_revision": "v1"}), "`b`: `git_revision` needs `git_url`"),
        "all_held_out": (several({"held_out": True}), "Add one to train on"),
        "pipeline": (given(pipeline="fast"), "Use best or own"),
        "kind_of_lto": (given(lto="fat"), "Use full or thin"),
        "lto_with_a_profile": (given(lto="full", profile="/p"), "cannot use `lto`"),
        "lto_with_an_include": (
            given(lto="full", cmake_options=["-DCMAKE_PROJECT_INCLUDE:FILEPATH=/a"]),
            "and so does `cmake_options`",
        ),
        "stack_limit_on_fuchsia": (fuchsia(max_stack_growth_bytes=0), "but `max_stack_growth"),
        "trainer": (given(trainer="ppo"), "Use mlinline or mlgo"),
        "other_trainers_option": (fuchsia(seed=1), "`seed` is for the mlinline trainer"),
        "other_trainers_zero": (fuchsia(rounds=0), "`rounds` is for the mlinline trainer"),
        "two_toolchains": (given(llvm="/llvm", toolchain_cas=digest), "not both"),
        "digest": (given(corpus_cas="abc"), "`corpus_cas` must be a digest"),
        "untimed": (given(profile="/p", timing_repeats=9), "`timing_repeats` needs `workloads`"),
        "pass_mark": (given(min_gain_percent=-1), "at least 0"),
        "prefix": (given(cipd_prefix="a/../b"), "must be a package name"),
    }.items():
        yield api.test(
            f"rejects_{name}",
            data,
            api.post_check(expect.SummaryMarkdownRE, f".*{message}"),
            drop,
            status="FAILURE",
        )
