"""Builds whose compiler or linker loads no plugin."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from mlinline import Policy
from mlinline.compile import following
from mlinline.support import SILENT
from mlinline.toolchain import conda, symbols

SOURCES = ["graph.cpp", "ledger.cpp", "main.cpp", "route.cpp", "stock.cpp", "words.cpp"]
RUN_WASM = Path(__file__).parents[2] / "benchmarks/programs/drivers/wasi.mjs"


@pytest.fixture(scope="module")
def clang23():
    """conda-forge's, which comes without LLVM's headers or tools."""
    return conda.ensure("clang", ["clangxx 23.*", "compiler-rt 23.*"], SILENT) / "bin/clang++"


@pytest.fixture
def demo(data, tree):
    shutil.copytree(data / "demo", tree.root, dirs_exist_ok=True)
    return tree


def run_and_repeat_by_hand(cli, tree, toolchain, argv, *options):
    recording, out = tree.root.parent / "recording", tree.root.parent / "out"
    cli("record", "--out", recording, *argv, "-o", "demo", cwd=tree.root)
    report = cli.json("run", recording, "--out", out, "--rounds=1", *options)
    assert symbols.text_bytes(toolchain, tree.root / "demo") == report["baseline_bytes"]
    before, after = shlex.split(report.get("launcher", "")), shlex.split(report["flags"])
    tree.run(*before, *argv, *after, "-Werror", "-o", "demo", env=cli.env)
    assert symbols.text_bytes(toolchain, tree.root / "demo") == report["policy_bytes"]
    assert report["check"] == "passed" and report["training"]["labels"] > 20
    assert not report["skipped"] and not report["training"]["set_aside"]
    return report


def test_clang_23_is_judged_with_a_policy_that_ours_trained(cli, demo, toolchain, clang23):
    argv = [clang23, "-Oz", *SOURCES]
    report = run_and_repeat_by_hand(
        cli, demo, toolchain, argv, "--check=./demo", "--plugin-features"
    )
    assert "version 23" in report["compiler"] and report["training_compiler"] == toolchain.banner
    assert report["gain_percent"] > 5 and not report["flags"]
    Policy.shipped(plugin_features=True).save(file := demo.root / "policy")
    arguments = ["evaluate", demo.root.parent / "recording", "--out", demo.root.parent / "gate"]
    assert "can have no plugin" in cli.refusal(*arguments, "--policy", file)


def test_clang_23_refuses_the_plugin_at_once(cli, tree, toolchain, clang23):
    argv = [clang23, "-Oz", *following(toolchain, Policy.shipped()).line, "-xc", "-c", "a.c"]
    done = subprocess.run(argv, cwd=tree.root, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "but the compiler is LLVM 23" in done.stderr
    said = cli.refusal("flags", "--llvm", clang23.parents[1])
    assert "it lacks" in said and "--launcher" in said


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto"])
def test_webassembly(cli, demo, toolchain, program, lto):
    if not Path("/usr/include/wasm32-wasi/c++").is_dir():
        pytest.skip("libc++ for WebAssembly is not installed")
    without_exceptions = 'std::string restock(const Words &) { return "no nut,no bolt"; }'
    demo.write({"stock.cpp": f'#include "demo.h"\n{without_exceptions}'})
    argv = [toolchain.clangxx, "--target=wasm32-wasi", "-Oz", "-fno-exceptions", lto, *SOURCES]
    check = shlex.join([program("node"), "--no-warnings", str(RUN_WASM), "demo"])
    report = run_and_repeat_by_hand(cli, demo, toolchain, argv, "--check", check)
    assert report["stage"] == ("full-link" if lto == "-flto" else "compile")
    assert ("launcher" in report) == (lto == "-flto") and report["gain_percent"] > 0
    estimate = report["training"]["estimate"]
    saved = report["baseline_bytes"] - report["policy_bytes"]
    assert estimate["baseline_bytes"] - estimate["policy_bytes"] == pytest.approx(saved, rel=0.25)
