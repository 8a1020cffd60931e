import json
import shutil
from dataclasses import replace

import pytest

from mlinline import Policy
from mlinline.compile.rollout import Session
from mlinline.corpus import store
from mlinline.inlining import flips
from mlinline.train import descent


@pytest.fixture(scope="module")
def tuned(cli, demo_corpus, demo_policy, tmp_path_factory):
    out = tmp_path_factory.mktemp("tuned") / "tuned.safetensors"
    return cli.json("tune", demo_corpus, "--policy", demo_policy, "--out", out, "--rounds=3")


def test_tuning_shrinks_the_real_link(cli, demo_build, demo_training, tuned, tmp_path):
    report = cli.json(
        "evaluate", demo_build, "--policy", tuned["policy"], "--out", tmp_path, "--check=./demo"
    )
    before, after = tuned["estimate"]["baseline_bytes"], tuned["estimate"]["policy_bytes"]
    assert after < demo_training["estimate"]["policy_bytes"]
    assert report["baseline_bytes"] - report["policy_bytes"] == pytest.approx(
        before - after, rel=0.1
    )


def test_the_plugin_repeats_what_the_search_found(cli, demo_corpus, tuned, tmp_path):
    options = ["--policy", tuned["policy"], "--out", tmp_path / "again", "--rounds=0"]
    assert cli.json("tune", demo_corpus, *options)["estimate"] == tuned["estimate"]
    assert tuned["sites"] > 0


@pytest.mark.parametrize(("change", "applies"), [("", True), ("x * 7", False)])
def test_changed_code_falls_back_to_the_network(cli, compiler, tmp_path, change, applies):
    def session_of(name, expression):
        folder = tmp_path / name
        folder.mkdir()
        (folder / "a.c").write_text(
            f"int g(int x) {{ return {expression}; }} int f(int x) {{ return g(x); }}"
        )
        row = {"directory": ".", "file": "a.c", "command": "cc -Oz -c a.c"}
        (folder / "db").write_text(json.dumps([row]))
        cli("corpus", folder / "db", "--out", folder / "corpus")
        return Session.open(compiler, store.load(folder / "corpus").modules[0])

    with session_of("old", "x * 5") as session:
        rollout = session.compile(flips.NEVER, {(1, 0): "1"})
        policy = replace(flips.NEVER, sites=descent.sites_for(session, flips.NEVER, rollout))
    with session_of("new", change or "x * 5") as session:
        assert session.compile(policy).decisions["action"].tolist() == [applies]


@pytest.mark.long
def test_sites_are_labels_for_training(cli, demo_corpus, tuned, tmp_path):
    replace(Policy.load(tuned["policy"]), sites={}).save(tmp_path / "plain")
    shutil.copy(tuned["policy"], tmp_path / "tuned")
    plain, taught = (
        cli.json(
            "train",
            demo_corpus,
            "--warmstart",
            tmp_path / name,
            "--rounds=1",
            "--out",
            tmp_path / "out",
        )
        for name in ("plain", "tuned")
    )
    assert taught["labels"] > plain["labels"]
    assert not Policy.load(taught["policy"]).sites
