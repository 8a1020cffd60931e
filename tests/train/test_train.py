import re
import shutil
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mlinline import Policy
from mlinline.compile.local import LocalPool
from mlinline.corpus import store
from mlinline.inlining.labels import LABEL
from mlinline.support.progress import SILENT
from mlinline.train import counterfactual, ppo
from mlinline.train.fitting import Network
from mlinline.train.method import Method
from mlinline.train.rounds import Job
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
    # The warm start is round 0, and gains by itself.
    assert estimate["policy_bytes"] < 0.995 * sizes(demo_training)[0]
    assert [point["round"] for point in demo_training["curve"]] == [0, 1, 2, 3, 4]
    assert 0 < demo_training["held_out"]["baseline_bytes"] < estimate["baseline_bytes"]
    assert len(hold_out(store.load(demo_corpus))) == 1
    provenance = Policy.load(demo_policy).provenance
    assert provenance["round"] == demo_training["best_round"]
    assert provenance["corpus_digest"] == store.load(demo_corpus).digest


def test_a_round_that_loses_is_not_kept(compiler, demo_corpus, demo_policy, monkeypatch, tmp_path):
    def ruin(self, *_):
        return replace(self, weights=[(-matrix, -bias) for matrix, bias in self.weights])

    monkeypatch.setattr(Network, "fit", ruin)
    start, corpus = Policy.load(demo_policy), store.load(demo_corpus)
    with closing(LocalPool(compiler, 2)) as workers:
        job = Job(corpus, tmp_path / "policy", workers, None, 1, 0, SILENT)
        summary = counterfactual.train(job, start, Method(0.1, 0.1, 0.1, 1))
    first, last = (point.estimate.policy_bytes for point in summary.curve)
    assert last > first == summary.estimate.policy_bytes
    assert Policy.load(job.out).digest == start.digest


def test_jobs_do_not_change_the_policy(cli, train_demo, demo_warmstart, demo_policy, tmp_path):
    assert Policy.load(demo_policy).digest != Policy.load(demo_warmstart).digest
    done = cli(*train_demo, "--jobs=5", "--out", tmp_path)
    assert (tmp_path / "policy.safetensors").read_bytes() == demo_policy.read_bytes()
    assert "bytes saved so far" in done.stderr


def test_the_budget_ends_training(compiler, data, monkeypatch, tmp_path):
    """On a clock that only fitting moves, by 1,000 s each time."""
    fits, fit, real = [], Network.fit, time.monotonic
    monkeypatch.setattr(Network, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    monkeypatch.setattr(time, "monotonic", lambda: real() + 1000 * len(fits))
    corpus, method = store.load(data / "formats/corpus-1"), Method(1, 1, 0.1, 1)
    with closing(LocalPool(compiler, 1)) as workers:
        job = Job(corpus, tmp_path / "policy", workers, 3500, 10, 0, SILENT)
        summary = counterfactual.train(job, Policy.shipped(), method)
    assert summary.rounds == len(fits) == 3


def test_the_budget_option_reaches_the_search(cli, data, tmp_path):
    options = ["--out", tmp_path, "--budget=5000", "--rounds=0"]
    progress = cli("train", data / "formats/corpus-1", *options).stderr
    assert re.search(r", (5000|49\d\d) s left", progress)


@pytest.mark.long
def test_ppo_keeps_its_best_round(cli, demo_corpus, demo_warmstart, tmp_path):
    """Its first rounds can make the program larger."""
    options = ["--warmstart", demo_warmstart, "--algorithm=ppo", "--rounds=2"]
    summary = cli.json("train", demo_corpus, *options, "--out", tmp_path)
    assert summary["stage"] == "ppo" and len(set(sizes(summary))) > 1
    assert summary["estimate"]["policy_bytes"] <= sizes(summary)[0]


@pytest.mark.parametrize("better", [False, True])
def test_ppo_learns_the_answer_of_the_smaller_episode(better):
    logs = [np.zeros(1, LABEL) for _ in range(2)]
    logs[0]["action"], logs[1]["action"] = better, not better
    learner = ppo._Learner(Policy.shipped())
    (before,) = learner.network.policy().scores(logs[0]["features"])
    learner.fit([ppo._Episodes([], 1, logs, [100, 200])], 1, SimpleNamespace(seed=0))
    (after,) = learner.network.policy().scores(logs[0]["features"])
    assert after > before if better else after < before


def test_a_broken_module_is_set_aside(cli, demo_corpus, tmp_path):
    corpus = shutil.copytree(demo_corpus, tmp_path / "corpus")
    (corpus / "main.cpp.bc").write_bytes(b"BC\xc0\xde")
    summary = cli.json("train", corpus, "--out", tmp_path / "out", "--rounds=0")
    assert summary["set_aside"] == ["main.cpp"]
