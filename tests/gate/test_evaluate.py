import json
import shutil
import subprocess

import pytest
from safety.policies import ALWAYS, NEVER, placed

from mlinline.toolchain import build_tools, symbols

SOURCE = """
int puts(const char *);
void report(int n) { puts("a"); puts("b"); puts("c"); if (n) puts("d"); puts("e"); puts("f"); }
int main(int n, char **v) { report(n); report(n - 1); report(n - 2); report(n - 3); return 0; }
"""


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def tiny(tmp_path):
    """A project that throws away the flags that it is given."""
    (tmp_path / "my source").mkdir()
    source = tmp_path / "my source"
    (source / "a.c").write_text(SOURCE)
    (source / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(tiny C)\n"
        'set(CMAKE_C_FLAGS "-Werror")\nadd_executable(tiny a.c)\n'
    )
    placed(ALWAYS).save(tmp_path / "always")
    placed(NEVER).save(tmp_path / "never")
    return source


@pytest.mark.long
def test_run_trains_on_a_users_build_and_leaves_it_alone(cli, data, toolchain, tmp_path):
    build = tmp_path / "build"
    argv = [build_tools.ensure("cmake"), "-S", data / "demo", "-B", build, "-GNinja"]
    argv += [f"-DCMAKE_MAKE_PROGRAM={build_tools.ensure('ninja')}", "-DCMAKE_CXX_FLAGS=-Oz"]
    subprocess.run([*argv, f"-DCMAKE_CXX_COMPILER={toolchain.clangxx}"], check=True)
    before = snapshot(build)
    assert "never changes" in cli.refusal("run", build, "--out", build / "out")
    done = cli("run", build, "--out", tmp_path / "out", "--rounds=1", "--check={build}/demo")
    assert snapshot(build) == before

    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (report["passed"], report["measure"], report["check"]) == (True, "linked", "passed")
    assert report["policy_bytes"] == symbols.text_bytes(toolchain, tmp_path / "out/policy/demo")
    assert report["gain_percent"] > 3 and report["decisions"] > 1000
    assert f"{report['baseline_bytes']:,} -> {report['policy_bytes']:,} bytes" in done.stdout
    assert cli("flags", "--policy", report["policy"]).stdout == report["flags"] + "\n"


def test_run_on_a_bare_database_says_that_it_estimates(cli, demo_build, tmp_path):
    database = shutil.copy(demo_build / "compile_commands.json", tmp_path)
    assert "an estimate" in cli("run", database, "--out", tmp_path / "out", "--rounds=0").stdout
    assert "cannot link" in cli.refusal("run", database, "--out", tmp_path / "out", "--check=true")


def test_the_gate_fails_on_growth_a_failed_check_and_a_small_gain(cli, tiny, tmp_path):
    cli("build", tiny, "--out", tmp_path / "build")

    def failures(policy, *options):
        options = ["--policy", tmp_path / policy, "--out", tmp_path / "out", *options]
        return "\n".join(cli.json("evaluate", tmp_path / "build", *options, code=1)["failures"])

    assert "tiny grew from" in failures("always", "--check=./tiny")
    assert failures("never", "--check=sh -c 'echo $0; exit 3' ;wrong").endswith("3\n  ;wrong")
    assert "below the pass mark, 50%" in failures("never", "--min-gain=50")
    assert "it links: tiny" in cli.refusal(
        "evaluate", tmp_path / "build", "--out", tmp_path / "out", "--binary=other"
    )


def test_a_package_is_judged_built_in_and_in_llvms_slot(cli, tree, toolchain, tmp_path):
    main = "int main(int n, char **v) { return one(n); }"
    tree.write({"a.c": f"inline int one(int x) {{ return x - 1; }}\n{main}"})
    cli("record", "--out", tmp_path / "recording", toolchain.clang, "-Oz", "a.c", cwd=tree.root)
    placed(NEVER).save(tmp_path / "never")
    arguments = ["evaluate", tmp_path / "recording", "--policy", tmp_path / "never"]
    arguments += ["--out", tmp_path / "out"]
    assert "slot" not in str(cli.json(*arguments, code=None)["failures"])
    report = cli.json(*arguments, "--as-package", code=1)
    assert "own slot" in report["failures"][-1] and "does not build" in report["failures"][-1]
    assert report["package_bytes"] == report["policy_bytes"] and "slot_bytes" not in report


def test_the_gate_fails_if_the_policy_took_no_decision(cli, tiny, tmp_path):
    cli("build", tiny, "--out", tmp_path / "build", "--cmake-option=-DCMAKE_BUILD_TYPE=Debug")
    report = cli.json("evaluate", tmp_path / "build", "--out", tmp_path / "out", code=1)
    assert report["decisions"] == 0 and "took no decision" in report["failures"][0]


def test_build_never_takes_over_a_users_folder(cli, tiny):
    assert "is not a build that mlinline made" in cli.refusal("build", tiny, "--out", tiny)
    assert (tiny / "a.c").read_text() == SOURCE
