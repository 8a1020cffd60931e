import json
import shlex
import shutil

import numpy as np
import pytest

from mlinline import FEATURES, MlinlineError, Policy
from mlinline.compile.flags import following
from mlinline.compile.rollout import Session
from mlinline.corpus import store
from mlinline.model import shipped
from mlinline.model.features import ALL_FEATURES, FOLDING, PLUGIN_FEATURES, PROGRAM_FEATURES
from mlinline.model.network import NEVER
from mlinline.train.fitting import with_plugin_features

SOURCE = """
extern "C" {
void may_throw(int *);
void cannot_throw(int *) noexcept;
struct Guard { int *held; ~Guard() { cannot_throw(held); } };
static void local(int *p) { may_throw(p); *p = 1; }
inline float shared(float *p) { return *p * *p; }
bool exported(int *p) { return *p; }
bool (*pointer)(int *) = exported;
float user(float *f, int *p) {
  int mine = 0;
  Guard guard{p};
  if (exported(p)) local(&mine);
  local(p);
  return shared(f);
}
}
"""


def calls_in(cli, compiler, tree, policy):
    """The features of each call in SOURCE, by its callee."""
    tree.write({"a.cpp": SOURCE}).database(("a.cpp", "c++ -Oz -c a.cpp"))
    cli("corpus", tree.root, "--out", tree.root.with_name("corpus"))
    with Session.open(compiler, store.load(tree.root.with_name("corpus")).modules[0]) as session:
        calls = {}
        for row in session.compile(policy).decisions:
            named = dict(zip(ALL_FEATURES, row["features"].tolist(), strict=True))
            calls.setdefault(session.labels[row["callee"]], []).append(named)
        return calls


def test_features_describe_the_source(cli, compiler, tree):
    calls = calls_in(cli, compiler, tree, NEVER)
    first, second = calls["_ZL5localPi"]
    [shared], [exported] = calls["shared"], calls["exported"]

    def column(name):
        return [call[name] for call in (first, second, shared, exported)]

    assert column("callee_linkage") == [0, 0, 1, 2]
    assert column("callee_address_taken") == [0, 0, 0, 1]
    assert column("callee_throwing_calls") == [1, 1, 0, 0]
    assert column("callee_stores") == [1, 1, 0, 0]
    assert column("callee_float_instructions") == [0, 0, 2, 0]
    assert column("callee_times_kept") == [0, 1, 0, 0]
    assert column("caller_calls_to_callee") == [2, 2, 1, 1]
    assert column("call_is_invoke") == [1, 1, 0, 0]
    assert column("call_decides_branch") == [0, 0, 0, 1]
    assert column("call_stack_arguments") == [1, 0, 0, 0]
    assert {call["call_is_cleanup"] for call in calls["_ZN5GuardD2Ev"]} == {0, 1}


def test_estimates_count_a_callees_other_calls_and_a_variables_other_users(cli, compiler, tree):
    calls = calls_in(cli, compiler, tree, NEVER)
    first, second = calls["_ZL5localPi"]
    [shared], [exported] = calls["shared"], calls["exported"]
    assert first["growth_here"] == first["callee_bytes"] - first["call_bytes"]
    both = first["growth_here"] + second["growth_here"]
    assert first["growth_everywhere"] == both - first["callee_bytes"]
    assert exported["growth_everywhere"] == exported["growth_here"]  # Its address keeps it.
    assert shared["growth_everywhere"] == -shared["call_bytes"]
    stack = [f"call_{each}" for each in ("stack_sharers", "private_accesses", "stack_escapes")]
    assert [[call[name] for name in stack] for call in (first, second)] == [[1, 1, 1], [0, 0, 0]]
    assert (first["callee_held_values"], shared["callee_held_values"]) == (1, 0)
    assert (first["callee_invoked_uses"], exported["callee_returns_comparison"]) == (2, 1)


def test_the_heuristics_answer_is_a_feature(compiler, demo_corpus):
    with Session.open(compiler, store.load(demo_corpus).modules[1]) as session:
        decisions = session.compile(None).decisions
    answers = decisions["features"][:, ALL_FEATURES.index("heuristic_inlines")]
    assert answers.tolist() == decisions["action"].tolist()
    assert set(answers) == {0, 1}


def test_source_bitcode_and_debug_information_decide_alike(
    cli, toolchain, compiler, demo_build, demo_corpus, tree
):
    flags = shlex.split(cli("flags").stdout)
    policy = Policy.shipped(plugin_features=True)
    assert flags == following(toolchain, policy).line
    row = json.loads((demo_build / "compile_commands.json").read_text())[1]
    argv = [*shlex.split(row["command"]), *flags]
    tree.run(*argv, "-o", "plain.o")
    tree.run(*argv, "-g", "-o", "debug.o")
    with Session.open(compiler, store.load(demo_corpus).modules[1]) as session:
        session.compile(policy.network_for())
        shutil.copy(session.object_file, tree.root / "served.o")
    plain, debug, served = (
        tree.run(toolchain.tool("llvm-objdump"), "-dr", name).replace(name, "")
        for name in ("plain.o", "debug.o", "served.o")
    )
    assert plain == debug == served


def test_adding_inputs_changes_no_score():
    before = shipped().bare
    after = with_plugin_features(before)
    rows = np.random.default_rng(0).integers(-5, 60, (500, len(ALL_FEATURES)))
    assert before.features == FEATURES and (*after.features, *FOLDING) == ALL_FEATURES
    assert after.scores(rows).tolist() == before.scores(rows).tolist()
    assert with_plugin_features(after).digest == after.digest
    read = {ALL_FEATURES[number] for number in after.input_feature}
    assert read >= PLUGIN_FEATURES.keys() and read.isdisjoint(PROGRAM_FEATURES)


def test_rows_that_lack_its_features_are_refused():
    with pytest.raises(MlinlineError, match="Give a column for each"):
        Policy.of(shipped().network_for()).decide(np.zeros((2, len(FEATURES))))


@pytest.mark.long
def test_training_with_them_learns_to_use_them(cli, demo_corpus, demo_warmstart, tmp_path):
    options = ["--warmstart", demo_warmstart, "--plugin-features", "--rounds=2", "--out", tmp_path]
    summary = cli.json("train", demo_corpus, *options)
    assert summary["estimate"]["policy_bytes"] < summary["estimate"]["baseline_bytes"]
    trained = Policy.load(summary["policy"])
    without_lto = tuple(name for name in ALL_FEATURES if name not in FOLDING)
    assert (trained.bare.features, trained.features) == (FEATURES, without_lto)
    rows = np.random.default_rng(0).integers(0, 5, (100, len(ALL_FEATURES)))
    blanked = rows * (np.arange(len(ALL_FEATURES)) < len(FEATURES))
    assert trained.scores(rows).tolist() != trained.scores(blanked).tolist()


@pytest.mark.parametrize("command", ["export", "flags --launcher"])
def test_what_has_no_plugin_refuses_them(cli, tmp_path, command):
    Policy.of(shipped().network_for()).save(tmp_path / "policy")
    out = [] if "flags" in command else ["--out", tmp_path / "out"]
    said = cli.refusal(*command.split(), "--policy", tmp_path / "policy", *out)
    assert "only the advisor" in said
    assert not (tmp_path / "out").exists()


def test_a_stored_policy_keeps_its_features(cli, compiler, data, tree):
    """The sample inlines the calls to local functions whose arguments point to the stack."""
    policy = Policy.load(data / "formats/policy-1-plugin.safetensors")
    first, second = calls_in(cli, compiler, tree, policy.network_for())["_ZL5localPi"]
    assert (first["callee_times_inlined"], second["callee_times_inlined"]) == (0, 1)
    assert policy.decide([list(first.values()), list(second.values())]).tolist() == [True, False]
