"""The copy in which a `build_command` runs."""

import os

import pytest


@pytest.fixture
def copy_source(resource):
    return resource("codebase", "copy_source").main


def test_no_write_to_the_copy_reaches_the_original(copy_source, tree, tmp_path, contents):
    outside, copy = tmp_path / "outside", tmp_path / "copy"
    outside.mkdir()
    (outside / "file").write_text("theirs")
    (outside / "loop").symlink_to(outside)
    links = {"absolute": tree / "Zebra", "folder": "../outside", "dangling": tree / "later"}
    for name, target in links.items():
        (tree / name).symlink_to(target)
    before = contents(tree), contents(outside)

    assert copy_source(tree, copy) == {}

    assert (copy / "folder/loop/file").read_text() == "theirs"
    for name in ("absolute", "dangling", "folder/file", "folder/loop/new"):
        (copy / name).write_text("ours")
    assert (copy / "Zebra").read_text() == "ours"
    assert (contents(tree), contents(outside)) == before


def test_modes_times_and_inner_links_are_kept(copy_source, tree, tmp_path, contents):
    os.utime(tree / "Zebra", (1, 1))
    assert copy_source(tree, copy := tmp_path / "copy") == {}
    assert contents(copy) == contents(tree)
    assert (copy / "Zebra").stat().st_mtime == 1


def test_a_link_to_a_folder_above_is_refused(copy_source, tree, tmp_path):
    (tree / "up").symlink_to("..")
    assert "holds the project itself" in copy_source(tree, tmp_path / "copy")["error"]
