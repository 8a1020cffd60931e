"""The local CAS store, against the real `cas` client and `fakecas`."""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rehearsal.services import CUT_DOWNLOAD

NAMES = st.text("aB.- é字", min_size=1, max_size=4).filter(lambda name: name.strip("."))
FILES = st.tuples(st.binary(max_size=300), st.booleans())
TREES = st.dictionaries(
    NAMES,
    st.recursive(FILES, lambda inner: st.dictionaries(NAMES, inner, max_size=3), max_leaves=6),
)


@pytest.fixture(scope="module")
def cas(services):
    def run(*args):
        return subprocess.check_output(
            [services.bin / "cas", *args], stderr=subprocess.STDOUT, text=True
        )

    return run


@pytest.fixture
def local(repo, tmp_path):
    def run(*args):
        script = repo / "recipe_modules/cas_util/resources/local_cas.py"
        done = subprocess.run(
            [sys.executable, script, tmp_path / "store", *args], capture_output=True
        )
        answer = json.loads(done.stdout)
        assert (done.returncode, done.stderr) == (int("error" in answer), b"")
        return answer

    return run


def real_digest(cas, root):
    return cas("archive", "-paths", f"{root}:.").split()[-1]


def grow(folder, entries):
    folder.mkdir()
    for name, entry in entries.items():
        if isinstance(entry, dict):
            grow(folder / name, entry)
        else:
            (folder / name).write_bytes(entry[0])
            (folder / name).chmod(0o755 if entry[1] else 0o644)


def test_both_stores_agree_on_files_and_folders(cas, local, tree, tmp_path):
    (tree / "bin/clang").unlink()
    (tree / "hollow").mkdir()
    (tmp_path / "outside").write_text("followed")
    (tree / "leaves the tree").symlink_to("../outside")
    assert local("archive", tree)["digest"] == real_digest(cas, tree)


def test_cas_reads_our_links(cas, local, tree, tmp_path, contents):
    # `cas archive` keeps links when it talks to the service, but follows them when it talks to
    # fakecas. So send our blobs up as plain files, and let the client decode them.
    (tree / "folder link").symlink_to("include")
    (tree / "dangling").symlink_to("nowhere")
    expected = contents(tree) | {"absolute": "bin/llvm"}
    (tree / "absolute").symlink_to(tree / "bin/llvm")
    digest = local("archive", tree)["digest"]
    real_digest(cas, tmp_path / "store")

    cas("download", "-digest", digest, "-dir", tmp_path / "theirs")
    local("download", digest, tmp_path / "ours")
    assert contents(tmp_path / "theirs") == contents(tmp_path / "ours") == expected


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(TREES)
def test_any_tree_has_the_real_digest_and_comes_back(cas, resource, contents, entries):
    script = resource("cas_util", "local_cas")
    with tempfile.TemporaryDirectory() as scratch:
        root, copy = Path(scratch, "in"), Path(scratch, "out")
        grow(root, entries)
        store = script.Store(Path(scratch, "store"))
        digest = store.archive(root, root)
        assert str(digest) == real_digest(cas, root)
        store.download(digest, copy)
        assert contents(copy) == contents(root)


def test_a_builder_repeats_a_download_that_was_cut_off(run_on_prod, tmp_path, contents):
    work = tmp_path / "clang_ml_training"
    work.mkdir()
    # The client fetches equal files once, and makes the copy only where there is no file yet.
    grow(work / "in", {"one": (b"same", False), "two": (b"same", False)})
    cut = {CUT_DOWNLOAD: str(tmp_path / "cut")}
    output = run_on_prod("cas_util:tests/round_trip", {}, workdir=tmp_path, env=cut)
    assert "down (2)" in output
    assert contents(work / "out") == contents(work / "in")


def test_a_tree_with_a_link_to_the_outside_is_refused(local, resource, tmp_path):
    script = resource("cas_util", "local_cas")
    link = script.field(script.NAME, b"a") + script.field(script.CONTENT, b"../../elsewhere")
    digest = script.Store(tmp_path / "store").put(io.BytesIO(script.field(script.SYMLINKS, link)))
    assert "outside its folder" in local("download", str(digest), tmp_path / "out")["error"]
    assert not (tmp_path / "out").exists()


def test_reads_a_store_in_format_1(local, tmp_path):
    hello = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"
    folder = b"\nI\n\x01a\x12D\n@" + hello.encode() + b"\x10\x05"
    root = "328e42cbbb6b7d9937245835b18a61873cdfb669f6bc3ca99a7edbd7ef82323c"
    (tmp_path / "store/v1").mkdir(parents=True)
    (tmp_path / "store/v1" / hello).write_text("hello")
    (tmp_path / "store/v1" / root).write_bytes(folder)
    local("download", f"{root}/75", tmp_path / "out")
    assert (tmp_path / "out/a").read_text() == "hello"


def test_a_bad_digest_or_blob_leaves_nothing_behind(local, tree, tmp_path):
    out = tmp_path / "out"
    assert "is not in" in local("download", f"{'0' * 64}/1", out)["error"]

    digest = local("archive", tree)["digest"]
    blob = next(
        path for path in (tmp_path / "store/v1").iterdir() if path.read_bytes() == b"// text\n"
    )
    assert "not the digest of a folder" in local("download", f"{blob.name}/8", out)["error"]

    blob.write_text("damaged!")
    assert "does not match" in local("download", digest, out)["error"]
    assert not out.exists()

    local("archive", tree)
    assert local("download", digest, out) == {"digest": digest}
