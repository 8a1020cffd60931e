from recipe_engine import post_process as expect

DEPS = ["fint", "infra", "recipe_engine/assertions", "recipe_engine/file"]


def RunSteps(api):
    root, out, clang = (api.infra.work_dir / name for name in ("root", "out", "clang"))
    api.assertions.assertIn('board: "boards/arm64.gni"', api.fint.own_params("arm64"))
    params = api.fint.read_params(root, "spec")
    gn_args = {"use_model": True, "mode": '{ a = "b" }'}
    api.fint.build(api.fint.bootstrap(root), root, params, out, clang, gn_args)
    api.assertions.assertEqual(api.fint.binary_sizes(out, clang, test_sizes={"a": 1}), {"a": 1})


def GenTests(api):
    yield api.test(
        "no_such_file",
        api.override_step_data("read fint params", api.file.errno("ENOENT")),
        api.post_check(expect.SummaryMarkdownRE, "Cannot read `spec` in the checkout"),
        api.post_process(expect.DropExpectation),
        status="FAILURE",
    )
    written = 'board: "x64"\ngn_args: "use_model = true"\ngn_args: "mode = { a = \\"b\\" }"\n'
    for name, params in (
        ("no_final_newline", 'board: "x64"'),
        ("replaces_a_value", 'board: "x64"\ngn_args: "use_model=false"\n'),
        ("replaces_a_value_with_quotes", 'board: "x64"\ngn_args: "mode=\\"c\\""\n'),
    ):
        yield api.test(
            name,
            api.override_step_data("read fint params", api.file.read_text(params)),
            api.post_check(
                expect.StepCommandContains,
                "write fint params",
                [
                    written,
                    "[START_DIR]/clang_ml_training/fint_static.textproto",
                ],
            ),
            api.post_check(expect.MustRun, "fint set", "fint build"),
            api.post_process(expect.DropExpectation),
        )
