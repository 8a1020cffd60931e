"""Files that vanish or are damaged, a cache that cannot be written, and builds that are cut off."""

import contextlib
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from mlinline import MlinlineError, Policy
from mlinline.aot import package
from mlinline.aot.reference import Reference
from mlinline.builds.cmake import Project
from mlinline.corpus import store
from mlinline.diff.baseline import Baseline
from mlinline.env.state import State
from mlinline.model.network import NEVER
from mlinline.profile import supplement
from mlinline.record import recording
from mlinline.report import page
from mlinline.support import SILENT, files
from mlinline.toolchain import build_tools, conda
from mlinline.train.checkpoint import Checkpoint
from mlinline.train.trace import Trace


def whole_baseline(root):
    loaded = Baseline.load(root)
    return [loaded.code(name) for name in loaded.modules]


# A sample, the name that it must have, what reads it, and in a folder the files that are read.
READERS = [
    ("policy-1.safetensors", "policy", Policy.load, ""),
    ("trace-1.npz", "trace", Trace.load, ""),
    ("state-1.json", "state", State.load, ""),
    ("checkpoint-1.npz", "check", lambda path: Checkpoint(path, {}).start(NEVER, SILENT), ""),
    ("checkpoint-3.npz", "check", lambda path: Checkpoint(path, {}).load(None, SILENT), ""),
    ("report-1.json", "report", lambda path: page.rewrite(path, path.with_name("out")), ""),
    ("build-1.json", "mlinline-build.json", lambda path: Project.of_build(path.parent), ""),
    (
        "supplement-1.supplement.json",
        "p.supplement.json",
        lambda p: supplement.listed(p.with_name("p")),
        "",
    ),
    ("package-1/test/reference.npz", "reference", Reference.load, ""),
    ("corpus-1", "corpus", store.load, "*"),
    ("corpus-2", "corpus", store.load, "*.json"),
    ("corpus-3", "corpus", store.load, "*.[js]*"),
    ("policy-3-two-steps.safetensors", "policy", Policy.load, ""),
    ("recording-1", "recording", recording.load, "**/*"),
    ("recording-2", "recording", recording.load, "*.json"),
    ("recording-3", "recording", recording.load, "*.json"),
    ("baseline-1", "baseline", whole_baseline, "*"),
    ("package-1", "package", package.read_provenance, "[Ip]*.[hoj]*"),
]


@pytest.mark.parametrize(
    ("sample", "name", "read", "pattern"), READERS, ids=[r[0] for r in READERS]
)
def test_each_damaged_file_gives_one_clear_message(data, tmp_path, sample, name, read, pattern):
    path, rng = tmp_path / name, random.Random(0)
    (shutil.copytree if pattern else shutil.copy)(data / "formats" / sample, path)
    read(path)
    for file in sorted(filter(Path.is_file, path.glob(pattern))) if pattern else [path]:
        good = file.read_bytes()
        damages = [b"", good[:3], rng.randbytes(len(good)), b"[]", b"{}", b"null"]
        # Only Clang can tell damaged bitcode or a short command, and the module is set aside.
        if file.suffix == ".bc":
            damages = [b""]
        elif file.suffix != ".cmd":
            damages += [good[: rng.randrange(len(good) - 2)] for _ in range(5)]
        for content in damages:
            file.write_bytes(content)
            with pytest.raises(MlinlineError, match=rf"{tmp_path}.*\. [A-Z].*\.$") as refusal:
                read(path)
            assert "\n" not in str(refusal.value)
        file.write_bytes(good)


def test_a_damaged_build_record_and_empty_bitcode_are_refused(cli, tree, tmp_path):
    tree.write({"build/mlinline-build.json": '{"format_version": 1, "options": 3}', "a.bc": ""})
    (tree.root / "build/CMakeCache.txt").write_text(f"CMAKE_HOME_DIRECTORY:INTERNAL={tree.root}\n")
    tree.write({"CMakeLists.txt": ""})
    out = ["--out", tmp_path / "out"]
    assert "mlinline-build.json is damaged" in cli.refusal("evaluate", tree.root / "build", *out)
    assert "it is empty" in cli.refusal("corpus", tree.root / "a.bc", *out)


@pytest.fixture
def cache(toolchain, compiler, tmp_path):
    """A cache of its own, with the plugin already built."""
    native = compiler.library.parents[1]
    for path in native.glob(f"*{compiler.library.parent.name.rpartition('-')[0]}*"):
        copy = shutil.copytree if path.is_dir() else shutil.copy
        (tmp_path / "cache/native").mkdir(parents=True, exist_ok=True)
        copy(path, tmp_path / "cache/native" / path.name)
    # An LLVM that was installed into the usual cache would be installed again.
    own = {"MLINLINE_CACHE": str(tmp_path / "cache"), "MLINLINE_LLVM": str(toolchain.prefix)}
    return own | {"XDG_DATA_HOME": "/dev/null"}  # As for a user who has no home.


def test_what_flags_names_is_made_again(cli, cache, tmp_path):
    (tmp_path / "profile").write_text(":ir\nmain\n1\n1\n5\n")
    for options in (["--profile", tmp_path / "profile"], ["--launcher"]):
        before = set(Path(cache["MLINLINE_CACHE"]).rglob("[!.]*"))
        line = cli("flags", *options, env=cache).stdout
        made = set(filter(Path.is_file, Path(cache["MLINLINE_CACHE"]).rglob("[!.]*"))) - before
        assert made
        for number, file in enumerate(sorted(made)):
            good = file.read_bytes()
            file.unlink() if number % 2 else file.write_bytes(good[:-1])
            assert cli("flags", *options, env=cache).stdout == line and file.read_bytes() == good


def test_an_installation_that_lost_a_file_does_not_count(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/a tool").write_text("whole")
    (tmp_path / conda._COMPLETE).write_bytes(files.inventory(tmp_path))
    assert conda.is_installed(tmp_path)
    (tmp_path / "bin/a tool").write_text("cut")
    assert not conda.is_installed(tmp_path)


def test_a_warm_cache_may_be_read_only(cli, cache, data, program, tmp_path):
    unshare = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    line = cli("flags", env=cache).stdout

    def run(*arguments):
        script = 'mount --bind -o ro "$MLINLINE_CACHE" "$MLINLINE_CACHE" && exec "$@"'
        argv = [*unshare, "sh", "-c", script, "sh", *cli.argv, *arguments]
        return subprocess.run(argv, env=cli.env | cache, capture_output=True, text=True)

    assert run("flags").stdout == line
    assert not run("tune", data / "formats/corpus-1", "--out", tmp_path / "out").returncode
    refused = run("flags", "--policy", data / "formats/policy-1.safetensors")
    assert refused.returncode == 2 and "set MLINLINE_CACHE" in refused.stderr


def test_a_failed_write_names_its_file():
    with pytest.raises(OSError, match="No space left on device: '/dev/full'"):
        files.put(Path("/dev/full"), b"x")


ENDLESS = """cmake_minimum_required(VERSION 3.16)
project(endless C)
add_executable(app a.c)
add_custom_target(wait ALL COMMAND sleep 987)
"""


@pytest.fixture
def endless(tree, toolchain):
    """A configured project whose build never ends."""
    tree.write({"CMakeLists.txt": ENDLESS, "a.c": "int main(void) { return 0; }"})
    options = [
        f"-DCMAKE_C_COMPILER={toolchain.clang}",
        f"-DCMAKE_MAKE_PROGRAM={build_tools.ensure('ninja')}",
    ]
    tree.run(build_tools.ensure("cmake"), "-S.", "-Bbuild", "-GNinja", *options)
    return tree.root


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize("command", ["build .", "evaluate build"])
def test_no_build_outlives_a_signal(cli, endless, tmp_path, command, number):
    (scratch := tmp_path / "scratch").mkdir()
    argv = [*cli.argv, *command.split(), "--out", tmp_path / "out"]
    how = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL), "cwd": endless}
    with subprocess.Popen(argv, env=cli.env | {"TMPDIR": str(scratch)}, **how) as run:
        family, names = [], []
        while "sleep" not in names:
            assert run.poll() is None
            time.sleep(0.1)
            with contextlib.suppress(psutil.NoSuchProcess):
                family = psutil.Process(run.pid).children(recursive=True)
                names = [each.name() for each in family]
        run.send_signal(number)
    alive = psutil.wait_procs(family, timeout=20)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert not any(scratch.glob("mlinline-*"))


def test_an_unsupported_build_is_refused_before_it_is_built(cli, endless, llvm19, tmp_path):
    run = ["run", endless / "build", "--out", tmp_path / "out"]
    assert "not optimised" in cli.refusal(*run)
    assert "makes no other" in cli.refusal(*run, "--binary=other")
    assert "the chosen LLVM is" in cli.refusal(*run, "--llvm", llvm19)
