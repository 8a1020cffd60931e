import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

collect_ignore = ["sample"]


class Repo:
    """A recipe repository in a scratch folder, driven through the real recipes.py."""

    def __init__(self, root):
        self.root = root
        self.env = os.environ | {"MLINLINE_ENGINE": "lite"}
        self.engine_flags = []

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def recipe(self, body, tests="yield api.test('basic')", name="r", deps=(), top=""):
        """Writes a recipe from the bodies of RunSteps and GenTests."""
        modules = ("context", "file", "json", "path", "raw_io", "step", "time")
        deps = [*(f"recipe_engine/{module}" for module in modules), *deps]
        run, tests = (textwrap.indent(textwrap.dedent(t).strip(), "    ") for t in (body, tests))
        head = f"from recipe_engine import post_process as pp\nDEPS = {deps}\n{top}\n"
        text = f"{head}def RunSteps(api):\n{run}\ndef GenTests(api):\n{tests}\n"
        self.write(f"recipes/{name}.py", text)

    def argv(self, *arguments):
        package = ["--package", self.root / "infra/config/recipes.cfg"]
        return [sys.executable, ROOT / "recipes.py", *self.engine_flags, *package, *arguments]

    def __call__(self, *arguments, code=0, stdin=""):
        done = subprocess.run(
            self.argv(*arguments),
            cwd=self.root,
            env=self.env,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def error(self, *arguments):
        """Returns the message of a command that must be turned down."""
        done = self(*arguments, code=2)
        assert done.stdout == ""
        assert done.stderr.count("error: ") == 1, done.stderr
        return done.stderr

    def expectations(self):
        return {path: path.read_bytes() for path in self.root.rglob("*.expected/*")}


def _copy_sample(folder):
    shutil.copytree(HERE / "sample", folder, ignore=shutil.ignore_patterns(".recipe_deps"))
    return Repo(folder)


@pytest.fixture
def sample(tmp_path):
    # The odd name is there to trip up quoting and glob patterns.
    return _copy_sample(tmp_path / "my [sample] é")


@pytest.fixture(scope="module")
def shared_sample(tmp_path_factory):
    return _copy_sample(tmp_path_factory.mktemp("shared") / "sample")


@pytest.fixture(scope="session")
def _compiled_empty_repo(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("empty"))
    config = {"repo_name": "scratch", "no_docs": True, "enforce_test_expected_status": True}
    repo.write("infra/config/recipes.cfg", json.dumps(config))
    repo("test", "list")
    return repo.root


@pytest.fixture
def repo(tmp_path, _compiled_empty_repo):
    """A repository without recipes."""
    return Repo(shutil.copytree(_compiled_empty_repo, tmp_path / "repo"))


@pytest.fixture
def ours(tmp_path):
    """A copy of this project's recipes."""
    for name in "infra", "recipes", "recipe_modules", "recipe_proto":
        shutil.copytree(ROOT / name, tmp_path / "ours" / name)
    return Repo(tmp_path / "ours")
