import shutil

from mlinline import Policy
from mlinline.corpus import store
from mlinline.train.network import Network
from mlinline.train.scoreboard import hold_out


def sizes(summary):
    return [point["estimate"]["policy_bytes"] for point in summary["curve"]]


def test_the_clone_repeats_the_heuristic(cli, demo_trace, tmp_path):
    assert cli.json("warmstart", demo_trace, "--clone", "--out", tmp_path / "a")["agreement"] > 0.98


def test_the_default_warm_start_is_the_shipped_policy(cli, demo_trace, tmp_path):
    cli("warmstart", demo_trace, "--out", tmp_path / "start")
    assert Policy.load(tmp_path / "start").digest == Policy.shipped().digest


def test_fixed_point_loses_nothing_on_the_way_back():
    assert Network.of(Policy.shipped()).policy().digest == Policy.shipped().digest


def test_training_gains_and_keeps_the_best(demo_training, demo_policy, demo_corpus):
    estimate = demo_training["estimate"]
    assert estimate["policy_bytes"] == min(sizes(demo_training)) < 0.95 * estimate["baseline_bytes"]
    assert [point["round"] for point in demo_training["curve"]] == [0, 1, 2]
    assert 0 < demo_training["held_out"]["baseline_bytes"] < estimate["baseline_bytes"]
    assert len(hold_out(store.load(demo_corpus).modules)) == 1
    provenance = Policy.load(demo_policy).provenance
    assert provenance["round"] == demo_training["best_round"]
    assert provenance["corpus_digest"] == store.load(demo_corpus).digest


def test_jobs_do_not_change_the_policy(cli, demo_corpus, demo_warmstart, demo_policy, tmp_path):
    options = ["--warmstart", demo_warmstart, "--rounds=2", "--jobs=5"]
    done = cli("train", demo_corpus, *options, "--out", tmp_path)
    assert (tmp_path / "policy.safetensors").read_bytes() == demo_policy.read_bytes()
    assert "bytes saved so far" in done.stderr


def test_the_budget_ends_training(cli, demo_corpus, tmp_path):
    done = cli("train", demo_corpus, "--out", tmp_path, "--budget=12", "--rounds=100000")
    assert " s left" in done.stderr
    assert Policy.load(tmp_path / "policy.safetensors").provenance["stage"] == "train"


def test_ppo_moves_the_policy(cli, demo_corpus, demo_warmstart, tmp_path):
    options = ["--warmstart", demo_warmstart, "--algorithm=ppo", "--rounds=2"]
    summary = cli.json("train", demo_corpus, *options, "--out", tmp_path)
    assert summary["stage"] == "ppo"
    assert len(set(sizes(summary))) > 1


def test_a_broken_module_is_set_aside(cli, demo_corpus, tmp_path):
    corpus = shutil.copytree(demo_corpus, tmp_path / "corpus")
    (corpus / "main.cpp.bc").write_bytes(b"BC\xc0\xde")
    summary = cli.json("train", corpus, "--out", tmp_path / "out", "--rounds=0")
    assert summary["set_aside"] == ["main.cpp"]
