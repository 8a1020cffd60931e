"""The local CIPD store's packages, against the real `cipd` client."""

import json
import os
import subprocess
import sys

import pytest

INDEX_1 = {
    "format_version": 1,
    "instances": {"-id": {"metadata": ["seed:0"], "tags": ["version:1"]}},
    "refs": {},
}


@pytest.fixture
def local(repo, tmp_path):
    def run(*args):
        script, out = (
            repo / "recipe_modules/cipd_util/resources/local_cipd.py",
            tmp_path / "out.json",
        )
        cmd = [sys.executable, script, tmp_path / "store", *args, "-json-output", out]
        done = subprocess.run(cmd, capture_output=True)
        answer = json.loads(out.read_text())
        assert (done.returncode, done.stderr) == (int("error" in answer), b"")
        return answer

    return run


@pytest.fixture
def index(tmp_path):
    path = tmp_path / "store/a/+/index.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(INDEX_1))
    return path


def build_args(tree, file):
    return "pkg-build", "-in", tree, "-name", "a/b", "-out", file, "-install-mode", "copy"


def test_cipd_inspects_and_deploys_our_package(luci, local, tree, tmp_path, contents):
    ours, theirs = tmp_path / "ours.cipd", tmp_path / "theirs.cipd"
    pin = local(*build_args(tree, ours))["result"]
    luci("cipd", *build_args(tree, theirs))

    listing = luci("cipd", "pkg-inspect", ours, "-json-output", tmp_path / "pin.json")
    assert json.loads((tmp_path / "pin.json").read_text())["result"] == pin

    def files(text):
        return text.partition("Package files:")[2]

    assert "bin/llvm" in files(listing)
    assert files(listing) == files(luci("cipd", "pkg-inspect", theirs))

    luci("cipd", "pkg-deploy", ours, "-root", tmp_path / "site")
    assert contents(tmp_path / "site") == contents(tree)
    assert (tmp_path / "site/Zebra").stat().st_mtime >= (tree / "Zebra").stat().st_mtime


def test_an_instance_depends_on_content_alone(local, tree, tmp_path):
    def instance():
        return local(*build_args(tree, tmp_path / "p.cipd"))["result"]["instance_id"]

    first = instance()
    os.utime(tree / "Zebra", (10**9, 10**9))
    (tree / "Zebra").chmod(0o600)
    assert instance() == first
    (tree / "Zebra").write_text("changed")
    assert instance() != first


def test_reads_and_extends_an_index_in_format_1(local, index):
    assert local("search", "a", "-tag", "version:1")["result"] == [
        {"package": "a", "instance_id": "-id"}
    ]
    assert local("search", "missing", "-tag", "version:1")["result"] == []
    local("set-ref", "a", "-version", "-id", "-ref", "latest")
    assert json.loads(index.read_text()) == INDEX_1 | {"refs": {"latest": "-id"}}
    assert "no instance other" in local("set-tag", "a", "-version", "other", "-tag", "k:v")["error"]


@pytest.mark.parametrize(
    ("text", "message"), [("{", "is damaged"), ('{"format_version": 2}', "has format 2")]
)
def test_an_unreadable_index_is_named_and_left_alone(local, index, text, message):
    index.write_text(text)
    assert message in local("set-ref", "a", "-version", "-id", "-ref", "latest")["error"]
    assert index.read_text() == text
