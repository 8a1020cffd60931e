from recipe_engine import post_process as expect

DEPS = ["fint", "infra", "recipe_engine/assertions", "recipe_engine/file"]


def RunSteps(api):
    root, out, clang = (api.infra.work_dir / name for name in ("root", "out", "clang"))
    api.fint.build(api.fint.bootstrap(root), root, "spec", out, clang, {"use_model": True})
    api.assertions.assertEqual(api.fint.binary_sizes(out, clang, test_sizes={"a": 1}), {"a": 1})


def GenTests(api):
    for name, params in (
        ("no_final_newline", 'board: "x64"'),
        ("replaces_a_value", 'board: "x64"\ngn_args: "use_model=false"\n'),
    ):
        yield api.test(
            name,
            api.override_step_data("read fint params", api.file.read_text(params)),
            api.post_check(
                expect.StepCommandContains,
                "write fint params",
                [
                    'board: "x64"\ngn_args: "use_model = true"\n',
                    "[START_DIR]/clang_ml_training/fint_static.textproto",
                ],
            ),
            api.post_check(expect.MustRun, "fint set", "fint build"),
            api.post_process(expect.DropExpectation),
        )
