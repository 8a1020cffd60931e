"""The mlgo trainer's container commands, as the recipe emits them, run outside a container.

The demo takes Fuchsia's place. See "What has and has not run" in docs/results.md.
"""

import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from rehearsal.services import write_program

WORK = "[START_DIR]/clang_ml_training"
HOME = "/ml-compiler-opt"


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def step(repo, work):
    """Runs the command of a step of the prod build, with more arguments if there are any."""
    expected = repo / "recipes/clang_ml_training.expected/fuchsia_prod.json"
    commands = {entry["name"]: entry.get("cmd") for entry in json.loads(expected.read_text())}
    (work / "home").mkdir()

    def run(python, name, *more):
        words = [
            word.replace(WORK, str(work)).replace(HOME, str(work / "home"))
            for word in commands[name]
        ]
        env = dict(w.removeprefix("--env=").split("=", 1) for w in words if w.startswith("--env="))
        args = words[words.index("python3") + 1 :]
        args[0] = args[0].replace("/usr/local/bin", str(Path(python).parent))
        subprocess.run([python, *args, *more], cwd=work / "home", env=os.environ | env, check=True)

    return run


@pytest.fixture(scope="module")
def corpus(step, work, repo, toolchain):
    (work / "clang/bin").mkdir(parents=True)
    for tool in ("llvm-objcopy", "llvm-size"):
        (work / "clang/bin" / tool).symlink_to(toolchain.prefix / "bin" / tool)
    flags = ["-Oz", "-std=c++17", "-Xclang=-fembed-bitcode=all", "-c"]
    first = work / "fuchsia/out/arm64"
    first.mkdir(parents=True)
    commands = [
        [str(toolchain.prefix / "bin/clang++"), *flags, str(source), "-o", f"{source.stem}.o"]
        for source in sorted((repo / "tests/data/demo").glob("*.cpp"))
    ]
    for command in commands:
        subprocess.run(command, cwd=first, check=True)
    for build in (first, shutil.copytree(first, first.with_name("x64"))):
        entries = [{"directory": str(build), "command": shlex.join(argv)} for argv in commands]
        (build / "compile_commands.json").write_text(json.dumps(entries))
        step(sys.executable, f"corpus.{build.name}.extract ir")
    step(sys.executable, "corpus.combine training corpus")
    return json.loads((work / "corpus/corpus_description.json").read_text())["modules"]


def test_mlgo_utils_extracts_and_combines_both_architectures(corpus, work):
    assert len(corpus) == 12
    assert {"arm64/main.o", "x64/main.o"} <= set(corpus)
    for module in corpus:
        assert (work / "corpus" / f"{module}.bc").read_bytes().startswith(b"BC")


@pytest.mark.unserved
def test_ml_compiler_opt_trains_and_compiles_a_policy(step, corpus, work, repo, toolchain):
    checkout, python = os.environ.get("MLINLINE_MLGO"), os.environ.get("MLINLINE_MLGO_PYTHON")
    if not (checkout and python):
        pytest.skip("set MLINLINE_MLGO and MLINLINE_MLGO_PYTHON, as CONTRIBUTING.md says")
    pinned = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    assert pinned.strip() in (repo / "recipe_modules/pins/api.py").read_text()
    shutil.copytree(Path(checkout, "compiler_opt"), work / "home/compiler_opt")
    for folder in ("vocab", "trace", "warmstart", "report"):
        (work / folder).mkdir()
    mounted = work / "home/compiler_opt/rl/inlining/vocab"
    shutil.rmtree(mounted)
    mounted.symlink_to(work / "vocab")
    clang = [
        python,
        Path(__file__).with_name("development_clang.py"),
        toolchain.prefix / "bin/clang",
    ]
    write_program(work / "clang/bin/clang", f'#!/bin/sh\nexec {shlex.join(map(str, clang))} "$@"\n')

    def shorter(**settings):
        return [f"--gin_bindings=train_eval.{name}={value}" for name, value in settings.items()]

    step(python, "trace.generate default trace")
    step(python, "trace.generate default vocab")
    assert (work / "vocab/callee_users.buckets").is_file()
    step(python, "warmstart.train bc", *shorter(num_iterations=100))
    few = shorter(num_policy_iterations=1, num_modules=4, num_iterations=2, batch_size=4)
    step(python, "train.train locally", *few)
    assert (work / "model/saved_policy/model.tflite").is_file()

    for platform in ("linux", "mac", "windows"):
        for package in (work / "inliner_model" / f"{platform}-{cpu}" for cpu in ("amd64", "arm64")):
            package.mkdir(parents=True)
            step(python, f"generate.{package.name}.aot compile model")
            assert (package / "InlinerSizeModel.o").stat().st_size
            assert "feed_callee_users" in (package / "InlinerSizeModel.h").read_text()

    step(python, "evaluate.evaluate trained policy")
    rows = list(csv.reader((work / "report/performance_report").read_text().splitlines()))
    assert len(rows) == 2
    assert all(row[0] in corpus and float(row[2]) > 0 and float(row[3]) > 0 for row in rows)
