import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlinline import Policy
from mlinline.builds import sample
from mlinline.compile.flags import following
from mlinline.toolchain import build_tools

ROOT = Path(__file__).parents[2]


def test_doctor_explains_the_choice(cli, toolchain):
    said = cli("doctor", "--llvm", toolchain.prefix).stdout
    assert toolchain.version in said and "--llvm names it" in said
    by_variable = cli.json("doctor", env={"MLINLINE_LLVM": str(toolchain.prefix)})
    assert by_variable["reason"] == "MLINLINE_LLVM names it"


def test_an_unsuitable_llvm_is_refused_or_passed_over(cli, tmp_path_factory, tmp_path):
    prefix = tmp_path_factory.mktemp("llvm")
    (prefix / "bin").mkdir()
    (prefix / "bin/clang").write_text("#!/bin/sh\necho clang version 14.0.6\n")
    (prefix / "bin/clang").chmod(0o755)
    assert "it is LLVM 14" in cli.refusal("flags", "--llvm", prefix)
    assert "no working bin/clang" in cli.refusal("flags", "--llvm", tmp_path)
    bare = {"PATH": str(prefix / "bin"), "MLINLINE_CACHE": str(tmp_path), "MLINLINE_LLVM": ""}
    said = cli("doctor", env=bare).stdout
    assert "it is LLVM 14" in said and "--install" in said
    assert not any(tmp_path.iterdir())


def newer_llvm(prefix, toolchain, script):
    """Ours, behind a script that calls itself release 99."""
    (prefix / "bin").mkdir(parents=True)
    (prefix / "include").symlink_to(toolchain.prefix / "include")
    for name in ("llvm-dis", "llvm-size"):
        (prefix / "bin" / name).symlink_to(toolchain.tool(name))
    for name in ("clang", "clang++"):
        banner = '[ "$1" = --version ] && echo clang version 99.0.0 && exit'
        (prefix / "bin" / name).write_text(
            f"#!/bin/bash\n{banner}\nCC={toolchain.tool(name)}\n{script}"
        )
        (prefix / "bin" / name).chmod(0o755)
    return prefix


def test_a_newer_llvm_is_tried_and_its_fault_is_named(cli, toolchain, tmp_path):
    broken = newer_llvm(tmp_path / "broken", toolchain, 'exec $CC -include absent.h "$@"')
    said = cli.refusal("flags", "--llvm", broken)
    assert "LLVM 99.0.0: the plugin cannot be built" in said and "absent.h" in said
    env = {"PATH": f"{broken}/bin:{os.environ['PATH']}", "MLINLINE_LLVM": ""}
    first, second = cli("flags", env=env), cli("flags", env=env)
    assert "Passing over" in first.stderr and not second.stderr
    assert first.stdout == second.stdout and "/99.0.0-" not in first.stdout


@pytest.mark.long
def test_a_newer_llvm_is_used_if_it_passes_the_self_test(cli, toolchain, tmp_path):
    script = '[ -n "$DEAF" ] && set -- "${@/-fpass-plugin=*/-w}"\nexec $CC "$@"'
    working = newer_llvm(tmp_path / "working", toolchain, script)
    assert "does not ask it" in cli.refusal("flags", "--llvm", working, env={"DEAF": "1"})
    assert "/99.0.0-" in cli("flags", "--llvm", working).stdout


def test_the_plugin_refuses_another_llvm(toolchain, llvm19, tmp_path):
    (tmp_path / "a.c").write_text("int f(void) { return 1; }")
    argv = [llvm19 / "bin/clang", "-Oz", *following(toolchain, Policy.shipped()).line, "-c", "a.c"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "built for LLVM 22.1, but the compiler is LLVM 19" in done.stderr


@pytest.mark.long
def test_a_machine_with_no_tools_gets_them_from_conda_forge(cli, data, tmp_path):
    bare = {"PATH": str(tmp_path), "MLINLINE_CACHE": str(tmp_path / "cache"), "MLINLINE_LLVM": ""}
    found = cli.json("doctor", "--install", env=bare)
    assert found["origin"] == "conda-forge"
    assert all(found[tool].startswith(str(tmp_path)) for tool in ("clang", "cmake", "ninja"))
    cli("build", data / "demo", "--out", tmp_path / "build", env=bare)
    report = cli.json(
        "evaluate", tmp_path / "build", "--out", tmp_path / "out", "--check=./demo", env=bare
    )
    assert report["gain_percent"] > 0
    shutil.rmtree(tmp_path / "cache")


def test_flags_does_not_load_jax(cli):
    imports = cli("flags", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "numpy" in imports and "jax" not in imports


def test_the_samples_check_tells_a_working_ninja_from_a_broken_one(cli, tmp_path):
    found = cli.json("sample", "--out", tmp_path / "ninja")
    assert (tmp_path / "ninja/src/ninja.cc").is_file() and found["sha256"] == sample.SAMPLE.sha256
    check = found["check"][:-1]
    assert subprocess.run([*check, build_tools.ensure("ninja")]).returncode == 0
    assert subprocess.run([*check, shutil.which("true")], capture_output=True).returncode != 0


@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_it_works_when_installed_outside_the_checkout(route, demo_build, tmp_path):
    def run(*argv):
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    uv = [sys.executable, "-m", "uv", "--system-certs", "--quiet"]
    if route == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir=dist", ROOT)
        package = next(tmp_path.glob("dist/*.whl"))
    else:
        package = f"mlinline @ git+{ROOT.as_uri()}"
    run(*uv, "venv", "--python", sys.executable, "venv")
    run(*uv, "pip", "install", "--python=venv", package)
    shutil.copy(demo_build / "compile_commands.json", tmp_path)
    said = run("venv/bin/mlinline", "run", "compile_commands.json", "--out=out", "--rounds=0")
    flags = run("venv/bin/mlinline", "flags", "--policy=out/policy.safetensors")
    assert flags in said
    assert Path(flags.strip().removeprefix("@")).is_file()
    shutil.rmtree(tmp_path / "venv")
