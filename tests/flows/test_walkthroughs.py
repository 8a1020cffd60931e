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


@pytest.fixture
def follow(cli, toolchain, tmp_path):
    (shim := tmp_path / "bin/mlinline").parent.mkdir()
    shim.write_text(f'#!/bin/sh\nexec {shlex.join(cli.argv)} "$@"\n')
    shim.chmod(0o755)
    path = os.pathsep.join([str(shim.parent), str(toolchain.clang.parent), *os.get_exec_path()])

    def run(page, folder, before=""):
        blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs" / page).read_text())
        script = before + re.sub(r"--budget \d+", "--rounds 1", "".join(blocks))
        how = {"cwd": folder, "env": cli.env | {"PATH": path}, "stdin": subprocess.DEVNULL}
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **how)
        assert not done.returncode, done.stdout + done.stderr
        return json.loads((folder / "model/report.json").read_text())

    return run


def test_the_tutorial_ends_at_the_printed_size(follow, data, toolchain, tmp_path):
    report = follow("tutorial.md", folder := shutil.copytree(data / "demo", tmp_path / "demo"))
    assert symbols.text_bytes(toolchain, folder / "demo") == report["policy_bytes"]
    assert report["split"]["by_policy"] > 0 and report["split"]["by_other_flags"] > 0


def test_the_firmware_runs_at_the_printed_size(follow, program, toolchain, tmp_path):
    program("make"), program("qemu-system-arm")
    folder = shutil.copytree(ROOT / "examples/firmware", tmp_path / "firmware")
    report = follow("firmware.md", folder)
    assert symbols.text_bytes(toolchain, folder / "logger.elf") == report["policy_bytes"]
    assert report["check"] == "passed"


def test_a_team_retrains_and_trains_a_general_model(follow, data, tmp_path):
    folder = shutil.copytree(data / "tally", tmp_path / "tally")
    before = "".join(
        f"mlinline record --out {name} -- clang -Oz -Iinclude {main}.c count.c spare.c {more}\n"
        for name, main, more in (("app", "one", ""), ("tool", "two", ""), ("service", "one", "-g"))
    )
    before += "mlinline run app --rounds 0 --out first\ncp first/policy.safetensors .\n"
    assert follow("teams.md", folder, before)["retraining"]["gain_percent"] >= 0
    assert len(json.loads((folder / "judged/report.json").read_text())["code_bases"]) == 3
