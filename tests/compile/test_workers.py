import os
import signal
import subprocess
from contextlib import closing

import psutil
import pytest

from mlinline.compile import pool
from mlinline.compile.local import LocalPool
from mlinline.compile.server import CompileError
from mlinline.corpus import store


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
    with closing(LocalPool(compiler, 1)) as workers:
        first, second = pool.each(workers, _die_while_doomed, [order, order])
    assert second > 0
    if deaths == 1:
        assert first == second
    else:
        assert isinstance(first, CompileError) and "two workers died" in str(first)


@pytest.mark.long
def test_a_worker_killed_in_training_changes_nothing(cli, train_demo, demo_policy, tmp_path):
    argv = [*cli.argv, *train_demo]
    with subprocess.Popen([*argv, "--out", tmp_path], env=cli.env, stderr=subprocess.PIPE) as run:
        next(line for line in run.stderr if line.startswith(b"Round 0"))
        busy = []
        while not busy:
            busy = [worker for worker in psutil.Process(run.pid).children() if worker.children()]
        busy[0].kill()
        assert b"Set aside" not in run.communicate(timeout=300)[1]
    assert (tmp_path / "policy.safetensors").read_bytes() == demo_policy.read_bytes()
