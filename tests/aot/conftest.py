import shutil
import subprocess

import numpy as np
import pytest

from mlinline.aot import platforms
from mlinline.toolchain import build_tools


@pytest.fixture(scope="session")
def host():
    return platforms.host_name()


@pytest.fixture(scope="session")
def generated(cli, demo_policy, demo_trace, tmp_path_factory):
    """The folder and the report of all six packages, each tested on 50,000 rows."""
    out = tmp_path_factory.mktemp("packages")
    options = ["--policy", demo_policy, "--trace", demo_trace, "--rows=50000"]
    return out, cli.json("generate", *options, "--out", out, "--keep-intermediates")


@pytest.fixture(scope="session")
def other_linux(host):
    other = {"linux-amd64": "linux-arm64", "linux-arm64": "linux-amd64"}.get(host)
    if not other or not shutil.which(platforms.PLATFORMS[other].qemu):
        pytest.skip("needs Linux with qemu-user")
    return other


@pytest.fixture(scope="session")
def cmake(toolchain):
    """Configures and builds a project."""

    def build(source, out, *options):
        program = build_tools.ensure("cmake")
        tools = [
            f"-DCMAKE_MAKE_PROGRAM={build_tools.ensure('ninja')}",
            f"-DCMAKE_CXX_COMPILER={toolchain.clangxx}",
        ]
        subprocess.run([program, "-GNinja", *tools, *options, "-S", source, "-B", out], check=True)
        subprocess.run([program, "--build", out], check=True)
        return program

    return build


@pytest.fixture(scope="session")
def decisions_of():
    """Asks the program that tests/data/embed/decide.cpp was built into."""

    def ask(program, features, *words):
        argv = [program, *words]
        done = subprocess.run(argv, input=features.tobytes(), capture_output=True, check=True)
        return np.frombuffer(done.stdout, np.uint8) == ord("1")

    return ask
