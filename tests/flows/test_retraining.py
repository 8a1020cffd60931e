"""Several code bases in one verdict, and training that goes on from the policy in use."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlinline import FEATURES, MlinlineError, Policy
from mlinline.compile import following
from mlinline.corpus import panel, store
from mlinline.flows import code_bases, corpora, training
from mlinline.gate.candidate import Candidate, Cell
from mlinline.gate.trial import Gate
from mlinline.gate.verdict import Group, Marks, Verdict
from mlinline.model import shipped
from mlinline.model.features import ALL_FEATURES
from mlinline.model.network import HEURISTIC
from mlinline.train import forest
from mlinline.train.fitting import Examples, FloatNetwork, with_plugin_features
from mlinline.train.scoreboard import hold_out

SOURCE = """
#include <stdio.h>
static int scaled(int x) { return x * NUMBER + 1; }
static void report(int n) { puts("a"); if (n) puts("b"); printf("%d", scaled(n)); puts("c"); }
int main(int n, char **v) { report(n); report(scaled(n)); report(n - 2); return 0; }
"""


@pytest.fixture(scope="module")
def recorded(cli, toolchain, tmp_path_factory):
    top = tmp_path_factory.mktemp("code bases")

    def record(name, *flags):
        if not (top / name).exists():
            (source := top / f"{name} source").mkdir()
            (source / "a.c").write_text(SOURCE.replace("NUMBER", str(len(name) + 2)))
            argv = [toolchain.clang, "-Oz", *flags, "a.c", "-o", "app"]
            cli("record", "--out", top / name, "--", *argv, cwd=source)
        return top / name

    return record


def test_a_held_out_build_is_judged_and_never_trained_on(cli, recorded, tmp_path):
    builds = [recorded("one"), recorded("three"), "--held-out", recorded("unseen")]
    report = cli.json("run", *builds, "--rounds=1", "--check={build}/app", "--out", tmp_path)
    assert list(store.load(tmp_path / "corpus").code_bases) == ["one", "three"]
    assert [each["held_out"] for each in report["code_bases"]] == [False, False, True]
    baseline, *others = (each["programs"] for each in report["candidates"])
    assert list(baseline) == ["one/app", "three/app", "unseen/app"] and report["check"] == "passed"
    winner = {row["name"]: row["policy_bytes"] for row in report["binaries"]}
    assert winner in others and winner["unseen/app"] <= baseline["unseen/app"]
    gain = 100 * (1 - winner["unseen/app"] / baseline["unseen/app"])
    assert report["mean_gain_percent"] == pytest.approx(gain, abs=0.01)
    assert (tmp_path / "code_bases/unseen/policy/app").is_file()
    assert "unseen/app (held out)" in (tmp_path / "report.html").read_text()


def test_each_entry_of_a_list_has_its_own_check(cli, recorded, tmp_path):
    rows = [{"build": str(recorded("one"))}, {"build": str(recorded("three")), "check": ["false"]}]
    (tmp_path / "list.json").write_text(json.dumps({"code_bases": rows}))
    Policy.of(HEURISTIC).save(policy := tmp_path / "same")
    options = ["--policy", policy, "--out", tmp_path / "out"]
    report = cli.json("evaluate", tmp_path / "list.json", *options, code=1)
    assert report["failures"] == ["three: the check exited with 1"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no code base"),
        ([{"build": "one", "Held_Out": True}], "unknown field `Held_Out`.* held_out"),
        ([{"build": "one", "check": "make test"}], r"Expected `array.*\.check"),
        ([{"build": "one", "repeats": 1}], r">= 5.*\.repeats"),
        ([{"build": "one", "max_slowdown_percent": float("nan")}], r">= 0.*\.max_slow"),
        ([{"build": "one"}, {"build": "./one", "name": "b"}], "two code bases have the build"),
        ([{"build": "one", "name": "../x"}], "cannot name"),
        ([{"build": "absent"}], "neither a recording nor"),
    ],
)
def test_a_faulty_list_is_refused(recorded, rows, message):
    (file := recorded("one").with_name("list.json")).write_text(json.dumps({"code_bases": rows}))
    with pytest.raises(MlinlineError, match=message):
        code_bases.entries([file], (), Gate())


def test_a_list_below_a_comment_is_refused_as_a_list(tmp_path):
    (file := tmp_path / "list.json").write_text('// Ours.\n{"code_bases": [{"build": "one"}]}')
    with pytest.raises(MlinlineError, match=r"not a list of code bases: .*line 1"):
        code_bases.entries([file], (), Gate())


def test_a_list_of_version_1_opens(data, recorded):
    shutil.copy(data / "formats/code-bases-1.json", file := recorded("one").with_name("v1.json"))
    recorded("three")
    first, second = code_bases.entries([file], (), Gate())
    assert (first.name, first.gate.binaries, first.held_out) == ("one", ["app"], False)
    assert (second.name, second.gate.check, second.held_out) == ("other", ["./app"], True)


def test_builds_with_different_lto_are_refused(cli, recorded, tmp_path):
    builds = recorded("one"), recorded("merged", "-flto", "-fuse-ld=lld")
    assert "same -flto" in cli.refusal("run", *builds, "--out", tmp_path)


def test_run_starts_from_the_builds_policy(cli, demo_policy, recorded, toolchain, tmp_path):
    network = replace(Policy.load(demo_policy).network_for(), sites={7: 1})
    used = Policy.of(network)  # No other test loads this one.
    (word,) = following(toolchain, used).line
    build = recorded("with a policy", word)
    report = cli.json("run", build, "--rounds=0", "--out", tmp_path)
    assert report["training"]["warmstart"] == network.digest and report["winner"] != "new"
    assert report["retraining"]["policy_bytes"] <= report["retraining"]["in_use_bytes"]
    shutil.rmtree(word[1:].removesuffix(".flags"))
    assert "to restore it" in cli.refusal("recheck", build, "--policy", demo_policy)


@pytest.mark.long
def test_a_better_policy_in_out_is_not_overwritten(cli, demo_build, demo_policy, tmp_path):
    shutil.copy(demo_policy, tmp_path / "policy.safetensors")
    report = cli.json("run", demo_build, "--clone", "--rounds=0", "--out", tmp_path)
    assert report["winner"] == "in use" and report["retraining"]["gain_percent"] == 0
    assert (tmp_path / "policy.safetensors").read_bytes() == demo_policy.read_bytes()


def test_recheck_fails_once_a_policy_has_stopped_paying(cli, demo_build, tmp_path):
    Policy.of(HEURISTIC).save(idle := tmp_path / "idle")
    said = cli("recheck", demo_build, "--policy", idle, code=1).stdout
    assert "shipped policy now gives a smaller" in said and "Train it again" in said


def test_a_start_that_wins_is_written_and_a_damaged_policy_in_use_loses(
    cli, demo_build, demo_policy, tmp_path
):
    Policy.of(HEURISTIC).save(idle := tmp_path / "idle")
    (tmp_path / "damaged").write_text("no policy")
    rivals = ["--start", demo_policy, "--in-use", tmp_path / "damaged"]
    report = cli.json("evaluate", demo_build, "--policy", idle, *rivals, "--out", tmp_path / "out")
    assert report["winner"] == "start" and report["replaces"]
    assert Policy.load(report["policy"]).digest == Policy.load(demo_policy).digest


def table(marks=None, **columns):
    """Of a large code base that is trained on, and two that are held out."""
    groups = [Group("a", ["a"]), Group("b", ["b"], True), Group("c", ["c"], True)]
    candidates = [
        Candidate(
            name.replace("_", " "),
            dict(zip("abc", map(Cell, sizes), strict=True)),
            competes=name in ("new", "start"),
        )
        for name, sizes in {"baseline": (10**6, 10**5, 1000), **columns}.items()
    ]
    return Verdict(candidates, marks or Marks(), code_bases=groups)


def test_held_out_code_bases_decide_and_each_has_an_equal_say():
    assert table(new=(1, 99_000, 990), start=(10**6, 99_000, 980)).winner.name == "start"
    assert table(new=(1, 95_000, 1000), start=(1, 10**5, 900)).winner.name == "start"
    assert "on the held-out" in table(Marks(5), new=(1, 99_000, 990)).failures[0]


def test_a_tolerance_lets_one_program_grow_and_never_the_whole():
    slack = Marks(max_growth_percent=0.05)
    assert not table(new=(1, 100_040, 900)).passed
    assert table(slack, new=(1, 100_040, 900)).passed
    assert not table(slack, new=(1, 100_060, 900)).passed
    assert "grew by" in table(slack, new=(1, 100_004, 1000)).failures[0]


def test_only_a_smaller_winner_replaces_a_sound_policy_in_use():
    new = (9, 99_000, 990)
    assert not table(new=new, in_use=new).replaces
    assert table(new=new, in_use=(1, 99_001, 990)).replaces
    assert table(new=new, in_use=(10**7, 1, 1)).replaces


@pytest.fixture(scope="module")
def corpus_of(data):
    small = store.load(data / "formats/corpus-1")
    program, module = small.programs[0], small.modules[0]

    def make(counts):
        programs = [
            replace(
                program,
                modules=tuple(replace(module, name=f"{n}/{i}") for i in range(count)),
                code_base=str(n),
            )
            for n, count in enumerate(counts)
        ]
        return replace(small, programs=tuple(programs))

    return make


@given(st.lists(st.integers(1, 600), min_size=1, max_size=9), st.integers(0, 9))
def test_a_panel_is_bounded_and_fair_and_code_bases_are_held_out_whole(corpus_of, counts, seed):
    sample = panel.of(corpus_of(counts), seed)
    taken = [len(sample.code_bases[str(n)]) for n in range(len(counts))]
    assert sum(taken) == min(sum(counts), panel.MOST_MODULES)
    assert all(
        own == count or own >= max(taken) - 1 for own, count in zip(taken, counts, strict=True)
    )
    held = {sample.modules[number] for number in hold_out(sample)}
    if sample.is_general:
        assert all({*own} <= held or held.isdisjoint(own) for own in sample.code_bases.values())
        assert bool(held) == (len(counts) >= 4)


def test_a_large_corpus_is_sampled(corpus_of, monkeypatch, context, tmp_path):
    monkeypatch.setattr(panel, "MOST_MODULES", 8)
    corpus, settings = corpus_of([5000, 5000]), training.Settings(rounds=2)
    summary = training.train(corpus, tmp_path / "policy", settings, context)
    assert summary.rounds == 2 and summary.labels
    assert "the estimates are of 8 of the 10,000 modules" in summary.warnings


def test_a_list_gives_a_corpus_for_a_named_plan_without_compiling(cli, toolchain, context, tree):
    for name, level in ("a", "-Oz"), ("b", "-Os"):
        tree.write({f"{name}.c": SOURCE.replace("NUMBER", "3")})
        line = f"$0 {level} -flto -c {name}.c && $0 -flto -fuse-ld=lld {name}.o -o app-{name}"
        out = tree.root.with_name(name)
        cli("record", "--out", out, "--", "sh", "-c", line, toolchain.clang, cwd=tree.root)
    arguments = ["corpus", *map(tree.root.with_name, "ab"), "--out", tree.root.with_name("corpus")]
    assert "Give full-link" in cli.refusal(*arguments, "--plan=thin-link")

    def compiles():
        said = []
        listening = replace(context, progress=SimpleNamespace(note=said.append, status=said.append))
        choose = corpora.chooser("full-link-oz", None, best=False)
        corpus, _ = corpora.extracted(arguments[1:3], arguments[-1], listening, None, (), choose)
        assert corpus.objective.name == "full-link-oz"
        return any(line.startswith("Compiling again") for line in said)

    assert not compiles()
    (tree.root / "a.o").write_text("changed since")
    assert compiles()


def test_trees_teach_a_network_the_rule_behind_noisy_labels(monkeypatch):
    monkeypatch.setattr(forest, "_STEPS", 500)
    rng, users = np.random.default_rng(0), FEATURES.index("callee_users")
    rows = rng.integers(0, 10, (6000, len(ALL_FEATURES)))
    truth, start = rows[:, users] > 4, shipped().bare
    noisy = truth ^ (rng.random(len(rows)) < 0.25)
    examples = Examples(rows[:4000], noisy[:4000], np.ones(4000))
    taught = forest.taught(FloatNetwork.of(start), examples, rng).rounded()
    before, after = ((each.decide(rows) == truth)[4000:].mean() for each in (start, taught))
    assert before < 0.6 and after > 0.9


def test_without_labels_against_it_a_network_still_refuses_to_copy_much(monkeypatch):
    monkeypatch.setattr(forest, "_STEPS", 500)
    rng, growth = np.random.default_rng(0), ALL_FEATURES.index("growth_everywhere")
    rows = rng.integers(0, 2, (3000, len(ALL_FEATURES)))
    rows[:, growth] = rng.choice([0, 2000], len(rows))
    examples = Examples(rows, rng.random(len(rows)) < 0.9, np.ones(len(rows)))
    start = with_plugin_features(shipped().bare)
    inlines = forest.taught(FloatNetwork.of(start), examples, rng).rounded().decide(rows)
    assert inlines[rows[:, growth] == 0].mean() > 0.9 > 0.1 > inlines[rows[:, growth] > 0].mean()


def test_an_earlier_releases_network_gains_the_advisors_features(context, data, tmp_path):
    shutil.copy(data / "formats/checkpoint-2.npz", tmp_path / "policy.checkpoint.npz")
    corpus, out = store.load(data / "formats/corpus-1"), tmp_path / "policy"
    training.train(corpus, out, training.Settings(rounds=0), context)
    network = Policy.load(out).network_for()
    assert len(network.layers) == 2 < len(shipped().network_for().layers) and not network.is_bare
