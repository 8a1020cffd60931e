from recipe_engine import post_process as expect

DEPS = ["infra", "jiri", "recipe_engine/assertions"]


def RunSteps(api):
    root = api.infra.work_dir / "root"
    api.jiri.checkout(root, "flower", "https://host/integration", "", "abc")
    api.assertions.assertEqual(api.jiri.project_revision(root, "fuchsia"), "f" * 40)
    api.assertions.assertIn("git_revision:", api.jiri.package_version(root, "clang"))


def GenTests(api):
    drop = api.post_process(expect.DropExpectation)
    imported = ["-name", "integration", "-revision", "abc", "flower", "https://host/integration"]
    yield api.test(
        "at_a_revision",
        api.post_check(expect.StepCommandContains, "jiri import", imported),
        api.post_check(expect.MustRun, "jiri update", "jiri run-hooks"),
        api.post_check(expect.DoesNotRun, "install jiri (2)"),
        drop,
    )
    yield api.test(
        "no_such_package",
        api.override_step_data("jiri package", api.jiri.entries()),
        api.post_check(expect.SummaryMarkdownRE, ".*the package `clang` exactly once"),
        drop,
        status="FAILURE",
    )
