"""`run` publishes the winner of the real links, and nothing else."""

import json
import os
from dataclasses import replace

import pytest
from safety.policies import ALWAYS, HEURISTIC, NEVER, placed

from mlinline.builds.host import Host
from mlinline.compile.routes import Launcher
from mlinline.flows import run, training
from mlinline.flows.code_bases import Entry
from mlinline.gate import entrants
from mlinline.gate.trial import Gate
from mlinline.model import Policy, objectives, shipped
from mlinline.report import page
from mlinline.support import MlinlineError
from mlinline.toolchain import Context, symbols

SOURCE = """
int puts(const char *);
void report(int n) { puts("a"); puts("b"); puts("c"); if (n) puts("d"); puts("e"); puts("f"); }
int main(int n, char **v) { report(n); report(n - 1); report(n - 2); report(n - 3); return 0; }
"""


@pytest.fixture
def running(record, tree, tmp_path, monkeypatch):
    """Runs with a real corpus and real links, in which training ends with the given network.

    `untrained` takes the place of the shipped policy.
    """
    recording, train = record(f"cat > a.c <<'END'{SOURCE}END", "cc -Oz a.c"), training.train

    def go(trained, untrained=None):
        def fake(corpus, out, settings, context, start):
            summary = train(corpus, out, settings, context)
            placed(trained).save(out)
            return summary

        monkeypatch.setattr(training, "train", fake)
        for module in (run, entrants) if untrained else ():
            monkeypatch.setattr(module, "shipped", lambda: placed(untrained))
        settings = training.Settings(rounds=0)
        return run.run(
            [Entry(recording, Gate())], settings, tmp_path / "out", Context(jobs=1)
        ).brief

    return go


def published(tmp_path):
    report = json.loads((tmp_path / "out/report.json").read_text())
    return Policy.load(tmp_path / "out/policy.safetensors").digest, report


def test_a_larger_policy_gives_way_to_the_shipped_one_and_then_to_the_heuristic(running, tmp_path):
    assert running(ALWAYS)["winner"] == "shipped"
    digest, report = published(tmp_path)
    assert digest == report["policy_digest"] == shipped().digest
    assert "a.out grew" in report["warnings"][-1] and report["passed"]
    assert running(ALWAYS, untrained=ALWAYS)["winner"] == "in use"
    (tmp_path / "out/policy.safetensors").unlink()
    assert running(ALWAYS, untrained=ALWAYS)["winner"] == "heuristic"
    assert published(tmp_path)[0] == placed(HEURISTIC).digest


def test_the_launcher_publishes_no_larger_policy(running, tmp_path, monkeypatch):
    of = Host.of
    monkeypatch.setattr(Host, "of", lambda *given: replace(of(*given), route=Launcher()))
    report = running(ALWAYS, untrained=ALWAYS)
    assert not report["passed"] and not (tmp_path / "out/policy.safetensors").exists()


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MlinlineError])
def test_a_run_that_stops_leaves_the_old_policy_with_its_report(
    running, tmp_path, monkeypatch, fault
):
    running(NEVER, untrained=NEVER)
    before = published(tmp_path)

    def stop(*given):
        raise fault

    with monkeypatch.context() as patch, pytest.raises(fault):
        patch.setattr(run, "report", stop)
        running(ALWAYS)
    assert published(tmp_path) == before


def test_ctrl_c_between_two_renames_still_publishes_both(tmp_path, monkeypatch, data):
    stored = json.loads((data / "formats/report-1.json").read_text())
    page.write(stored | {"of": "old"}, tmp_path, {"policy": b"old"})
    rename = os.replace

    def interrupted(old, new):
        rename(old, new)
        if os.path.basename(new) == "policy":
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        page.write(stored | {"of": "new"}, tmp_path, {"policy": b"new"})
    assert json.loads((tmp_path / "report.json").read_text())["of"] == "new"
    assert (tmp_path / "policy").read_text() == "new" and len(os.listdir(tmp_path)) == 3


def test_a_policy_that_breaks_the_build_fails_the_gate(cli, record, tree, toolchain, tmp_path):
    # A script's assertion is beyond any safety rule.
    tree.write({"a.c": SOURCE}).run(toolchain.clang, "-Oz", "-fuse-ld=lld", "a.c")
    size = len(symbols.loaded_sections(toolchain, tree.root / "a.out")[".text"])
    tree.write({"size.ld": f'ASSERT(SIZEOF(.text) <= {size}, "too large")'})
    recording = record("cc -Oz -fuse-ld=lld a.c size.ld")
    placed(ALWAYS).save(tmp_path / "always")
    options = ["--policy", tmp_path / "always", "--out", tmp_path / "out"]
    (failure,) = cli.json("evaluate", recording, *options, code=1)["failures"]
    assert "does not build" in failure and "too large" in failure


def test_a_model_that_loses_to_no_model_fails(evaluate, record, open_build, tree):
    loop = """__attribute__((noinline)) int f{0}(int n) {{ int s = 0;
      for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)
        if (g[j] & {0}) s += g[i * 3 + j] * {0} + n / 7;
        else printf("%d", i, j, s, n, {0}, i + j, s - n, n * {0}), printf("%d", i, j, s, n, i, j);
      return s; }}"""
    numbers = range(1, 17)
    source = "int printf(const char *, ...); volatile int g[64]; long wide(int n) { return n; }"
    source += "".join(map(loop.format, numbers))
    main = "".join(f"int f{n}(int);" for n in numbers) + "long wide(int);"
    calls = "".join(f" + f{n}(n)" for n in numbers)
    main += f"int main(int n, char **v) {{ return wide(n) >> n{calls}; }}"
    tree.write({"a.c": source, "b.c": main})
    build = open_build(record("cc -w -Oz -flto -fuse-ld=lld a.c b.c"))
    verdict = evaluate(build, placed(NEVER, objectives.FULL_LINK_OZ))
    assert verdict.split.by_policy < 0 < verdict.totals[0] - verdict.totals[1]
    assert not verdict.passed and "the model costs" in verdict.failures[0]
