import json
from dataclasses import replace

import numpy as np
import pytest

from mlinline.gate.verdict import Memory, Size, Verdict
from mlinline.inlining import flips
from mlinline.model.policy import Layer

ALWAYS = replace(flips.NEVER, layers=(Layer(np.zeros((1, 1), np.int16), np.ones(1, np.int32), 0),))
DEEP = """
void sink(volatile int *p) { asm volatile("" :: "r"(p) : "memory"); }
void wide(int n) { volatile int a[200]; for (int i = 0; i < 200; ++i) a[i] = n * i; sink(a); }
__attribute__((noinline)) void thin(int n) { wide(n); wide(n + 1); }
int main(int n, char **v) { thin(n); wide(n); return 0; }
"""


def test_flash_that_grows_fails_though_the_code_shrank():
    verdict = Verdict("linked", [Size("a", 100, 90)], 0, "", memory=[Memory("a", 120, 120, 8, 9)])
    assert verdict.passed
    grown = replace(verdict, memory=[Memory("a", 120, 121, 8, 8)])
    assert grown.failures == ["a needs more flash: 121 bytes, not 120"]
    assert grown.as_json()["passed"] is False


def test_the_gate_names_the_calls_at_risk(cli, tree, toolchain, tmp_path):
    source = """static int twice(int x) { return 2 * x; }
    __attribute__((section(".ram")))
    int main(int n, char **v) { return twice(n) + twice(n * n); }"""
    tree.write({"a.c": source})
    cli("record", "--out", tmp_path / "r", toolchain.clang, "-Oz", "a.c", cwd=tree.root)
    cli("corpus", tmp_path / "r", "--out", tmp_path / "corpus")
    flips.NEVER.save(tmp_path / "never")
    options = [
        "--policy",
        tmp_path / "never",
        "--corpus",
        tmp_path / "corpus",
        "--out",
        tmp_path / "out",
    ]
    assert (
        "from main to twice (section)"
        in cli("evaluate", tmp_path / "r", *options, code=None).stdout
    )
    assert len(json.loads((tmp_path / "out/report.json").read_text())["calls_at_risk"]) == 2


@pytest.mark.parametrize("lto", [[], ["-flto=thin", "-fuse-ld=lld"]])
def test_a_stack_frame_that_grows_is_named_and_can_fail(cli, tree, toolchain, tmp_path, lto):
    tree.write({"a.c": DEEP})
    cli("record", "--out", tmp_path / "r", toolchain.clang, "-Oz", *lto, "a.c", cwd=tree.root)
    ALWAYS.save(tmp_path / "always")
    arguments = [
        "evaluate",
        tmp_path / "r",
        "--out",
        tmp_path / "out",
        "--policy",
        tmp_path / "always",
    ]
    said = cli(*arguments, "--max-stack-growth=500", code=1).stdout
    frames = json.loads((tmp_path / "out/report.json").read_text())["stack_frames"]
    thin = next(row for row in frames if row["name"] == "thin")
    assert thin["baseline_bytes"] < 100 and 600 < thin["policy_bytes"] < 900
    assert "FAILED: the stack frame of thin in a.out" in said
    assert "stack frame of" not in cli(*arguments, "--max-stack-growth=5000", code=None).stdout
