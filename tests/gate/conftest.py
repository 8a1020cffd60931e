import contextlib

import pytest

from mlinline.builds import kinds
from mlinline.toolchain import Context


@pytest.fixture
def record(cli, tree, toolchain, tmp_path):
    """Records lines of a shell, in which `cc` and `cxx` are Clang."""

    def run(*lines):
        tools = f'cc() {{ "{toolchain.clang}" "$@"; }}; cxx() {{ "{toolchain.clangxx}" "$@"; }}'
        script = "\n".join([tools, *lines])
        cli("record", "--out", tmp_path / "recording", "--", "sh", "-ec", script, cwd=tree.root)
        return tmp_path / "recording"

    return run


@pytest.fixture
def open_build():
    with contextlib.ExitStack() as stack:
        yield lambda path: stack.enter_context(kinds.opened(path, None, Context(jobs=1)))
