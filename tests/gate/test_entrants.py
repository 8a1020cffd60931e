"""The shipped policy is always a candidate, so training never ends worse than not training."""

import json

import pytest
from safety.policies import ALWAYS, placed

from mlinline.model import Place, Policy, shipped

SOURCE = """
int puts(const char *);
void report(int n) { puts("a"); puts("b"); puts("c"); if (n) puts("d"); puts("e"); puts("f"); }
static int twice(int x) { return 2 * x; }
int main(int n, char **v) { report(twice(n)); report(n - 1); report(n - 2); report(n - 3); }
"""


def sizes(report):
    return {row["name"]: row["bytes"] for row in report["candidates"]}


def test_evaluate_and_recheck_measure_the_shipped_policy(cli, record, tree, tmp_path):
    tree.write({"a.c": SOURCE})
    recording, out = record("cc -Oz a.c"), ["--out", tmp_path / "out"]
    placed(ALWAYS).save(always := tmp_path / "always")
    alone = cli.json("evaluate", recording, *out, code=None)["policy_bytes"]
    judged = cli.json("evaluate", recording, "--policy", always, *out, code=1)
    assert sizes(judged)["shipped"] == alone < sizes(judged)["new"]
    rechecked = cli.json("recheck", recording, "--policy", always, code=1)
    assert sizes(rechecked)["shipped"] == alone < sizes(rechecked)["in use"]


@pytest.mark.parametrize("lto", ["", "-flto=thin -fuse-ld=lld", "-flto -fuse-ld=lld", "-flto"])
def test_recheck_passes_what_run_has_published(cli, record, tree, tmp_path, lto, lto_without_lld):
    tree.write({"a.c": SOURCE})
    linker = " ".join(lto_without_lld) if lto == "-flto" else ""
    recording = record(f"cc -Oz {lto} {linker} a.c")
    report = cli.json("run", recording, "--out", tmp_path / "out", "--rounds=1")
    # If training keeps its start, the new policy is the shipped one, and is listed once.
    assert report["policy_bytes"] <= sizes(report).get("shipped", sizes(report)["new"])
    rechecked = cli.json("recheck", recording, "--policy", report["policy"])
    assert rechecked["passed"] and sizes(rechecked)["in use"] == report["policy_bytes"]


def test_a_bare_network_that_fails_in_the_slot_is_left_out(cli, record, tree, tmp_path):
    tree.write({"a.c": SOURCE})
    recording = record("cc -Oz a.c")
    rows = {Place.COMPILE: shipped().networks[Place.COMPILE]}
    policy = Policy(rows | {Place.SLOT: ALWAYS})
    policy.save(tmp_path / "policy")
    options = ["--policy", tmp_path / "policy", "--out", tmp_path / "out", "--as-package"]
    report = cli.json("evaluate", recording, *options)
    published = Policy.load(report["policy"])
    assert list(published.networks) == [Place.COMPILE] and "slot_bytes" not in report
    assert "no model for LLVM's own slot" in str(report["warnings"])
    stored = json.loads((tmp_path / "out/report.json").read_text())
    assert stored["policy_digest"] == published.digest
