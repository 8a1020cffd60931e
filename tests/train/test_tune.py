import json
import shutil
from dataclasses import replace

import pytest

from mlinline import Policy
from mlinline.compile.rollout import Action, Session
from mlinline.corpus import store
from mlinline.model import objectives
from mlinline.model.network import NEVER
from mlinline.train import sites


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
        rollout = session.compile(NEVER, {(1, 0): (Action.INLINE,)})
        network = replace(NEVER, sites=sites.sites_for(session, NEVER, rollout))
    with session_of("new", change or "x * 5") as session:
        assert session.compile(network).decisions["action"].tolist() == [applies]


@pytest.mark.long
def test_sites_are_labels_for_training(cli, demo_corpus, tuned, tmp_path):
    Policy.of(replace(Policy.load(tuned["policy"]).network_for(), sites={})).save(
        tmp_path / "plain"
    )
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


def test_two_programs_that_share_code_keep_their_own_answers(cli, tree, toolchain, tmp_path):
    """`part` is worth inlining where it then goes, and not where it has to stay."""
    shared = """volatile int v;
    __attribute__((noinline)) int whole(int n) { int part(int); return part(n) + 1; }"""
    part = "extern volatile int v; int part(int n) { v = n; v = 2; v = 3; v = n * 5; return v; }"
    head = "int whole(int), part(int); int (*volatile kept)(int);"
    tree.write(
        {
            "shared.c": shared,
            "part.c": part,
            "one.c": head + "int main(int n, char **a) { return whole(n); }",
            "two.c": head + "int main(int n, char **a) { kept = part; return whole(n); }",
        }
    )
    cc = f"'{toolchain.clang}' -Oz -flto"
    links = [f"{cc} -fuse-ld=lld {n}.o shared.o part.o -o {n}" for n in ("one", "two")]
    script = "; ".join([f"{cc} -c shared.c part.c one.c two.c", *links])
    cli("record", "--out", tmp_path / "r", "--", "sh", "-ec", script, cwd=tree.root)
    cli("corpus", tmp_path / "r", "--out", tmp_path / "corpus")
    Policy.of(NEVER, objectives.FULL_LINK).save(tmp_path / "never")
    options = ["--policy", tmp_path / "never", "--out", tmp_path / "tuned", "--rounds=2"]
    cli("tune", tmp_path / "corpus", *options)
    options = ["--policy", tmp_path / "tuned", "--out", tmp_path / "out"]
    report = cli.json("evaluate", tmp_path / "r", *options, code=None)
    assert report["sites"]["matched"] == report["sites"]["total"]
    functions = json.loads((tmp_path / "out/report.json").read_text())["functions"]
    size = {(row["binary"], row["name"]): row["policy_bytes"] for row in functions}
    assert not size.get(("one", "part")) and size["two", "whole"] < size["two", "part"]
