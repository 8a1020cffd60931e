from recipe_engine import post_process as expect

DEPS = ["git", "infra", "recipe_engine/assertions"]

URL = "https://host.googlesource.com/repo"


def RunSteps(api):
    url = api.git.public_url("sso://host/repo")
    head = api.git.remote_head(url, "refs/heads/main")
    commit = api.git.checkout(url, head, api.infra.work_dir / "repo", submodules=True)
    api.assertions.assertEqual(commit, head)


def GenTests(api):
    drop = api.post_process(expect.DropExpectation)
    yield api.test(
        "shallow",
        api.post_check(expect.StepCommandContains, "git remote", ["remote.origin.url", URL]),
        api.post_check(expect.StepCommandContains, "git fetch", ["--", "origin", api.git.HEAD]),
        api.post_check(expect.StepEnvContains, "git fetch", {"GIT_TERMINAL_PROMPT": "0"}),
        api.post_check(expect.MustRun, "git submodule"),
        drop,
    )
    yield api.test(
        "no_such_ref",
        api.override_step_data("resolve refs/heads/main", api.git.stdout("")),
        api.post_check(expect.SummaryMarkdownRE, ".*has no refs/heads/main"),
        drop,
        status="FAILURE",
    )
    yield api.test(
        "unreachable",
        api.infra.outage("git fetch"),
        api.post_check(expect.SummaryMarkdownRE, f"Cannot fetch .* from `{URL}`"),
        drop,
        status="INFRA_FAILURE",
    )
