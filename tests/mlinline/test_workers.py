import os
import signal

import pytest

from mlinline.corpus import store
from mlinline.server import CompileError
from mlinline.workers import Workers


def _die_while_doomed(session, lives):
    """Each file in `lives` kills one worker."""
    for life in lives.iterdir():
        life.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return len(session.functions)


@pytest.mark.parametrize("deaths", [1, 2])
def test_a_module_outlives_one_dead_worker_but_not_two(compiler, demo_corpus, tmp_path, deaths):
    for number in range(deaths):
        (tmp_path / str(number)).touch()
    order = store.load(demo_corpus).modules[0], tmp_path
    with Workers(compiler, 1) as workers:
        first, second = workers.each(_die_while_doomed, [order, order])
    assert second > 0
    if deaths == 1:
        assert first == second
    else:
        assert isinstance(first, CompileError) and "two workers died" in str(first)
