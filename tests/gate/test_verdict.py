import json
import re
from dataclasses import replace

import pytest
from safety.policies import ALWAYS, NEVER, placed

from mlinline.gate import view
from mlinline.gate.candidate import BASELINE, Candidate, Cell, Slowdown
from mlinline.gate.verdict import Verdict

DEEP = """
struct ints { volatile int at[14]; };
int wide(int n) { struct ints a; for (int i = 0; i < 14; ++i) a.at[i] = n * i; return a.at[n]; }
__attribute__((noinline)) void thin(int n) { wide(n); wide(n + 1); }
int main(int n, char **v) { thin(n); wide(n); return 0; }
"""


def table(*candidates):
    return Verdict([Candidate(BASELINE, {"a": Cell(100, 120)}, competes=False), *candidates])


def test_flash_that_grows_fails_though_the_code_shrank():
    assert table(Candidate("new", {"a": Cell(90, 120)})).passed
    grown = table(Candidate("new", {"a": Cell(90, 121)}))
    assert grown.failures == ["a needs more flash: 121 bytes, not 120"]
    assert view.as_json(grown)["passed"] is False


def test_an_undecided_speed_test_fails():
    row = Slowdown("app", "median", 2, (-1, 5), "undecided", "noise")
    assert table(Candidate("new", {"a": Cell(90)}, speed=[row])).failures == ["noise"]


def test_only_leaders_are_examined_until_one_stands():
    examined = []

    def examine(candidate):
        examined.append(candidate.name)
        return replace(candidate, check="failed" if candidate.name == "small" else "passed")

    sizes = {"large": 95, "middle": 90, "equal": 90, "small": 80}
    verdict = table(*(Candidate(name, {"a": Cell(size)}) for name, size in sizes.items()))
    assert verdict.settled(examine).winner.name == "middle" and examined == ["small", "middle"]


@pytest.mark.parametrize(
    ("x64", "failure"),
    [
        ({"a": 80, "b": 12}, None),
        ({"a": 90, "b": 11}, "x64 grew from 100 to 101 bytes"),
        ({"a": 90, "b": 10}, "x64: no binary changed, so the model decided nothing"),
        ({"a": 50}, "x64: the two builds linked different binaries"),
        ({"a": 89, "b": 10}, "the gain of 1.0% is below the pass mark, 3%"),
    ],
)
def test_sizes_from_another_build_system_get_the_same_rules(cli, tmp_path, x64, failure):
    rows = [
        {"name": "baseline", "programs": {"x64": {"a": 90, "b": 10}}},
        {"name": "new", "programs": {"x64": x64}},
    ]
    (file := tmp_path / "table").write_text(json.dumps({"format_version": 1, "candidates": rows}))
    report = cli.json("judge", file, "--min-gain=3", "--out", tmp_path / "out", code=None)
    assert report["failures"] == ([failure] if failure else [])
    assert ("Failed" if failure else "Passed") in (tmp_path / "out/report.html").read_text()


def test_a_stored_table_names_its_winner_and_a_damaged_one_is_refused(cli, data, tmp_path):
    file = data / "formats/table-1.json"
    assert cli.json("judge", file)["winner"] == "in use"
    for old, new in (('"baseline"', '"base"'), ("900", '"900"'), ("900", "-1")):
        (tmp_path / "table").write_text(file.read_text().replace(old, new))
        assert "not a table of sizes" in cli.refusal("judge", tmp_path / "table")


def test_a_function_that_is_no_longer_inlined_has_not_grown(cli, record, tree, tmp_path):
    tree.write({"a.c": DEEP.replace("int wide", "static int wide").replace("wide(n);", "")})
    placed(NEVER).save(tmp_path / "never")
    options = ["--policy", tmp_path / "never", "--out", tmp_path / "out", "--max-stack-growth=30"]
    report = cli.json("evaluate", record("cc -Oz a.c"), *options, code=None)
    functions = json.loads((tmp_path / "out/report.json").read_text())["functions"]
    assert any(row["name"] == "wide" and not row["baseline_bytes"] for row in functions)
    assert "stack frame" not in str(report["failures"])


def test_the_version_is_printed(cli):
    assert re.fullmatch(r"mlinline \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_the_gate_names_the_calls_at_risk(cli, tree, toolchain, tmp_path):
    source = """static int twice(int x) { return 2 * x; }
    __attribute__((section(".ram")))
    int main(int n, char **v) { return twice(n) + twice(n * n); }"""
    tree.write({"a.c": source})
    cli("record", "--out", tmp_path / "r", toolchain.clang, "-Oz", "a.c", cwd=tree.root)
    cli("corpus", tmp_path / "r", "--out", tmp_path / "corpus")
    placed(NEVER).save(tmp_path / "never")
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
    deep = "__attribute__((noinline)) void deep(int n) { wide(n - 1); }\n__attribute__"
    source = DEEP.replace("__attribute__", deep).replace("wide(n + 1)", "deep(n); wide(n + 1)")
    tree.write({"a.c": source})
    cli("record", "--out", tmp_path / "r", toolchain.clang, "-Oz", *lto, "a.c", cwd=tree.root)
    placed(ALWAYS).save(tmp_path / "always")
    arguments = [
        "evaluate",
        tmp_path / "r",
        "--out",
        tmp_path / "out",
        "--policy",
        tmp_path / "always",
    ]
    said = cli(*arguments, "--max-stack-growth=30", code=1).stdout
    frames = json.loads((tmp_path / "out/report.json").read_text())["stack_frames"]
    thin = next(row for row in frames if row["name"] == "thin")
    assert thin["baseline_bytes"] < 32 and 56 <= thin["policy_bytes"] < 100
    assert "FAILED: the stack frame of thin in a.out" in said
    assert "stack frame of" not in cli(*arguments, "--max-stack-growth=500", code=None).stdout
