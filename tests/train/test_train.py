import re
import shutil
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mlinline import MlinlineError, Policy
from mlinline.compile import pool
from mlinline.compile.local import LocalPool
from mlinline.corpus import store
from mlinline.inlining.labels import LABEL
from mlinline.model import Place, shipped
from mlinline.support.progress import SILENT
from mlinline.train import counterfactual, imitation, ppo
from mlinline.train.fitting import FloatNetwork
from mlinline.train.rounds import Job
from mlinline.train.scoreboard import hold_out
from mlinline.train.settings import Imitation, Labelling

QUICK = Labelling(first_effort=0.1, effort=0.1, least_steps=1)


def sizes(summary):
    return [point["estimate"]["policy_bytes"] for point in summary["curve"]]


def test_the_clone_repeats_the_heuristic(cli, demo_trace, tmp_path):
    assert cli.json("warmstart", demo_trace, "--clone", "--out", tmp_path / "a")["agreement"] > 0.98


def test_the_default_warm_start_is_the_shipped_policy(cli, demo_trace, tmp_path):
    cli("warmstart", demo_trace, "--out", tmp_path / "start")
    assert Policy.load(tmp_path / "start").digest == shipped().digest


def test_fixed_point_loses_nothing_on_the_way_back():
    assert FloatNetwork.of(shipped().bare).rounded().digest == shipped().bare.digest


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
    assert provenance["settings"]["labelling"]["anchor_share"] == 0.3


def test_only_modules_that_gave_no_labels_count_as_held_out(demo_training):
    held_out = [point["held_out"] for point in demo_training["curve"]]
    assert [each["baseline_bytes"] > 0 for each in held_out] == [True, True, True, False, False]
    assert demo_training["best_round"] > 2 and demo_training["held_out"] == held_out[2]


def test_a_trained_policy_has_a_bare_network_no_worse_than_the_shipped_one(
    cli, demo_corpus, demo_policy, tmp_path
):
    networks = Policy.load(demo_policy).networks
    assert networks[Place.SLOT].is_bare and not networks[Place.COMPILE].is_bare

    def estimate(network):
        Policy.of(network).save(file := tmp_path / network.digest)
        options = ["--policy", file, "--out", f"{file}.tuned", "--rounds=0"]
        return cli.json("tune", demo_corpus, *options)["estimate"]["policy_bytes"]

    assert estimate(networks[Place.SLOT]) <= estimate(shipped().bare)


def test_a_round_that_loses_is_neither_kept_nor_searched_from(
    compiler, demo_corpus, demo_policy, monkeypatch, tmp_path
):
    def ruin(self, *_):
        return replace(self, weights=[(-matrix, -bias) for matrix, bias in self.weights])

    monkeypatch.setattr(FloatNetwork, "fit", ruin)
    start, corpus = Policy.load(demo_policy), store.load(demo_corpus)
    settings = Imitation(labelling=QUICK, labelling_visits=1, effort=0.1, passes=0)
    with closing(LocalPool(compiler, 2)) as workers:
        job = Job(corpus, start, tmp_path / "policy", workers, None, 2, 0, SILENT)
        summary = imitation.train(job, settings)
    first, ruined, last = (point.estimate.policy_bytes for point in summary.curve)
    assert ruined > first == last == summary.estimate.policy_bytes
    assert Policy.load(job.out).digest == start.digest


@pytest.mark.long
def test_jobs_do_not_change_the_policy(cli, train_demo, demo_warmstart, demo_policy, tmp_path):
    assert Policy.load(demo_policy).digest != Policy.load(demo_warmstart).digest
    done = cli(*train_demo, "--jobs=5", "--out", tmp_path)
    assert (tmp_path / "policy.safetensors").read_bytes() == demo_policy.read_bytes()
    assert "bytes saved so far" in done.stderr


def test_the_budget_ends_training(compiler, data, monkeypatch, tmp_path):
    """On a clock that only fitting moves, by 1,000 s each time."""
    fits, fit, real = [], FloatNetwork.fit, time.monotonic
    monkeypatch.setattr(FloatNetwork, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    monkeypatch.setattr(time, "monotonic", lambda: real() + 1000 * len(fits))
    corpus = store.load(data / "formats/corpus-1")
    with closing(LocalPool(compiler, 1)) as workers:
        job = Job(corpus, Policy.shipped(), tmp_path / "policy", workers, 3500, 10, 0, SILENT)
        summary = counterfactual.train(job, QUICK)
    assert summary.rounds == len(fits) == 3


def test_a_budget_holds_a_round_or_says_what_one_needs(compiler, data, monkeypatch, tmp_path):
    """On a clock that each pass over the modules moves by 1,000 s."""
    passes, each, real = [], pool.each, time.monotonic

    def counted(*arguments):
        results = each(*arguments)
        passes.append(1)
        return results

    monkeypatch.setattr(pool, "each", counted)
    monkeypatch.setattr(time, "monotonic", lambda: real() + 1000 * len(passes))
    corpus = store.load(data / "formats/corpus-1")
    with closing(LocalPool(compiler, 1)) as workers:

        def train(budget_s, may_overrun=False):
            out = tmp_path / f"policy{len(passes)}"
            job = Job(corpus, shipped(), out, workers, budget_s, 1, 0, SILENT)
            job = replace(job, may_overrun=may_overrun)
            return imitation.train(job, Imitation(labelling=QUICK))

        with pytest.raises(MlinlineError, match="500 s is too short") as refusal:
            train(500)
        start_only = train(2500)
        assert start_only.rounds == 0
        for advice in str(refusal.value), start_only.warnings[0]:
            assert train(int(re.search(r"about (\d+) s", advice)[1])).rounds == 1
        assert train(500, may_overrun=True).rounds == 1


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
    learner = ppo._Learner(shipped().bare)
    (before,) = learner.model.rounded().scores(logs[0]["features"])
    learner.fit([ppo._Episodes([], 1, logs, [100, 200])], 1, SimpleNamespace(seed=0))
    (after,) = learner.model.rounded().scores(logs[0]["features"])
    assert after > before if better else after < before


def test_a_broken_module_is_set_aside(cli, demo_corpus, tmp_path):
    corpus = shutil.copytree(demo_corpus, tmp_path / "corpus")
    (corpus / "main.cpp.bc").write_bytes(b"BC\xc0\xde")
    summary = cli.json("train", corpus, "--out", tmp_path / "out", "--rounds=0")
    assert summary["set_aside"] == ["main.cpp"]
