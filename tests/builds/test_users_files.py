"""Whatever a build's options name, mlinline changes no file of the user's."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlinline import Policy
from mlinline.record import recording

IN_COMPILE = (
    "-MD -MF {}",
    "-MJ {}",
    "-MJ{}",
    "-Wp,-MD,{}",
    "-ftime-trace={}",
    "--serialize-diagnostics {}",
    "-foptimization-record-file={}",
    "-fproc-stat-report={}",
    "-gen-cdb-fragment-path {}",
    "-ftime-report -mllvm -info-output-file={}",
    "-Xclang -stats-file={}",
    "-Xclang -dependency-dot -Xclang {}",
    "-mllvm -print-after=always-inline -mllvm -ir-dump-directory={}",
)
IN_LINK = (
    "-Wl,-Map={}",
    "-Wl,-Map,{}",
    "-Wl,--dependency-file={}",
    "-Wl,--why-extract={}",
    "-Wl,--reproduce={}",
    "-Wl,--print-archive-stats={}",
    "-Wl,--time-trace={}",
    "-Wl,--lto-obj-path={}",
    "-Wl,--thinlto-cache-dir={}",
    "-Wl,-plugin-opt=stats-file={}",
    "-Wl,-mllvm,-time-passes,-mllvm,-info-output-file={}",
)
NAMES = st.text("abz_-.", min_size=1, max_size=6).map("x{}".format)


def state(*folders):
    """A change of any kind moves a file's ctime."""
    paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return {path: path.lstat().st_ctime_ns for path in paths}


@pytest.fixture
def in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        yield Path(name)


def options(table):
    kinds = st.sampled_from(table)
    return st.lists(kinds, min_size=3, max_size=6, unique_by=lambda each: each[-21:])


@settings(max_examples=7)
@given(options(IN_COMPILE), options(IN_LINK), st.sampled_from(["", "-flto=thin"]), st.data())
@pytest.mark.long
def test_side_outputs_at_random_paths_stay_as_they_are(
    cli, data, toolchain, tmp_path_factory, in_memory, compile_, link, lto, draws
):
    top = tmp_path_factory.mktemp("sides")
    source = shutil.copytree(data / "tally", top / "users/source")
    homes = [source, top / "users/elsewhere", Path(tempfile.mkdtemp(dir=in_memory))]

    def placed(chosen):
        words = []
        for number, option in enumerate(chosen):
            folder = draws.draw(st.sampled_from(homes)).joinpath(
                *draws.draw(st.lists(NAMES, max_size=2))
            )
            folder.mkdir(parents=True, exist_ok=True)
            words.append(option.format(folder / f"{len(option)}-{number}{draws.draw(NAMES)}"))
        return " ".join(words)

    clang = f"{toolchain.clang} -Oz {lto}"
    lines = [f"{clang} -Iinclude {placed(compile_)} -c {name}.c" for name in ("one", "count")]
    script = " && ".join([*lines, f"{clang} -fuse-ld=lld {placed(link)} one.o count.o -o one"])
    cli("record", "--out", top / "recording", "--", "sh", "-c", script, cwd=source)
    rows = [{"directory": str(source), "file": line.split()[-1], "command": line} for line in lines]
    (top / "users/compile_commands.json").write_text(json.dumps(rows))
    before = state(top / "users", in_memory, top / "recording")

    report = cli.json("evaluate", top / "recording", "--out", top / "gate", code=None)
    assert report["decisions"] and report["binaries"][0]["name"] == "one"
    assert cli.json("corpus", top / "users", "--out", top / "corpus")["modules"] == 2
    assert cli.json("trace", top / "corpus", "--out", top / "trace", "--jobs=1")["decisions"]
    assert state(top / "users", in_memory, top / "recording") == before


WITHOUT_LANDLOCK = """
import errno, os, sys
from mlinline.sandbox import syscalls
syscalls.install(syscalls.seccomp_filter({444: syscalls.FAIL | errno.ENOSYS}))
os.execv(sys.executable, [sys.executable, "-m", "mlinline", *sys.argv[1:]])
"""


def test_a_kernel_without_landlock_gives_the_same_and_writes_nothing(user, cli, tmp_path):
    side = f"-fproc-stat-report={user.tree.root}/stats", f"-Wl,-Map={user.tree.root}/map"
    user.record(user.toolchain.clang, "-Oz", "-Iinclude", *side, "one.c", "count.c", "-o", "one")
    before, words = state(user.tree.root), ["evaluate", user.recording, "--json"]
    Policy.shipped().save(tmp_path / "policy")
    words += ["--policy", tmp_path / "policy", "--out", user.out]
    argv = [sys.executable, "-c", WITHOUT_LANDLOCK, *words]
    done = subprocess.run(argv, env=cli.env, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    assert json.loads(done.stdout) == json.loads(cli(*words, code=None).stdout)
    assert state(user.tree.root) == before


def test_a_project_in_shared_memory_is_not_the_systems(cli, data, toolchain, in_memory, tmp_path):
    source = shutil.copytree(data / "tally", in_memory / "source")
    argv = [toolchain.clang, "-Oz", f"-I{source}/include", source / "one.c", source / "count.c"]
    cli("record", "--out", tmp_path / "r", *argv, "-o", source / "one", cwd=source)
    shutil.rmtree(source)
    assert cli.json("evaluate", tmp_path / "r", "--out", tmp_path / "out", code=None)["decisions"]
    assert not source.exists()


def test_only_the_systems_own_folders_are_taken_for_its():
    paths = ["/lib/a.so", "/lib64/a.so", "/usr/libexec/a", "/libpng/png.h", "/usr/local/libpng/a.h"]
    found = [recording.is_installed(path, "/opt/llvm/bin/clang") for path in paths]
    assert found == [True, True, True, False, False]


def test_a_confined_build_cannot_reach_the_tree_that_it_was_copied_from(user, cli, tmp_path):
    root = user.tree.root
    line = f"cd '{root}' && {user.toolchain.clang} -Oz -Iinclude one.c count.c -o one && rm one.c"
    user.tree.write({"build/configured.sh": line})
    copy, before = shutil.copytree(root, tmp_path / "copy"), state(root)
    words = ["--confined", "--out", user.recording, "sh", "build/configured.sh"]
    assert "for: one" in cli("record", *words, cwd=copy).stdout
    assert user.judge(user.recording)["binaries"][0]["name"] == "one"
    assert state(root) == before


def test_a_recording_copies_only_what_compilers_and_linkers_read(user, cli, tmp_path):
    user.tree.write({".env": "hush-hush 1"})
    (key := tmp_path / "key").write_text("hush-hush 2")
    build = f"""set -e; umask 077
{user.toolchain.clang} -Oz -Iinclude one.c count.c -o one
sha256sum one .env {key} > sum && cat sum >> one
tar cf all.tar one .env && gzip < all.tar > all.tgz"""
    secrets = {"COLLECT_TOKEN": "hush-hush", "DEPLOY_KEY": "hush-hush", "CPATH": "/nowhere"}
    user.record("sh", "-c", build, env=secrets)
    kept = b"".join(path.read_bytes() for path in user.recording.rglob("*") if path.is_file())
    assert b"hush-hush" not in kept and b"/nowhere" in kept
    assert (user.tree.root / "all.tgz").read_bytes() not in kept
    index = (user.recording / recording.INDEX).read_text()
    assert str(key) in index and hashlib.sha256(b"hush-hush 2").hexdigest()[:8] not in index

    evaluate = ["evaluate", user.recording, "--out", user.out, "--check=tar tf all.tgz .env"]
    assert cli.json(*evaluate, code=None)["check"] == "passed"
    cli("corpus", user.recording, "--out", corpus := tmp_path / "corpus")
    copies = [user.recording, *user.recording.rglob("*"), corpus, *corpus.glob("*.bc")]
    copies += [user.out / name for name in ("before/one", "policy/one", "policy/all.tgz")]
    assert [path for path in copies if path.stat().st_mode & 0o077] == []

    key.write_text("another")
    assert f"{key}, which has changed" in cli.refusal(*evaluate)
    key.unlink()
    assert f"{key}, which is gone" in cli.refusal(*evaluate)


def test_out_keeps_what_the_user_put_there(user, cli):
    user.record(user.toolchain.clang, "-Oz", "-Iinclude", "one.c", "count.c", "-o", "one")
    evaluate = ["evaluate", user.recording, "--out", user.out]
    cli(*evaluate, "--check=touch left-by-the-check", code=None)
    for side in ("before", "policy"):
        (user.out / side / "notes").write_text("mine")
    Policy.shipped().save(mine := user.out / "policy/mine")
    assert f"{mine} is inside" in cli.refusal(*evaluate, "--policy", mine)
    cli(*evaluate, code=None)
    cli(*evaluate, code=None)
    assert sorted(os.listdir(user.out / "policy")) == [".mlinline-replay", "mine", "notes", "one"]
    assert (user.out / "before/notes").read_text() == "mine"

    (user.recording / "notes").write_text("mine")
    assert "notes is not a part of a recording" in user.record("true", code=2).stderr


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("evaluate x --out .", "report.json"),
        ("evaluate x --out .", "report.html"),
        ("run x --out .", "policy.safetensors"),
        ("run x --out .", "corpus/seeds.txt"),
        ("train x --out .", "policy.safetensors"),
        ("tune x --out main.c", "main.c"),
        ("trace x --out main.c", "main.c"),
        ("warmstart x --out main.c", "main.c"),
        ("search x y --out best.json", "best.json"),
        ("corpus x --out theirs", "theirs/corpus_description.json"),
        ("report x --out .", "report.html"),
        ("profile map x y --out main.c", "main.c"),
    ],
)
def test_out_replaces_no_file_that_we_did_not_write(cli, tree, words, name):
    tree.write({name: '{"passed": "mine"}'})
    before = state(tree.root)
    assert " exists and is not " in cli.refusal(*words.split(), cwd=tree.root)
    assert state(tree.root) == before


@pytest.mark.parametrize(
    ("words", "folder"),
    [("export --format tosa", "."), ("generate --platform linux-amd64", "linux-amd64")],
)
def test_an_earlier_output_is_replaced_unless_it_holds_more(cli, tmp_path, words, folder):
    Policy.shipped().save(policy := tmp_path / "policy")
    argv = [*words.split(), "--rows=1024", "--policy", policy, "--out", tmp_path / "out"]
    cli(*argv)
    (notes := tmp_path / "out" / folder / "notes").write_text("mine")
    assert "notes is not a part of" in cli.refusal(*argv)
    notes.unlink()
    cli(*argv)


def test_out_replaces_no_input(cli, tmp_path):
    Policy.shipped().save(file := tmp_path / "policy.safetensors")
    assert "is an input" in cli.refusal("tune", "x", "--policy", file, "--out", file)
    assert "is an input" in cli.refusal("train", "x", "--warmstart", file, "--out", tmp_path)
