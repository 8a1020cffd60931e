"""Runs the commands of the manual's walkthroughs, as they stand but for their budgets."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from mlinline.toolchain import symbols

ROOT = Path(__file__).parents[2]


def commands(page, heading):
    """The shell blocks of the section that has this second-level heading."""
    text = (ROOT / "docs" / page).read_text()
    section = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    blocks = re.findall(r"(?s)```sh\n(.*?)```", section)
    assert blocks, f"{page} has no commands under {heading}"
    return re.sub(r"--budget \d+", "--rounds 1", "".join(blocks))


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.fixture
def follow(cli, toolchain, tmp_path):
    (shim := tmp_path / "bin/mlinline").parent.mkdir()
    shim.write_text(f'#!/bin/sh\nexec {shlex.join(cli.argv)} "$@"\n')
    shim.chmod(0o755)
    path = os.pathsep.join([str(shim.parent), str(toolchain.clang.parent), *os.get_exec_path()])

    def run(script, folder):
        how = {"cwd": folder, "env": cli.env | {"PATH": path}, "stdin": subprocess.DEVNULL}
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **how)
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_tutorial_ends_at_the_printed_size(follow, data, tmp_path):
    folder = shutil.copytree(data / "demo", tmp_path / "demo")
    printed = follow(commands("tutorial.md", "A C++ program"), folder)
    plain, shipped, final = map(int, re.findall(r"filename\n\s*(\d+)", printed))
    assert plain > shipped > final
    report = report_in(folder / "model")
    assert final == report["policy_bytes"]
    assert report["split"]["by_policy"] > 0 and report["split"]["by_other_flags"] > 0


def test_the_firmware_runs_at_the_printed_size(follow, program, toolchain, tmp_path):
    program("make"), program("qemu-system-arm")
    folder = shutil.copytree(ROOT / "examples/firmware", tmp_path / "firmware")
    follow(commands("tutorial.md", "Firmware"), folder)
    report = report_in(folder / "model")
    assert symbols.text_bytes(toolchain, folder / "logger.elf") == report["policy_bytes"]
    assert report["check"] == "passed"


def test_the_phones_library_runs_at_the_printed_size(follow, program, toolchain, tmp_path):
    program("make"), program("qemu-aarch64")
    if not Path("/usr/aarch64-linux-gnu/include/c++").exists():
        pytest.skip("libstdc++-12-dev-arm64-cross is not installed")
    folder = shutil.copytree(ROOT / "examples/phone", tmp_path / "phone")
    printed = follow(commands("tutorial.md", "A phone's shared library"), folder)
    plain, shipped, final = map(int, re.findall(r"filename\n\s*(\d+)", printed))
    report = report_in(folder / "model")
    assert plain > shipped >= final == report["policy_bytes"] and report["check"] == "passed"
    exported = symbols.defined(toolchain, folder / "libsettings.so")[1]
    assert exported == {f"settings_{each}" for each in ("read", "number", "complaint", "free")}


@pytest.mark.long
def test_a_team_retrains_tunes_and_trains_a_general_model(follow, data, tmp_path):
    folder = shutil.copytree(data / "tally", tmp_path / "tally")
    for name, main in (("app", "one.c"), ("tool", "two.c"), ("service", "-g one.c")):
        build = f"clang -Oz -Iinclude {main} count.c spare.c"
        follow(f"mlinline record --out {name} -- {build}", folder)
    follow("mlinline run app --rounds 0 --out first\ncp first/policy.safetensors .", folder)

    follow(commands("measuring.md", "Keeping a policy up to date"), folder)
    assert "in_use_bytes" in report_in(folder / "model")["retraining"]
    assert report_in(folder / "tuned")["passed"]

    follow(commands("toolchains.md", "One model for many programs"), folder)
    held_out = [
        row["name"] for row in report_in(folder / "general")["code_bases"] if row["held_out"]
    ]
    assert held_out == ["service"]
