"""A prod build that stops after any write to CIPD, and the rerun that follows it."""

import json
import os
import shutil
import sys
import zipfile

import pytest

PACKAGES = ("m", "m/linux", "m/mac")
# Three registrations, two tags, three refs, and the mark of completion.
WRITES = 9
PROD = {
    "$recipe_engine/buildbucket": {
        "build": {"id": "1", "builder": {"project": "p", "bucket": "prod", "builder": "b"}}
    }
}

# Stands in for the service: the local store, copied after each write.
CIPD = """#!/bin/sh
"$PYTHON" "$LOCAL_CIPD" "$STORE" "$@" || exit
case $1 in pkg-register | set-*) cp -R "$STORE" "$COPIES/$(($(ls "$COPIES" | wc -l) + 1))" ;; esac
"""


@pytest.fixture(scope="module")
def publish(run_recipe, repo, tmp_path_factory):
    """Publishes a model into a store. Returns the output, and the folder of the store's states."""
    tools = tmp_path_factory.mktemp("bin")
    (tools / "cipd").write_text(CIPD)
    (tools / "cipd").chmod(0o755)

    def run(store, model, revision="r"):
        copies = tmp_path_factory.mktemp("copies")
        env = {
            "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
            "PYTHON": sys.executable,
            "LOCAL_CIPD": str(repo / "recipe_modules/cipd_util/resources/local_cipd.py"),
            "STORE": str(store),
            "COPIES": str(copies),
        }
        properties = PROD | {"model": model, "revision": revision}
        workdir = tmp_path_factory.mktemp("work")
        return run_recipe("release:examples/publish", workdir, properties, env=env), copies

    return run


@pytest.fixture(scope="module")
def states(publish, tmp_path_factory):
    _, copies = publish(tmp_path_factory.mktemp("store"), "first")
    assert len(list(copies.iterdir())) == WRITES
    return copies


def models(store, version):
    """What each package's instances of that tag or ref hold."""
    found = []
    for package in PACKAGES:
        folder = store / package / "+"
        if not (folder / "index.json").exists():
            continue
        index = json.loads((folder / "index.json").read_text())
        for name, entry in index["instances"].items():
            if version in entry["tags"] or index["refs"].get(version) == name:
                with zipfile.ZipFile(folder / f"{name}.cipd") as archive:
                    found.append(archive.read("model").decode())
    return found


@pytest.mark.parametrize("writes", range(1, WRITES + 1))
def test_a_rerun_leaves_one_whole_release(publish, states, tmp_path, writes):
    store = shutil.copytree(states / str(writes), tmp_path / "store")
    if models(store, "latest"):
        assert models(store, "git_revision:r") == ["first"] * 3
    winner = "first" if models(store, "git_revision:r") else "second"

    output, _ = publish(store, "second")

    assert models(store, "git_revision:r") == models(store, "latest") == [winner] * 3
    assert ("Published 3 packages" in output) == (winner == "second")


def test_a_rerun_of_an_old_revision_does_not_take_latest_back(publish, states, tmp_path):
    store = shutil.copytree(states / str(WRITES), tmp_path / "store")
    publish(store, "newer", revision="s")
    _, copies = publish(store, "first")
    assert not list(copies.iterdir())
    assert models(store, "latest") == ["newer"] * 3
