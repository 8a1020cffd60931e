"""The two ways to keep a command from the user's files, and the claim on an output."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlinline import Policy
from mlinline.compile import channel
from mlinline.sandbox import Boundary, landlock, tracer
from mlinline.sandbox.layer import Layer
from mlinline.support import files, process

# Does each deed, says how it went, and then describes the folder as it sees it.
DEEDS = """
import ast, os, shutil, sys
os.chdir(sys.argv[1])
def write(name, mode):
    with open(name, mode) as stream:
        stream.write("new")
def through_handle(name):
    handle = os.open(name, os.O_RDONLY)
    if not os.path.isdir(name):
        os.utime(handle, (5, 5))
def move(a, b):
    if not os.path.isdir(a):
        os.rename(a, b)
    elif not os.path.lexists(b) and not b.startswith(a) and not b.startswith("way"):
        shutil.move(a, b)
def by_link(a, b):
    os.link(a, "second")
    try:
        write("second", "a")
    finally:
        os.rename("second", a)
        os.path.lexists("second") and os.unlink("second")
deeds = {
    "write": lambda a, b: write(a, "w"),
    "append": lambda a, b: write(os.path.abspath(a), "a"),
    "create": lambda a, b: write(a, "x"),
    "truncate": lambda a, b: os.truncate(a, 1),
    "empty": lambda a, b: os.open(a, os.O_RDONLY | os.O_TRUNC),
    "chmod": lambda a, b: os.path.isdir(a) or os.chmod(a, 0o751),
    "touch": lambda a, b: os.utime(a, (5, 5)),
    "handle": lambda a, b: through_handle(a),
    "unlink": lambda a, b: os.unlink(a),
    "mkdir": lambda a, b: os.mkdir(a),
    "rmtree": lambda a, b: shutil.rmtree(a),
    "symlink": lambda a, b: os.symlink("f", a),
    "move": move,
    "link": by_link,
}
for deed, a, b in ast.literal_eval(sys.argv[2]):
    try:
        deeds[deed](a, b)
        print(deed, "done")
    except OSError:
        print(deed, "failed")
for parent, folders, names in sorted(os.walk(".")):
    print(parent, sorted(folders))
    for path in sorted(os.path.join(parent, name) for name in names):
        is_link = os.path.islink(path)
        print(path, os.readlink(path) if is_link else (open(path).read(), os.stat(path).st_mode))
"""
KINDS = """write append create truncate empty chmod touch handle
unlink mkdir rmtree symlink move link"""
PATHS = st.sampled_from(["f", "g", "d", "d/f", "d/g", "e", "e/f", "alias", "way/f", "d/../f"])


def furnished(folder):
    (folder / "d").mkdir(parents=True)
    for name in ("f", "d/f"):
        (folder / name).write_text(f"old {name}")
    (folder / "alias").symlink_to("d/f")
    (folder / "way").symlink_to("d")
    return folder


def state(folder):
    """A change of any kind moves a file's ctime."""
    return {path: path.lstat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


def doing(deeds, folder):
    return [sys.executable, "-I", "-S", "-c", DEEDS, str(folder), repr(deeds)]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(KINDS.split()), PATHS, PATHS), min_size=3, max_size=12))
def test_a_layer_acts_as_the_disk_does_and_leaves_it_alone(tmp_path_factory, monkeypatch, deeds):
    monkeypatch.setattr(landlock, "is_available", lambda: False)  # The tracer must do it alone.
    top = tmp_path_factory.mktemp("layer")
    expected = subprocess.check_output(doing(deeds, furnished(top / "plain")))
    before = state(users := furnished(top / "users"))
    with (top / "said").open("wb") as said:
        layer = Layer(str(top / "layer"), [])
        assert tracer.run(doing(deeds, users), {}, said.fileno(), None, layer) == 0
    assert (top / "said").read_text() == expected.decode()
    assert state(users) == before


@pytest.mark.parametrize("landlock_version", [landlock.version(), min(landlock.version(), 2), 0])
def test_no_deed_changes_a_file_of_the_users(tmp_path, monkeypatch, landlock_version):
    monkeypatch.setattr(landlock, "version", lambda: landlock_version)
    before = state(users := furnished(tmp_path / "users"))
    deeds = [(kind, name, "e") for kind in KINDS.split() for name in ("f", "g", "alias", "d")]
    own = furnished(tmp_path / "own")
    assert process.attempt(doing(deeds, users), within=Boundary(own)).returncode == 0
    assert state(users) == before
    process.run(doing([("append", "f", "")], own), "", within=Boundary(own))
    assert (own / "f").read_text() == "old fnew"


def test_a_command_that_needs_its_write_gets_it_in_a_layer(tmp_path):
    (own := tmp_path / "own").mkdir()
    script = f"cd {tmp_path} && mkdir x && cd x && cp /bin/echo . && ./echo hi >f && cat f && ls .."
    assert process.run(["sh", "-ec", script], "", within=Boundary(own)) == "hi\nown\nx\n"
    assert os.listdir(tmp_path) == ["own"]


def test_a_new_folder_in_a_layer_has_its_own_path(tmp_path):
    (own := tmp_path / "own").mkdir()
    script = f"mkdir {tmp_path}/x && cd {tmp_path}/x && /bin/pwd -P && readlink /proc/self/cwd"
    said = process.run(["sh", "-c", script], "", within=Boundary(own, needs_layer=True))
    assert said.split() == [f"{tmp_path}/x"] * 2


def test_the_channel_to_clang_reaches_into_a_layer(toolchain, tree, tmp_path):
    (own := tmp_path / "own").mkdir()
    argv, agent = [str(toolchain.clang), "-Oz", "-c", "a.c"], channel.Follower(Policy.shipped())
    done = channel.attempt(argv, agent, tree.root, 60, within=Boundary(own))
    assert done.returncode == 0 and not agent.audit.endswith(" 0")
    assert os.listdir(tree.root) == ["a.c"] and len(list(own.rglob("a.o"))) == 1


def test_a_claim_holds_in_a_container_that_has_only_the_folder(tmp_path, program, cli):
    for name in ("out", "other", "mounted"):
        (tmp_path / name).mkdir()

    def contained(folder):
        script = f'mount --bind {tmp_path / folder} {tmp_path}/mounted && exec "$@"'
        argv = [program("unshare"), "-rnm", "sh", "-c", script, "sh", *cli.argv]
        argv += ["report", "missing.json", "--out", tmp_path / "mounted"]
        return subprocess.run(argv, env=cli.env, capture_output=True, text=True).stderr

    with files.claimed(tmp_path / "out"):
        assert "another mlinline is writing" in contained("out")
        assert "missing.json" in contained("other")
    assert "missing.json" in contained("out")
