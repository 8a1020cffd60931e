"""Holds recipe_lite to LUCI's engine. CONTRIBUTING.md says how to run it."""

import json
import os
import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.unserved


@pytest.fixture
def checkout():
    path = os.environ.get("MLINLINE_UPSTREAM_ENGINE")
    if not path:
        pytest.skip("set MLINLINE_UPSTREAM_ENGINE to a checkout of luci/recipes-py")
    return Path(path).absolute()


@pytest.mark.parametrize("which", ["ours", "sample"])
def test_upstream_passes_and_writes_the_same_bytes(request, checkout, which, tmp_path):
    repo = request.getfixturevalue(which)
    # LUCI's engine takes a bracket in its path for a glob, and then measures no coverage.
    repo.root = repo.root.rename(tmp_path / "plain")
    committed = repo.expectations()
    assert committed

    for flags in [], ["-O", f"recipe_engine={checkout}"]:
        repo.engine_flags = flags
        for path in committed:
            path.unlink()
        repo("test", "train")
        assert repo.expectations() == committed
    assert "TESTS OK" in repo("test", "run").stdout
    repo("lint")
    listed = repo("test", "list").stdout
    repo.engine_flags = []
    assert repo("test", "list").stdout == listed


def test_upstream_runs_for_real_with_yaml_properties(checkout, sample, tmp_path):
    sample.engine_flags = [f"-Orecipe_engine={checkout}"]
    run = ["run", "--workdir", tmp_path / "work"]
    sample(*run, "files")
    file = sample.write("p.yaml", "revision: 0123\nnum_rounds: 3\n")
    output = sample(*run, f"--properties-file={file}", "options").stdout
    assert f"@@@SET_BUILD_PROPERTY@revision@{json.dumps('0123')}@@@" in output


def test_upstreams_module_tests_pass_or_are_refused_by_name(checkout):
    conformance = runpy.run_path(str(Path(__file__).with_name("conformance.py")))
    passed, refused, wrong = conformance["run"](checkout)
    assert wrong == {}
    assert len(passed) >= 43
    assert refused
