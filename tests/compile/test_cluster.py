"""A real Dask scheduler and workers, on loopback. Each worker has a cache of its own."""

import json
import socket
import subprocess
import sys
import time

import pytest

from mlinline.support import files

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")


class LoopbackCluster:
    def __init__(self, cli, toolchain, folder):
        self._folder, self._env = folder, cli.env | {"MLINLINE_LLVM": str(toolchain.prefix)}
        self.processes = []
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{port}"
        self._start({}, "scheduler", f"--port={port}")

    def _start(self, env, *arguments):
        argv = [sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"]
        argv += ["--dashboard-address=127.0.0.1:0"]
        self.processes.append(
            subprocess.Popen(argv, cwd=self._folder, env=self._env | env, stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]

    def add_worker(self, name, **env):
        cache = self._folder / name
        cache.mkdir()
        (cache / "native").symlink_to(files.cache_root() / "native")
        env["MLINLINE_CACHE"] = str(cache)
        return self._start(env, "worker", self.address, "--nthreads=1", "--no-nanny"), cache


@pytest.fixture
def cluster(cli, toolchain, compiler, tmp_path):
    started = LoopbackCluster(cli, toolchain, tmp_path)
    yield started
    for process in started.processes:
        process.kill()
        process.wait()


@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_local_policy(
    cli, cluster, train_demo, demo_corpus, demo_policy, tmp_path
):
    (victim, victims_cache), (_, cache) = cluster.add_worker("a"), cluster.add_worker("b")
    with distributed.Client(cluster.address, timeout=60) as client:
        client.wait_for_workers(2, timeout=60)
    argv = [*cli.argv, *train_demo, "--json"]
    argv += ["--out", tmp_path / "out", "--cluster", cluster.address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, env=cli.env, **pipes) as run:
        next(line for line in run.stderr if line.startswith("Round 0"))
        time.sleep(0.3)
        victim.kill()
        out, errors = run.communicate(timeout=300)
    assert run.returncode == 0, errors
    assert not json.loads(out)["set_aside"]
    assert (tmp_path / "out/policy.safetensors").read_bytes() == demo_policy.read_bytes()
    assert any((victims_cache / "modules").iterdir())
    assert len(list((cache / "modules").iterdir())) == 6


def test_a_worker_with_another_clang_is_refused(cli, cluster, toolchain, demo_corpus, tmp_path):
    other = tmp_path / "other"
    (other / "bin").mkdir(parents=True)
    (other / "include").symlink_to(toolchain.prefix / "include")
    for name in ("clang", "clang++", "llvm-dis", "llvm-size"):
        (other / "bin" / name).write_text("#!/bin/sh\necho clang version 22.0.9\n")
        (other / "bin" / name).chmod(0o755)
    cluster.add_worker("a", MLINLINE_LLVM=str(other))
    said = cli.refusal(
        "train", demo_corpus, "--out", tmp_path / "out", "--cluster", cluster.address
    )
    assert "a worker has clang version 22.0.9" in said


def test_a_worker_is_sent_a_modules_profile(cli, cluster, toolchain, tree, tmp_path):
    tree.write({"a.txt": ":ir\nother\n1\n1\n100\n"})
    tree.run(toolchain.tool("llvm-profdata"), "merge", "a.txt", "-o", "a.profdata")
    # The early inliner would leave no call to decide.
    tree.database(("a.c", "cc -Oz -fprofile-use=a.profdata -mllvm -disable-preinline -c a.c"))
    cli("corpus", tree.root, "--out", tmp_path / "corpus")
    _, cache = cluster.add_worker("a")
    local, remote = (
        cli.json("tune", tmp_path / "corpus", "--rounds=1", "--out", tmp_path / name, *options)
        for name, options in (("local", []), ("remote", ["--cluster", cluster.address]))
    )
    assert (remote["estimate"], remote["set_aside"]) == (local["estimate"], [])
    [kept] = (cache / "modules/profiles").iterdir()
    assert kept.read_bytes() == (tree.root / "a.profdata").read_bytes()
