"""Runs the tests of LUCI's own modules under recipe_lite, against LUCI's expectation files.

Usage: python3 tests/recipe_lite/conformance.py PATH_TO_RECIPES_PY
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

RECIPES_PY = Path(__file__).parents[2] / "recipes.py"


def _recipes_py(repo, engine, *arguments):
    argv = [sys.executable, RECIPES_PY, "--package", repo / "infra/config/recipes.cfg", *arguments]
    env = os.environ | {"MLINLINE_ENGINE": engine}
    return subprocess.run(argv, cwd=repo, env=env, capture_output=True, text=True)


def _list_cases(checkout, scratch):
    # A copy, because LUCI's engine writes into the repository that it works on.
    copy = scratch / "whole"
    shutil.copytree(checkout, copy, ignore=shutil.ignore_patterns(".git", ".recipe_deps"))
    entry = copy / "recipe_engine/main.py"
    argv = ["vpython3", "-vpython-spec", copy / ".vpython3", entry]
    argv += ["--package", copy / "infra/config/recipes.cfg", "test", "list"]
    names = subprocess.run(argv, check=True, capture_output=True, text=True).stdout.splitlines()
    return [name for name in names if ":" in name.partition(".")[0]]


def _copy_tests_alone(checkout, repo):
    """Leaves the modules' code behind, so that the tests find recipe_lite's in its place."""
    # One proto that does not compile would stop every test. This one imports Tricium's.
    ignore = shutil.ignore_patterns("enforce_comments_num_limit.proto")
    for kind in "tests", "examples", "run":
        for folder in checkout.glob(f"recipe_modules/*/{kind}"):
            shutil.copytree(folder, repo / folder.relative_to(checkout), ignore=ignore)
            (repo / folder.relative_to(checkout)).with_name("__init__.py").touch()
    config = {"repo_name": "recipe_engine", "no_docs": True, "enforce_test_expected_status": True}
    (repo / "infra/config").mkdir(parents=True)
    (repo / "infra/config/recipes.cfg").write_text(json.dumps(config))


def run(checkout):
    """Returns the cases that pass, those refused by name, and the others with their reports."""
    with tempfile.TemporaryDirectory() as scratch:
        cases = _list_cases(checkout, Path(scratch))
        repo = Path(scratch, "tests")
        _copy_tests_alone(checkout, repo)
        output = _recipes_py(repo, "lite", "test", "run", "--filter", "*").stdout
    reports = dict(re.findall(r"^FAIL (.*)\n((?:  .*\n)*)", output, re.MULTILINE))
    passed, refused, wrong = [], {}, {}
    for case in cases:
        # A recipe that does not load fails once, for all of its cases.
        report = reports.get(case) or reports.get(case.partition(".")[0])
        if not report:
            passed.append(case)
        elif missing := re.search(r"recipe_lite does not have (.*?)\. If ", report):
            refused[case] = missing[1]
        else:
            wrong[case] = report
    assert f"\n{len(passed)} passed" in output, output
    return passed, refused, wrong


if __name__ == "__main__":
    passed, refused, wrong = run(Path(sys.argv[1]))
    for case, missing in refused.items():
        print(f"{case}: lacks {missing}")
    for case, report in wrong.items():
        print(f"WRONG {case}\n{report}")
    print(f"{len(passed)} pass, {len(refused)} are refused by name, {len(wrong)} are wrong")
    sys.exit(bool(wrong))
