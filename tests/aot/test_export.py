"""The SavedModel and TFLite, and the recipe's XLA step on that SavedModel."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mlinline import FEATURES, Policy
from mlinline.aot import header, package
from mlinline.aot.reference import Reference
from mlinline.toolchain import plugin

RECIPES_PY = Path(__file__).parents[2] / "recipes.py"
# All of XLA's runtime takes minutes to build, and an integer model uses only these.
XLA_RUNTIME = (
    "tensorflow/compiler/tf2xla/xla_compiled_cpu_function.cc",
    "xla/cpu_function_runtime.cc",
    "xla/executable_run_options.cc",
    "xla/service/custom_call_status.cc",
)


@pytest.fixture(scope="module")
def exported(cli, python_with, demo_policy, demo_trace, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "model"
    options = ["--policy", demo_policy, "--trace", demo_trace, "--out", out]
    return out, cli.json("export", *options, "--python", python_with("tensorflow"))


def test_all_forms_decide_as_the_policy(exported):
    out, report = exported
    forms = ("saved_model", "with_selector", "tflite")
    assert (report["rows"], report["mismatches"]) == (8192, dict.fromkeys(forms, 0))
    (output,) = json.loads((out / "output_spec.json").read_text())
    spec = output.pop("tensor_spec")
    assert output == {"logging_name": "inlining_decision"}
    assert (spec["type"], spec["shape"]) == ("int64_t", [1])
    assert f"{spec['name']}:{spec['port']}\0".encode() in (out / "model.tflite").read_bytes()


@pytest.mark.long
@pytest.mark.parametrize("folder", ["", "with-selector"])
def test_the_recipes_xla_step_gives_a_model_that_decides_the_same(
    folder,
    exported,
    generated,
    python_with,
    host,
    toolchain,
    decisions_of,
    demo_policy,
    data,
    tmp_path,
):
    settings = json.dumps({"python": python_with("tensorflow")})
    recipe = ["run", "--workdir", tmp_path, "tensorflow:examples/aot"]
    recipe += [
        f"saved_model={exported[0] / folder}",
        f"platform={host}",
        f"$mlinline/tensorflow={settings}",
    ]
    subprocess.run([sys.executable, RECIPES_PY, *recipe], check=True)

    xla, library = tmp_path / "xla" / host, toolchain.prefix / "lib"
    argv = [toolchain.clangxx, *plugin.compile_flags(toolchain), "-w", "-o", tmp_path / "decide"]
    argv += ["-DLLVM_HAVE_TF_AOT_INLINERSIZEMODEL", "-I", xla, "-I", xla / "tensorflow/include"]
    argv += [data / "embed/decide.cpp", xla / package.OBJECT]
    argv += [xla / "tensorflow/xla_aot_runtime_src" / name for name in XLA_RUNTIME]
    subprocess.run([*argv, "-L", library, f"-Wl,-rpath,{library}", "-lLLVM"], check=True)
    features = Reference.load(generated[0] / host / package.REFERENCE).features
    expected = Policy.load(demo_policy).decide(features)
    words = ["-ml-inliner-model-selector=arm64-mixed"] if folder else []
    assert np.array_equal(decisions_of(tmp_path / "decide", features, *words), expected)


def test_tosa_decides_as_the_policy_through_emitc(cli, demo_policy, demo_trace, tmp_path):
    options = ["--policy", demo_policy, "--trace", demo_trace, "--rows=50000", "--format=tosa"]
    report = cli.json("export", *options, "--out", tmp_path / "out")
    assert (report["rows"], report["mismatches"]) == (50_000, {"tosa": 0})
    text = (tmp_path / "out/model.mlir").read_text()
    assert re.findall(r'index_path = \["(\w+)', text) == [*FEATURES, "inlining_decision"]


def test_the_ready_header_decides_as_the_policy(cli, demo_policy, demo_trace, tmp_path):
    options = ["--policy", demo_policy, "--trace", demo_trace, "--rows=50000", "--format=cpp"]
    report = cli.json("export", *options, "--out", tmp_path / "out")
    assert (report["rows"], report["mismatches"]) == (50_000, {"cpp": 0})
    assert "reflectionMap" in (tmp_path / "out/model.inc").read_text()


def test_the_ready_header_refuses_an_llvm_that_lacks_a_feature(demo_policy, toolchain, tree):
    driver = """
    #include "llvm/Support/ErrorHandling.h"
    #include "model.inc"
    int main(int, char **lacked) {
      Model asked;
      for (auto &[name, place] : asked.reflectionMap)
        if (name != lacked[1]) *(int64_t *)place = 0;
      asked();
    }"""
    text = header.text(Policy.load(demo_policy).bare).decode()
    tree.write({"model.inc": text, "main.cpp": driver})
    library = toolchain.prefix / "lib"
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lLLVM"]
    tree.run(toolchain.clangxx, *plugin.compile_flags(toolchain), "main.cpp", *linking)
    tree.run("./a.out", "nothing")
    with pytest.raises(AssertionError, match="the feature callee_users, which this LLVM lacks"):
        tree.run("./a.out", "callee_users")


def test_a_python_without_tensorflow_is_refused(cli, demo_policy, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    options = ["--policy", demo_policy, "--python", tmp_path / "bare/bin/python"]
    assert "needs TensorFlow" in cli.refusal("export", *options, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_input_inside_the_output_is_not_lost(cli, demo_policy, tmp_path):
    (tmp_path / "mlinline_export.json").touch()
    policy = shutil.copy(demo_policy, tmp_path)
    assert "would be replaced" in cli.refusal("export", "--policy", policy, "--out", tmp_path)


def test_a_folder_of_the_users_is_not_replaced(cli, demo_policy, tmp_path):
    (tmp_path / "saved_model.pb").touch()
    assert "not an earlier export" in cli.refusal(
        "export", "--policy", demo_policy, "--out", tmp_path
    )
