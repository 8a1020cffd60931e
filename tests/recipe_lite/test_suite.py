"""`recipes.py test`."""

import json

import pytest

DROP = "api.post_process(pp.DropExpectation)"
GREET = "api.step('greet', ['echo', 'hi'])"


def test_training_writes_the_bytes_that_lucis_engine_wrote(sample):
    theirs = sample.expectations()
    assert len(theirs) > 20
    for path in theirs:
        path.unlink()
    sample("test", "train")
    assert sample.expectations() == theirs
    assert sample("test", "run").stdout.endswith("\n24 passed, 0 failed\n")


def test_a_changed_step_shows_as_a_diff_until_it_is_trained(repo):
    repo.recipe(GREET)
    assert "basic.json is missing" in repo("test", "run", code=1).stdout
    repo("test", "train")
    before = repo.expectations()

    repo.recipe(GREET.replace("hi", "bye"))
    report = repo("test", "run", code=1).stdout
    assert '-      "hi"\n  +      "bye"' in report
    assert "./recipes.py test train" in report
    assert repo.expectations() == before

    assert "wrote recipes/r.expected/basic.json" in repo("test", "train").stdout
    repo("test", "run")


def test_stale_and_dropped_files_fail_a_run_and_are_removed_by_training(repo):
    repo.recipe(GREET, f"yield api.test('basic', {DROP})")
    names = ["r.expected/basic.json", "r.expected/old.json", "gone.expected/basic.json"]
    files = [repo.write(f"recipes/{name}", "[]") for name in names]
    report = repo("test", "run", code=1).stdout
    assert all(name in report for name in names)
    assert all(file.exists() for file in files)
    repo("test", "train")
    assert repo.expectations() == {}


def test_training_keeps_the_files_of_a_recipe_that_does_not_load(sample):
    before = sample.expectations()
    sample.write("recipes/steps.py", "def RunSteps(api:\n")
    assert "SyntaxError" in sample("test", "train", code=1).stdout
    assert sample.expectations() == before


def test_filters(shared_sample):
    def names(*globs):
        return shared_sample("test", "list", *(f"--filter={g}" for g in globs)).stdout.splitlines()

    assert names("fil", "oven:*.s*") == ["files.all", "oven:tests/bake.set"]
    # Coverage and the other tests' files are no concern of a filtered run.
    assert "2 passed" in shared_sample("test", "run", "--filter", "steps.shutdown*").stdout
    assert "no test matches" in shared_sample.error("test", "run", "--filter", "nothing")


def test_lines_that_never_run_fail_unless_excused(sample):
    body = "if api.step('a', ['a']).retcode:\n    api.step('b', ['b'])"
    sample.recipe(body, f"yield api.test('basic', {DROP})")
    assert "recipes/r.py: lines 6\n" in sample("test", "run", code=1).stdout
    sample.recipe(f"{body}  # pragma: no cover", f"yield api.test('basic', {DROP})")
    sample("test", "run")


def test_a_module_is_covered_only_by_its_own_tests(repo):
    repo.write("recipe_modules/mod/__init__.py", "")
    api = "from recipe_engine import recipe_api\nclass A(recipe_api.RecipeApi):\n def f(s):\n  pass"
    repo.write("recipe_modules/mod/api.py", api)
    repo.recipe("api.mod.f()", f"yield api.test('basic', {DROP})", deps=["mod"])
    report = repo("test", "run", code=1).stdout
    assert "FAIL module mod\n  It has no tests" in report
    assert "recipe_modules/mod/api.py: lines 4" in report

    own_test = repo.root / "recipe_modules/mod/tests/f.py"
    repo.write(own_test, (repo.root / "recipes/r.py").read_text())
    repo("test", "run")


FAULTS = {
    "api.step_data('greet', retcode=1)": "The status is FAILURE, not SUCCESS",
    "api.expect_status('FAILURE')": "The status is SUCCESS, not FAILURE",
    "api.expect_exception('KeyError')": "did not raise KeyError",
    "api.step_data('gret', retcode=0)": "'gret', which did not run; did you mean 'greet'?",
    "api.step_data('nest', retcode=1)": "'nest', a parent step",
    "api.post_check(lambda check, steps: steps['gret'])": "no 'gret'; did you mean 'greet'?",
    "api.post_check(lambda check, steps, n=41: check(n == 42))": "check(n == 42)\n      n = 41",
    "api.post_check(lambda check, steps: check('my hint', 0))": "my hint",
    "api.post_check(lambda check, steps: 1 / 0)": "ZeroDivisionError",
    "api.post_process(lambda check, steps: True)": "use post_check",
    "api.post_process(lambda check, steps: dict(reversed(steps.items())))": "reorder",
}
CHECKS = {
    "MustRun, 'greet'": "MustRun, 'gret'",
    "MustRunRE, 'gr.*', 1, 1": "MustRunRE, '.*', 1, 1",
    "DoesNotRun, 'gret'": "DoesNotRun, 'greet'",
    "DoesNotRunRE, 'eet'": "DoesNotRunRE, 'gre'",
    "StepSuccess, 'greet'": "StepFailure, 'greet'",
    "StepCommandEquals, 'greet', ['echo', 'hi']": "StepCommandEquals, 'greet', ['echo']",
    "StepCommandEmpty, 'nest'": "StepCommandEmpty, 'greet'",
    "StepCommandContains, 'greet', ['hi']": "StepCommandContains, 'greet', ['hi', 'echo']",
    "StepCommandDoesNotContain, 'greet', ['h']": "StepCommandDoesNotContain, 'greet', ['hi']",
    "StepEnvContains, 'greet', {'A': '1'}": "StepEnvContains, 'greet', {'A': '2'}",
    "StepTextEquals, 'nest', 'text'": "StepTextEquals, 'nest', 'tex'",
    "StepTextContains, 'nest', ['ex']": "StepTextContains, 'nest', ['ex', 'no']",
    "HasLog, 'nest', 'log'": "HasLog, 'greet', 'log'",
    "DoesNotHaveLog, 'greet', 'log'": "DoesNotHaveLog, 'nest', 'log'",
    "LogEquals, 'nest', 'log', 'a\\nb'": "LogEquals, 'nest', 'log', 'a'",
    "LogContains, 'nest', 'log', ['b']": "LogContains, 'nest', 'log', ['c']",
    "LogDoesNotContain, 'nest', 'log', ['c']": "LogDoesNotContain, 'nest', 'log', ['b']",
    "PropertyEquals, 'n', 1": "PropertyEquals, 'n', 2",
    "PropertiesDoNotContain, 'm'": "PropertiesDoNotContain, 'n'",
    "StatusSuccess": "StatusAnyFailure",
    "SummaryMarkdown, 'done'": "SummaryMarkdown, 'don'",
    "SummaryMarkdownRE, 'on'": "SummaryMarkdownRE, '^on'",
}


def reports(repo, parts):
    """Runs one test for each piece of test data, and returns what is said of each."""
    body = f"""
        with api.context(env={{'A': 1}}):
            {GREET}
        with api.step.nest('nest') as shown:
            shown.step_text, shown.logs['log'], shown.properties['n'] = 'text', ['a', 'b'], 1
        return RawResult(status='SUCCESS', summary_markdown='done')
    """
    tests = "\n".join(f"yield api.test('{n}', {part}, {DROP})" for n, part in enumerate(parts))
    repo.recipe(body, tests, top="from PB.recipe_engine.result import RawResult")
    blocks = repo("test", "run", "--filter=r", code=1).stdout.split("FAIL r.")[1:]
    said = dict(block.split("\n", 1) for block in blocks)
    return {part: said.get(str(n), "") for n, part in enumerate(parts)}


def test_each_fault_of_a_test_is_explained(repo):
    for part, report in reports(repo, FAULTS).items():
        assert " ".join(FAULTS[part].split()) in " ".join(report.split()), part


def test_each_ready_made_check_can_pass_and_can_fail(repo):
    parts = [f"api.post_process(pp.{check})" for check in [*CHECKS, *CHECKS.values()]]
    failed = ["The check at recipes/r.py:" in report for report in reports(repo, parts).values()]
    assert failed == [False] * len(CHECKS) + [True] * len(CHECKS)


def test_a_crash_shows_the_recipes_frames_alone(repo):
    repo.recipe("api.step('a', ['echo', 1.5])")
    report = repo("test", "train", code=1).stdout
    assert 'recipes/r.py", line 5, in RunSteps' in report
    assert "recipe_lite" not in report
    assert repo.expectations() == {}


def test_what_is_missing_is_refused_by_name(repo):
    missing = {
        "api.step.sub_build": {"body": "try: api.step.sub_build()\nexcept Exception: pass"},
        "api.step(cost=)": {"body": "api.step('a', ['a'], cost=None)"},
        "Path.stem": {"body": "api.path.start_dir.stem"},
        "the module recipe_engine/futures": {"deps": ["recipe_engine/futures"]},
        "the import recipe_engine.config": {"top": "import recipe_engine.config"},
        "recipe_engine.post_process.Filter": {"top": "pp.Filter"},
        "the proto PB.turboci": {"top": "from PB.turboci import x"},
        "PROPERTIES as a dict": {"top": "PROPERTIES = {}"},
        "the test API's json.nothing": {"tests": "yield api.json.nothing"},
        "LUCI's traceback": {
            "body": "{}[0]",
            "tests": "yield api.test('t', api.expect_exception('KeyError'))",
        },
    }
    for n, recipe in enumerate(missing.values()):
        repo.recipe(**{"body": "pass", "name": f"r{n}"} | recipe)
    report = repo("test", "train", code=1).stdout
    for what in missing:
        assert f"recipe_lite does not have {what}" in report
    assert "does not have the command `bundle`" in repo.error("bundle", "--destination=x")
    assert "does not have -O other=." in repo.error("-O", "other=.", "test", "run")
    assert "does not have the option --jobs" in repo.error("test", "run", "--jobs", "2")


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"tests": "yield api.test('a/b')\nyield api.test('a_b')"}, "would share a_b.json"),
        ({"deps": ["nope"]}, "DEPS names scratch/nope"),
        ({"body": f"first = {GREET}\n{GREET}\nfirst.presentation.step_text = ''"}, "was closed"),
        ({"body": "with api.context(env={'A': '5%'}): pass"}, "write %% for a percent sign"),
    ],
)
def test_what_lucis_engine_rejects_is_rejected(repo, recipe, message):
    repo.recipe(**{"body": "pass"} | recipe)
    assert message in repo("test", "train", code=1).stdout


def test_modules_in_a_cycle(repo):
    for name, other in "ab", "ba":
        repo.write(f"recipe_modules/{name}/__init__.py", f"DEPS = ['{other}']")
    assert "cycle: a -> b -> a" in repo("test", "run", code=1).stdout


def test_protos_are_compiled_again_only_when_they_change(sample):
    def known(*pairs):
        return json.loads(sample("run", "--print-properties", "options", *pairs).stdout)

    cache = sample.root / ".recipe_deps" / "lite-protos"
    known()
    written = cache.stat().st_mtime_ns
    known()
    assert cache.stat().st_mtime_ns == written
    cache.write_bytes(cache.read_bytes()[:-9])
    assert known("gain=1") == {"gain": 1}

    proto = sample.root / "recipes/options.proto"
    source = proto.read_text()
    proto.write_text(source.replace("gain", "loss"))
    assert known("loss=1") == {"loss": 1}
    proto.write_text(source.replace("double", "duble"))
    assert f'{proto}:10:3: "duble" is not defined' in sample.error("test", "run")
    proto.write_text(source.replace("sample.options", "options"))
    assert "must say `package recipes.sample.options;`" in sample.error("test", "run")


def test_a_proto_inside_a_recipe(repo):
    source = """
        from PB.recipes.scratch.r import Input as PROPERTIES
        INLINE_PROPERTIES_PROTO = "message Input { int32 n = 1; }"
        RunSteps = GenTests = None
    """
    repo.write("recipes/r.py", source)
    assert json.loads(repo("run", "--print-properties", "r", "n=4").stdout) == {"n": 4}
