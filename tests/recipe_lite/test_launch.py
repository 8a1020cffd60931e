"""tools/bootstrap.py, tools/launch.py and the pins. A folder of wheels stands in for the index."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(tmp_path):
    """The launch scripts, with an engine environment that holds one tiny local package."""
    root = tmp_path / "clone"
    for name in "tools", "requirements":
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "recipes.py", root)
    wheel = tmp_path / "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1"
        )
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    (root / "requirements/engine.txt").write_text(f"{wheel.as_uri()} --hash=sha256:{digest}\n")
    return root


def bootstrap(clone, *more, cache="cache", **options):
    argv = [sys.executable, clone / "tools/bootstrap.py", "engine", "--cache", clone / cache, *more]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(argv, **pipes, **options)


def outcome(process):
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err
    return process.returncode, out, err


def test_racing_callers_install_once_and_new_pins_get_a_new_environment(clone):
    results = list(map(outcome, [bootstrap(clone) for _ in range(3)]))
    [(code, printed)] = {result[:2] for result in results}
    assert code == 0
    assert sum("Installing" in result[2] for result in results) == 1
    subprocess.run([printed.removesuffix("\n"), "-c", "import tiny"], check=True)

    with (clone / "requirements/engine.txt").open("a") as pins:
        pins.write("# changed\n")
    code, second, _ = outcome(bootstrap(clone))
    assert code == 0 and second != printed


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("import absent")])
def test_an_environment_that_lost_a_file_is_made_again(clone, harm):
    python = outcome(bootstrap(clone))[1].removesuffix("\n")
    harm(next(clone.glob("cache/envs/engine-*/lib/*/site-packages/tiny.py")))
    assert "Installing" in outcome(bootstrap(clone))[2]
    subprocess.run([python, "-c", "import tiny"], check=True)


def test_without_uv_it_installs_the_pinned_one(clone):
    assert outcome(bootstrap(clone, env=os.environ | {"PATH": str(clone)}))[0] == 0
    assert list(clone.glob("cache/envs/uv-*/bin/uv"))


def test_a_failed_installation_is_explained_and_never_taken_for_done(clone):
    wheel = next(clone.parent.glob("*.whl"))
    good = wheel.read_bytes()
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("extra.py", "")
    code, out, err = outcome(bootstrap(clone))
    assert (code, out) == (2, "")
    assert "hash mismatch" in err.lower()

    wheel.write_bytes(good)
    code, out, _ = outcome(bootstrap(clone))
    subprocess.run([out.strip(), "-c", "import tiny"], check=True)


def test_bad_cache_and_bad_uv(clone):
    code, _, err = outcome(bootstrap(clone, cache="recipes.py"))
    assert code == 2 and "MLINLINE_CACHE" in err
    code, _, err = outcome(bootstrap(clone, "--uv", "/no/uv"))
    assert code == 2 and "cannot run /no/uv" in err


def test_uv_is_given_the_mirror_that_pip_has(clone):
    uv = clone / "uv"
    uv.write_text('#!/bin/sh\necho "index is $UV_DEFAULT_INDEX"; exit 1')
    uv.chmod(0o755)
    (clone / "pip.conf").write_text("[global]\nindex-url = http://127.0.0.1/simple\n")
    env = {"HOME": str(clone), "PIP_CONFIG_FILE": str(clone / "pip.conf")}
    assert "index is http://127.0.0.1/simple" in outcome(bootstrap(clone, "--uv", uv, env=env))[2]


def pins(name):
    text = (ROOT / "requirements" / f"{name}.txt").read_text()
    assert "://" not in text
    return set(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))


def test_the_pins_are_up_to_date():
    """If not, run requirements/update.sh."""
    assert pins("engine") | pins("toolkit") | pins("uv") <= pins("dev")
    wanted = {
        "toolkit": tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    }
    for name in "engine", "dev":
        wanted[name] = re.findall(r"(?m)^\w.*", (ROOT / "requirements" / f"{name}.in").read_text())
    for name, lines in wanted.items():
        for needed in map(Requirement, lines):
            versions = [v for package, v in pins(name) if package == canonicalize_name(needed.name)]
            assert versions and all(v in needed.specifier for v in versions), (name, needed)


@pytest.fixture
def launch(clone):
    """Runs recipes.py where each engine only says who it is, with depot_tools or without."""
    depot_tools = clone.parent / "depot_tools"
    depot_tools.mkdir()
    for name in "cipd", "vpython3":
        (depot_tools / name).write_text('#!/bin/sh\necho luci "$@"')
        (depot_tools / name).chmod(0o755)
    (clone / "src/recipe_lite").mkdir(parents=True)
    (clone / "src/recipe_lite/__main__.py").write_text("import sys; print('lite', *sys.argv[1:])")

    engine = clone.parent / "engine"
    (engine / "recipe_engine").mkdir(parents=True)
    (engine / "recipe_engine/main.py").touch()
    git = ["git", "-C", engine, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in ["init", "-b", "main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]:
        subprocess.run([*git, *words], check=True, capture_output=True)
    revision = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    pin = {"url": str(engine), "branch": "refs/heads/main", "revision": revision}
    (clone / "infra/config").mkdir(parents=True)
    (clone / "infra/config/recipes.cfg").write_text(json.dumps({"deps": {"recipe_engine": pin}}))

    def run(*arguments, with_tools, choice=""):
        path = [f for f in os.get_exec_path() if not os.path.exists(f"{f}/vpython3")]
        path = os.pathsep.join([str(depot_tools)] * with_tools + path)
        settings = {"PATH": path, "MLINLINE_ENGINE": choice, "MLINLINE_CACHE": str(clone / "cache")}
        argv = [sys.executable, clone / "recipes.py", *arguments]
        done = subprocess.run(argv, env=os.environ | settings, capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else done.stderr

    return run


def test_the_choice_of_engine(launch, clone):
    package = f"--package {clone}/infra/config/recipes.cfg"
    assert launch("test", "run", with_tools=False) == f"lite {package} test run\n"
    assert launch("lint", with_tools=True, choice="lite").startswith("lite ")

    engine = clone.parent / "engine"
    override = f"recipe_engine={engine}"
    for flags in ["-O", override], [f"-O{override}"], [f"--repo-override={override}"]:
        assert f"{engine}/recipe_engine/main.py {package}" in launch(*flags, with_tools=True)
    assert "needs cipd and vpython3" in launch("-O", override, with_tools=False)
    assert "not a checkout" in launch("-O", f"recipe_engine={clone}", with_tools=True)
    assert "'lite' or 'luci'" in launch(with_tools=True, choice="other")


def test_with_depot_tools_the_pinned_engine_is_fetched_once(launch, clone):
    entry = f"{clone}/.recipe_deps/recipe_engine/recipe_engine/main.py"
    assert entry in launch("lint", with_tools=True)
    shutil.rmtree(clone.parent / "engine")
    assert entry in launch("lint", with_tools=True)
    shutil.rmtree(clone / ".recipe_deps")
    assert "set MLINLINE_ENGINE=lite" in launch("lint", with_tools=True)
