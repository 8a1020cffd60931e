import shlex
import shutil
from pathlib import Path

import pytest

from mlinline.model import Policy
from mlinline.model.network import HEURISTIC
from mlinline.toolchain import symbols


@pytest.fixture(scope="session")
def heuristic(tmp_path_factory):
    """A policy that gives the heuristic's own answer."""
    file = tmp_path_factory.mktemp("heuristic") / "policy"
    Policy.of(HEURISTIC).save(file)
    return file


@pytest.fixture
def project(data, tree):
    """A library, two programs and a firmware, with the build files of four systems."""
    shutil.copytree(data / "tally", tree.root, dirs_exist_ok=True)
    return tree


@pytest.fixture
def user(cli, project, toolchain, tmp_path, heuristic):
    return User(cli, project, toolchain, tmp_path, heuristic)


class User:
    def __init__(self, cli, tree, toolchain, folder, heuristic):
        self.cli, self.tree, self.toolchain, self.heuristic = cli, tree, toolchain, heuristic
        self.recording, self.out = folder / "recording", folder / "out"

    def record(self, *command, **options):
        argv = ["record", "--json", "--out", self.recording, "--", *command]
        return self.cli(*argv, cwd=self.tree.root, **options)

    def judge(self, build, *options, code=None):
        """Also checks that the heuristic gains exactly nothing, and that the tree is left alone."""
        before, arguments = self.tree.snapshot(), ["evaluate", build, "--out", self.out]
        same = self.cli.json(*arguments, "--policy", self.heuristic)
        assert same["baseline_bytes"] == same["policy_bytes"] and same["decisions"] > 0
        report = self.cli.json(*arguments, *options, code=code)
        assert self.tree.snapshot() == before
        assert report["baseline_bytes"] == same["baseline_bytes"] != report["policy_bytes"]
        return report

    def agrees(self, report, key, folder):
        folder = self.tree.root / folder
        sizes = {row["name"]: row[key] for row in report["binaries"]}
        assert sizes == {n: symbols.text_bytes(self.toolchain, folder / n) for n in sizes}

    def agrees_by_hand(self, report, folder, build):
        """`build` makes the project afresh in `folder`, with the flags that it is given."""
        self.agrees(report, "baseline_bytes", folder)
        build(shlex.split(report["flags"]))
        self.agrees(report, "policy_bytes", Path(folder))
