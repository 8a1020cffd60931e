"""Response files are split as Clang itself splits them."""

import re
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mlinline.corpus import response_files

PIECES = st.sampled_from(["a", "n", "é", " ", "\t", "\r\n", "\\", "\\\\", '"', '""', "'", "#", "$"])


def seen_by_clang(toolchain, folder, *words):
    """Each word is a file that does not exist, so Clang names it."""
    argv = [toolchain.clang, "--no-default-config", "-###", *words]
    said = subprocess.run(argv, cwd=folder, capture_output=True).stderr.decode()
    return re.findall(r"(?s)no such file or directory: '(.*?)'\n(?=clang|\Z)", said)


@pytest.mark.parametrize("quoting", ["posix", "windows"])
@settings(max_examples=40)
@given(text=st.lists(PIECES, max_size=14).map("".join))
@example(text=r"""'S="a\\nb"' 'S=\"hi\"' S='"it\'s"'""")
def test_clang_finds_the_same_words(toolchain, tmp_path, quoting, text):
    (tmp_path / "words").write_bytes(text.encode())
    argv = ["clang", f"--rsp-quoting={quoting}", "@words"]
    ours = response_files.expanded(argv, tmp_path.joinpath)[2:]
    assert seen_by_clang(toolchain, tmp_path, *ours) == seen_by_clang(
        toolchain, tmp_path, *argv[1:]
    )


def test_a_name_that_starts_with_an_at_sign_is_no_file(tmp_path):
    argv = ["clang", "-Wl,-rpath,@loader_path", "-Xlinker", "-rpath", "-Xlinker", "@loader_path"]
    assert response_files.expanded(argv, tmp_path.joinpath, strict=True) == argv
    assert response_files.expanded(["ld", "@gone"], tmp_path.joinpath) == ["ld", "@gone"]
