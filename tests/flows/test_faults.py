"""Faults that must lose nothing."""

import http.server
import json
import os
import random
import re
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from mlinline import MlinlineError, Policy
from mlinline.aot import package
from mlinline.builds import sample
from mlinline.compile.local import LocalPool
from mlinline.compile.rollout import Session
from mlinline.corpus import store
from mlinline.diff.baseline import Baseline
from mlinline.model import Network, shipped
from mlinline.model.network import NEVER
from mlinline.support import files, limits
from mlinline.support.progress import SILENT
from mlinline.toolchain import plugin
from mlinline.train import checkpoint, counterfactual, imitation
from mlinline.train.rounds import Job
from mlinline.train.settings import Imitation, Labelling

TIGHT = {limits.SECONDS_VARIABLE: "4", limits.MEMORY_VARIABLE: "1000"}


@pytest.fixture
def misbehaving(data, toolchain, tmp_path):
    def build(fault, later=False):
        library = tmp_path / f"{fault}{later:d}.so"
        defines = [f"-DFAULT={fault}", f"-DLATER={later:d}"]
        source = data / "faults/misbehave.c"
        argv = [toolchain.clang, "-shared", "-fPIC", *defines, source, "-o", library]
        subprocess.run(argv, check=True)
        return library

    return build


@pytest.fixture
def small_corpus(data, tmp_path):
    return shutil.copytree(data / "formats/corpus-1", tmp_path / "corpus")


def test_modules_that_crash_stall_or_eat_memory_are_set_aside(cli, small_corpus, misbehaving):
    good = store.load(small_corpus).modules[0]
    faults = {"crash": "crashed", "stall": "took over 4 s", "eat": "needed over 1000 MB"}
    cases = {f"{fault}{later:d}": (fault, later) for fault in faults for later in (False, True)}
    modules = [
        store.add_module(
            small_corpus,
            name,
            good.bitcode.read_bytes(),
            [*good.arguments, "-load", str(misbehaving(*case))],
        )
        for name, case in cases.items()
    ]
    store.describe(small_corpus, [store.Program((*modules, good), store.Link())])
    out = small_corpus.with_name("out")
    summary = cli.json("tune", small_corpus, "--out", out, "--rounds=1", env=TIGHT)
    assert (summary["set_aside"], summary["rounds"]) == (list(cases), 1)
    for (name, (fault, _)), said in zip(cases.items(), summary["failures"], strict=True):
        assert said.startswith(f"Clang {faults[fault]}") and f"on {name}" in said
    again = summary["failures"][0].rpartition("  $ ")[2]
    assert subprocess.run(again, shell=True, capture_output=True).returncode in (-11, 139)


def test_a_failure_under_a_policy_keeps_what_repeats_it(compiler, small_corpus, misbehaving):
    good = store.load(small_corpus).modules[0]
    arguments = [*good.arguments, "-load", str(misbehaving("crash", later=True))]
    module = store.add_module(small_corpus, "bad", good.bitcode.read_bytes(), arguments)
    with pytest.raises(MlinlineError) as failure, Session.open(compiler, module) as session:
        session.compile(shipped().bare)
    again = str(failure.value).rpartition("  $ ")[2]
    assert (
        '{"signal":11}' in subprocess.run(again, shell=True, capture_output=True, text=True).stdout
    )


def test_extraction_is_bounded_too(cli, tree, misbehaving, tmp_path):
    loads = map(misbehaving, ("crash", "stall", "eat"))
    lines = [f"cc -Oz -c a.c -Xclang -load -Xclang {each}" for each in loads]
    tree.database(*(("a.c", line) for line in [*lines, "cc -Oz -c a.c"]))
    done = cli("corpus", tree.root, "--out", tmp_path / "corpus", "--json", env=TIGHT)
    assert [cause.split()[1] for cause in json.loads(done.stdout)["skipped"]] == [
        "crashed",
        "took",
        "needed",
    ]
    assert done.stderr.count("$ cd ") == 3


def gone(processes):
    """Zombies count as gone: in a container nothing may reap them."""
    deadline = time.monotonic() + 20
    while processes and time.monotonic() < deadline:
        try:
            if processes[-1].status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.05)
                continue
        except psutil.NoSuchProcess:
            pass
        processes.pop()
    return not processes


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_best_policy_and_leaves_nothing(cli, demo_corpus, tmp_path, number):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    argv = [*cli.argv, "tune", demo_corpus, "--out", tmp_path / "out", "--rounds=1000"]
    env = cli.env | {"TMPDIR": str(scratch)}
    # A shell's background job inherits an ignored SIGINT.
    how = {"process_group": 0, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(argv, env=env, stderr=subprocess.PIPE, text=True, **how) as run:
        try:
            next(line for line in run.stderr if line.startswith("Round 0"))
            while not any(scratch.glob("*/*")):
                assert run.poll() is None
            children = psutil.Process(run.pid).children(recursive=True)
            os.killpg(run.pid, number)
            assert "Traceback" not in run.communicate(timeout=60)[1]
        finally:
            run.kill()
    assert run.returncode == (-number if number == signal.SIGKILL else 130)
    assert gone(children) and not any(scratch.iterdir())
    assert Policy.load(tmp_path / "out").provenance["round"] == 0


@pytest.mark.long
def test_killed_runs_resume_to_the_same_policy(cli, train_demo, demo_policy, tmp_path):
    arguments = [*train_demo, "--out", tmp_path]
    rng = random.Random(0)
    for after in ("Round 0", "Round 3"):
        with subprocess.Popen([*cli.argv, *arguments], env=cli.env, stderr=subprocess.PIPE) as run:
            next(line for line in run.stderr if line.startswith(after.encode()))
            time.sleep(rng.random() / 2)
            run.kill()
    assert "Resuming after round" in cli(*arguments).stderr
    assert (tmp_path / "policy.safetensors").read_bytes() == demo_policy.read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["policy.checkpoint.npz", "policy.safetensors"]


@pytest.mark.long
@pytest.mark.parametrize("command", [["tune"], ["train", "--algorithm=ppo"]])
def test_the_other_searches_resume_too(cli, demo_corpus, tmp_path, command):
    one = tmp_path / "one"
    cli("corpus", demo_corpus / "words.cpp.bc", "--out", one)
    for out, rounds in (("halves", 1), ("halves", 2), ("whole", 2)):
        summary = cli.json(*command, one, "--out", tmp_path / out, f"--rounds={rounds}")
        if (out, rounds) == ("halves", 2):
            resumed = [point["estimate"] for point in summary["curve"]], summary["policy_digest"]
    assert resumed == ([point["estimate"] for point in summary["curve"]], summary["policy_digest"])


def test_a_damaged_checkpoint_is_refused_and_another_runs_is_kept(cli, small_corpus, tmp_path):
    arguments = ["tune", small_corpus, "--out", tmp_path / "out", "--rounds=1"]
    cli(*arguments)
    file, policy = tmp_path / "out.checkpoint.npz", (tmp_path / "out").read_bytes()
    good = file.read_bytes()
    np.savez(tmp_path / "foreign.npz", weights=np.ones(3))
    for content in (good[: len(good) // 2], b"", (tmp_path / "foreign.npz").read_bytes()):
        file.write_bytes(content)
        assert "Delete it to start afresh" in cli.refusal(*arguments)
    assert (tmp_path / "out").read_bytes() == policy
    file.write_bytes(good)
    assert "from another seed" in cli(*arguments, "--seed=1").stderr
    assert (tmp_path / "out.checkpoint.previous.npz").read_bytes() == good


@pytest.fixture
def job_at(compiler, data, tmp_path):
    """A job of two rounds, which finds the sample checkpoint of a format in its place."""
    corpus = store.load(data / "formats/corpus-1")
    start = Policy.load(data / "formats/policy-1.safetensors")

    def job(version):
        shutil.copy(data / f"formats/checkpoint-{version}.npz", tmp_path / "policy.checkpoint.npz")
        return Job(corpus, start, tmp_path / "policy", workers, None, 2, 0, SILENT)

    with closing(LocalPool(replace(compiler, banner="clang"), 1)) as workers:
        yield job


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_releases_checkpoint_gives_the_start(job_at, tmp_path, version):
    job = replace(job_at(version), start=Policy.shipped(), rounds=0)
    with np.load(checkpoint.path_for(job.out)) as stored:
        names = json.loads(stored["state"].tobytes())["state"]["best"][2]
        best = Network.take({name: stored[entry["array"]] for name, entry in names.items()})
    for _ in range(2):  # The second run resumes the first.
        counterfactual.train(job, Labelling())
        scores = Policy.load(job.out).bare.scores(rows := np.arange(380).reshape(10, 38))
        assert scores.tolist() == best.scores(rows).tolist() != job.start.scores(rows).tolist()
    assert (tmp_path / "policy.checkpoint.previous.npz").exists()


def test_a_checkpoint_of_format_3_resumes(job_at, tmp_path):
    job = job_at(3)
    with np.load(checkpoint.path_for(job.out)) as stored:
        method = json.loads(stored["state"].tobytes())["run"]["method"]
    settings = Imitation(**method | {"labelling": Labelling(**method["labelling"])})
    assert [point.round for point in imitation.train(job, settings).curve] == [0, 1, 2]
    assert not (tmp_path / "policy.checkpoint.previous.npz").exists()


def test_a_loss_that_is_not_finite_costs_one_fit(compiler, small_corpus, monkeypatch, tmp_path):
    notes, corpus, start = [], store.load(small_corpus), Policy.shipped()
    monkeypatch.setattr(SILENT, "note", notes.append)
    with closing(LocalPool(compiler, 1)) as workers:
        job = Job(corpus, start, tmp_path / "policy", workers, None, 1, 0, SILENT)
        assert counterfactual.train(job, Labelling(rate=1e38)).rounds == 1
    assert any("not finite" in note for note in notes)
    assert Policy.load(tmp_path / "policy").bare.digest == start.bare.digest


@pytest.mark.parametrize("full", ["scratch", "out"])
def test_a_full_disk_is_named_and_the_old_policy_stays(cli, demo_corpus, program, tmp_path, full):
    unshare = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    for name in ("scratch", "out"):
        (tmp_path / name).mkdir()
    Policy.of(NEVER).save(tmp_path / "old")
    script = (
        f'mount -t tmpfs -o size=48k none {full} && cp old out/policy && "$@"; '
        'echo "$?" $(ls -A out) $(cmp old out/policy && echo old)'
    )
    argv = [*unshare, "sh", "-c", script, "sh", *cli.argv, "tune", demo_corpus, "--out=out/policy"]
    env = cli.env | {"TMPDIR": str(tmp_path / "scratch")}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["2", "policy", "old"], done.stderr
    assert re.search(r"space left on device: '.*(scratch|out)/|the disk is full", done.stderr)
    assert "space" in done.stderr and "Set aside" not in done.stderr


def test_a_download_cut_short_is_not_kept(cli, tmp_path):
    class Index(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            link = f'<a href="/n.tar.gz#sha256={sample.SAMPLE.sha256}">n.tar.gz</a>'
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", len(link) + 1000 * self.path.endswith(".gz"))
            self.end_headers()
            self.wfile.write(link.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever).start()
        index = f"http://127.0.0.1:{server.server_port}/"
        env = {"PIP_INDEX_URL": index, "MLINLINE_CACHE": str(tmp_path), "no_proxy": "127.0.0.1"}
        try:
            said = cli.refusal("sample", "--out", tmp_path / "ninja", env=env)
        finally:
            server.shutdown()
    assert "cannot download" in said and "IncompleteRead" in said
    assert not os.listdir(tmp_path)


def test_two_runs_share_a_cache_but_not_an_output(cli, toolchain, small_corpus, tmp_path):
    same = {"MLINLINE_LLVM": str(toolchain.prefix)}  # Or a new cache may get an LLVM of its own.
    with files.claimed(tmp_path / "out"):
        other = same | {"MLINLINE_CACHE": str(tmp_path / "other"), "TMPDIR": str(small_corpus)}
        said = cli.refusal("train", small_corpus, "--out", tmp_path / "out", env=other)
    assert "another mlinline is writing" in said

    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/native").symlink_to(files.cache_root() / "native")
    env = cli.env | same | {"MLINLINE_CACHE": str(tmp_path / "cache")}
    runs = [
        subprocess.Popen([*cli.argv, "flags"], env=env, stdout=subprocess.PIPE) for _ in range(3)
    ]
    (flag,) = {run.communicate()[0].decode().strip() for run in runs}
    folder = Path(flag.removeprefix("@")).with_suffix("")
    expected = {"clang.cfg", plugin.CORE, plugin.LOADER, "policy.safetensors"}
    assert {*os.listdir(folder)} == expected | {"ld.lld", f"ld.lld-{toolchain.major}"}


@pytest.mark.parametrize(
    ("sample", "load", "name"),
    [
        ("corpus-1", store.load, "a.c.bc"),
        ("package-1", package.read_provenance, "InlinerSizeModel.o"),
        ("baseline-1", Baseline.load, "baseline.json"),
    ],
)
def test_entries_outside_the_folder_or_past_the_limits(data, tmp_path, sample, load, name):
    root = shutil.copytree(data / "formats" / sample, tmp_path / "root")
    (root / name).symlink_to((root / name).rename(tmp_path / "outside"))
    with pytest.raises(MlinlineError, match="outside its folder"):
        load(root)
    (root / name).unlink()
    with (root / name).open("wb") as sparse:
        sparse.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(MlinlineError, match="limit of 1,024 MiB"):
        load(root)


def test_a_database_past_the_limits(cli, tmp_path):
    (tmp_path / "db").write_text("[" * 10**6)
    assert "nested too deeply" in cli.refusal("corpus", tmp_path / "db", "--out", tmp_path / "out")


@pytest.mark.long
def test_fuzzing_the_policy_reader_finds_nothing(data, toolchain, tmp_path):
    if not any(toolchain.prefix.glob("lib/clang/*/lib/*/libclang_rt.fuzzer*")):
        pytest.skip("this LLVM has no libFuzzer")
    sources = [data / "faults/fuzz_policy.cpp", plugin.SOURCES / "policy/Policy.cpp"]
    library = toolchain.prefix / "lib"
    argv = [toolchain.clangxx, *plugin.compile_flags(toolchain), *sources]
    argv += ["-g1", "-fsanitize=address,fuzzer", "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"]
    argv += [f"-L{library}", f"-Wl,-rpath,{library}", f"-lLLVM-{toolchain.major}", "-o", "fuzz"]
    subprocess.run(argv, cwd=tmp_path, check=True)
    (tmp_path / "seeds").mkdir()
    for seed in data.glob("formats/policy-*.safetensors"):
        shutil.copy(seed, tmp_path / "seeds")
    runs = os.environ.get("MLINLINE_FUZZ_RUNS", "20000")
    argv = ["./fuzz", "-seed=1", f"-runs={runs}", "seeds"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-3000:]
    assert f"Done {runs} runs" in done.stderr
    assert "get past the reader" in done.stdout
