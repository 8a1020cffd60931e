"""Runs recipes for real, and LUCI's own clients offline."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tools"))


@pytest.fixture(scope="session")
def repo():
    return ROOT


@pytest.fixture(scope="session")
def run_recipe():
    """Runs `./recipes.py run`, on LUCI's engine if MLINLINE_UPSTREAM_ENGINE names one."""
    upstream = os.environ.get("MLINLINE_UPSTREAM_ENGINE")
    engine = ["-O", f"recipe_engine={upstream}"] if upstream else []

    def run(recipe, workdir, properties, *, fails=False, env=None, cwd=None, engine=engine):
        pairs = [f"{key}={json.dumps(value)}" for key, value in properties.items()]
        done = subprocess.run(
            [
                sys.executable,
                ROOT / "recipes.py",
                *engine,
                "run",
                "--workdir",
                workdir,
                recipe,
                *pairs,
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | (env or {}),
            cwd=cwd,
            timeout=900,
        )
        # LUCI's engine logs the whole environment first, which does not belong in a report.
        output = done.stdout.rpartition("STEP_CURSOR@setup_build")[2]
        assert bool(done.returncode) == fails, output[-4000:]
        return output

    return run


@pytest.fixture(scope="session")
def clients():
    """The folder that tools/install_luci_clients.sh fills."""
    where = [ROOT / "tools/install_luci_clients.sh", "--where"]
    folder = Path(subprocess.check_output(where, text=True).strip())
    if not folder.is_dir():
        pytest.skip("LUCI's clients are not built: run tools/install_luci_clients.sh")
    return folder


@pytest.fixture(scope="session")
def luci(clients, tmp_path_factory):
    """Runs a client with no credentials in reach.

    The clients default to Google's hosts. Use only help, commands that work on local files, and
    `cas` with a loopback -cas-addr.
    """
    env = {"HOME": str(tmp_path_factory.mktemp("home")), "PATH": os.defpath}

    def run(name, *args, check=True, cwd=None):
        done = subprocess.run(
            [clients / name, *map(str, args)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=env,
            cwd=cwd,
            timeout=120,
        )
        assert not check or done.returncode == 0, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="session")
def services(clients, tmp_path_factory):
    """CIPD and CAS on loopback. The tests may write under `open`, and only read `locked`."""
    from rehearsal import services

    writers = {"open": services.ANONYMOUS, "locked": "user:other@example.com"}
    with services.running(clients, tmp_path_factory.mktemp("services"), writers) as served:
        yield served


@pytest.fixture(scope="session")
def run_on_prod(run_recipe, services, tmp_path_factory):
    """Runs a recipe as a prod build against those services, in a new folder. Returns the output."""
    builder = {"project": "p", "bucket": "prod", "builder": "b"}
    prod = {"$recipe_engine/buildbucket": {"build": {"id": "1", "builder": builder}}}
    path = {"PATH": os.pathsep.join([str(services.bin), *os.get_exec_path()])}

    def run(recipe, properties, *, workdir=None, env=None, fails=False):
        workdir = workdir or tmp_path_factory.mktemp("work")
        # tools/rehearse.py does this on LUCI's engine, which needs more packages from CIPD.
        env = path | {"MLINLINE_ENGINE": "lite"} | (env or {})
        return run_recipe(recipe, workdir, prod | properties, env=env, fails=fails, engine=[])

    return run


@pytest.fixture(scope="session")
def resource():
    """Imports a module's script."""

    def load(module, name):
        path = ROOT / "recipe_modules" / module / "resources" / f"{name}.py"
        spec = importlib.util.spec_from_file_location(name, path)
        script = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(script)
        return script

    return load


@pytest.fixture(scope="session")
def contents():
    """Describes a tree: each link's target, and each file's bytes and whether it is executable."""

    def describe(root):
        return {
            str(path.relative_to(root)): os.readlink(path)
            if path.is_symlink()
            else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
            for path in root.rglob("*")
            if (path.is_symlink() or path.is_file()) and ".cipd" not in path.relative_to(root).parts
        }

    return describe


@pytest.fixture
def tree(tmp_path):
    """A folder with the kinds of entry that a toolchain or a model has."""
    root = tmp_path / "tree"
    files = {
        "bin/llvm": b"\x7fELF" + bytes(range(256)) * 300,
        "include/a b/é.h": b"// text\n",
        "empty": b"",
        "Zebra": b"sorts before the small letters",
        "bin.txt": b"sorts between bin and bin/llvm",
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    (root / "bin/llvm").chmod(0o755)
    (root / "bin/clang").symlink_to("llvm")
    return root
