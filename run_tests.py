#!/usr/bin/env python3
"""Runs the tests: the recipes' simulation, then pytest, which gets this script's arguments."""

from __future__ import annotations

import os
import subprocess
import sys

sys.path.insert(0, os.path.join(os.path.dirname(os.path.realpath(__file__)), "tools"))

import bootstrap


def main(pytest_arguments: list[str]) -> int:
    python = bootstrap.ensure_or_exit("dev")
    env = os.environ | {"PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()])}
    commands = [
        [sys.executable, "recipes.py", "test", "run"],
        [str(python), "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *pytest_arguments],
    ]
    simulation, tests = (subprocess.call(argv, cwd=bootstrap.ROOT, env=env) for argv in commands)
    if simulation:
        print("The recipes' simulation failed: see above pytest's output.", file=sys.stderr)
    return tests or simulation


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
