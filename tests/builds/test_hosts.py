"""Builds whose compiler or linker loads no plugin."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from mlinline import Policy
from mlinline.compile import following
from mlinline.model import Place, shipped
from mlinline.support import SILENT
from mlinline.toolchain import conda, symbols

MAIN = """
#include "graph.cpp"
#include "words.cpp"
int main() { return join(buildOrder(split("a>b b>c a>d", ' ')), "") != "cbda"; }
"""
RUN_WASM = Path(__file__).parents[2] / "benchmarks/programs/drivers/wasi.mjs"


@pytest.fixture(scope="module")
def clang23():
    """conda-forge's, which comes without LLVM's headers or tools."""
    return conda.ensure("clang", ["clangxx 23.*", "compiler-rt 23.*"], SILENT) / "bin/clang++"


@pytest.fixture
def demo(data, tree):
    shutil.copytree(data / "demo", tree.root, dirs_exist_ok=True)
    return tree.write({"main.cpp": MAIN})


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
    argv = [clang23, "-Oz", "main.cpp"]
    report = run_and_repeat_by_hand(cli, demo, toolchain, argv, "--check=./demo")
    assert "version 23" in report["compiler"] and report["training_compiler"] == toolchain.banner
    assert report["gain_percent"] > 2 and not report["flags"]
    shipped().without(Place.SLOT).save(file := demo.root / "policy")
    arguments = ["evaluate", demo.root.parent / "recording", "--out", demo.root.parent / "gate"]
    assert "can have no plugin" in cli.refusal(*arguments, "--policy", file)


def test_clang_23_refuses_the_plugin_at_once(cli, tree, toolchain, clang23):
    argv = [clang23, "-Oz", *following(toolchain, Policy.shipped()).line, "-xc", "-c", "a.c"]
    done = subprocess.run(argv, cwd=tree.root, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "but the compiler is LLVM 23" in done.stderr
    said = cli.refusal("flags", "--llvm", clang23.parents[1])
    assert "it lacks" in said and "--launcher" in said


@pytest.mark.parametrize("lto", ["-fno-lto", pytest.param("-flto", marks=pytest.mark.long)])
def test_webassembly(cli, demo, toolchain, program, lto):
    headers, resources = Path("/usr/include/wasm32-wasi/c++/v1"), "/usr/lib/llvm-22/lib/clang/22"
    if not headers.is_dir():
        pytest.skip("libc++ for WebAssembly is not installed")
    argv = [toolchain.clangxx, "--target=wasm32-wasi", "-Wno-deprecated", "-Oz", lto]
    # Only Debian's own Clang finds Debian's libraries by itself.
    argv += ["--sysroot=/usr", f"-resource-dir={resources}", "-stdlib++-isystem", headers]
    argv += ["-fno-exceptions", "main.cpp"]
    check = shlex.join([program("node"), "--no-warnings", str(RUN_WASM), "demo"])
    report = run_and_repeat_by_hand(cli, demo, toolchain, argv, "--check", check)
    assert report["stage"] == "compile" and report["decisions"] > 100
    saved, estimate = (
        report["baseline_bytes"] - report["policy_bytes"],
        report["training"]["estimate"],
    )
    if lto == "-flto":
        assert saved >= 0 and "this linker can take no policy" in str(report["warnings"])
    else:
        assert saved > 50
        assert estimate["baseline_bytes"] - estimate["policy_bytes"] == pytest.approx(
            saved, rel=0.2
        )


def test_a_tool_with_another_linker_does_not_cost_the_program_its_policy(cli, demo, toolchain):
    demo.write({"tool.c": "int main(void) { return 0; }"})
    words = ["-Oz", "-flto", "-fuse-ld=lld", "main.cpp", "-o", "demo"]
    script = f"{toolchain.clang} -Oz -fuse-ld=bfd tool.c -o tool; {toolchain.clangxx} "
    recording, out = demo.root.parent / "recording", demo.root.parent / "out"
    cli("record", "--out", recording, "--", "sh", "-ec", script + " ".join(words), cwd=demo.root)
    report = cli.json("evaluate", recording, "--binary=demo", "--out", out)
    assert "can take no policy" not in str(report["warnings"]) and report["gain_percent"] > 2
    demo.run(toolchain.clangxx, *words, *following(toolchain, shipped()).line)
    assert symbols.text_bytes(toolchain, demo.root / "demo") == report["policy_bytes"]


def test_webassemblys_baseline_is_proved_by_what_is_loaded(cli, tree, toolchain, tmp_path):
    """Asking for stack frames adds to the section that names a module's producers."""
    argv = [toolchain.clang, "--target=wasm32", "-Oz", "-nostdlib", "a.c"]
    cli("record", "--out", tmp_path / "r", *argv, "-Wl,--no-entry,--export=f", cwd=tree.root)
    report = cli.json("evaluate", tmp_path / "r", "--out", tmp_path / "out", code=1)
    assert report["baseline_bytes"] == report["policy_bytes"] > 0
    assert "other architectures than aarch64, arm, x86_64" in str(report["warnings"])


def test_a_project_is_built_and_judged_for_aarch64_with_conda_forges_libraries(cli, data, tmp_path):
    own = "--cmake-option=-DCMAKE_EXE_LINKER_FLAGS=-Wl,--gc-sections"
    cli("build", data / "demo", "--cross=aarch64", own, "--out", tmp_path / "build")
    machine = (tmp_path / "build/demo").read_bytes()[18:20]
    assert int.from_bytes(machine, "little") == 183  # EM_AARCH64
    report = cli.json("evaluate", tmp_path / "build", "--out", tmp_path / "out", code=None)
    assert report["decisions"] > 0 and report["policy_bytes"] != report["baseline_bytes"]
