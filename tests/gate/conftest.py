import contextlib

import pytest

from mlinline.builds import kinds
from mlinline.gate.candidate import NEW
from mlinline.gate.code_base import CodeBase
from mlinline.gate.entrants import Entrant
from mlinline.gate.evaluate import Evaluation
from mlinline.gate.trial import Gate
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
def evaluate():
    """Gives the verdict on one policy alone."""

    def verdict(build, policy):
        return Evaluation([CodeBase(build, Gate())]).enter({NEW: Entrant(policy)}).verdict()

    return verdict


@pytest.fixture
def open_build():
    with contextlib.ExitStack() as stack:
        yield lambda path: stack.enter_context(kinds.opened(path, None, Context(jobs=1)))
