"""`recipes.py run`, with real processes."""

import contextlib
import signal
import subprocess
import sys
import time

import psutil
import pytest

RESULT = "from PB.recipe_engine.result import RawResult"

# Starts children in the same group, in a new group as ninja does, and in a new session.
FAMILY = """
    import os, signal, subprocess, sys, time
    if sys.argv[1] == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    else:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("told to stop")))
    ways = [{}, {"process_group": 0}] + [{"start_new_session": True}] * (sys.argv[1] != "leaves")
    pids = [subprocess.Popen(["sleep", "600"], **way).pid for way in ways]
    open("pids", "w").write(" ".join(map(str, [os.getpid(), *pids])))
    print("family is up")
    time.sleep(0 if sys.argv[1] == "leaves" else 600)
"""


def family_step(repo, manner, options=""):
    repo.write("family.py", FAMILY)
    return f"api.step('family', ['vpython3', api.repo_resource('family.py'), '{manner}']{options})"


def survivors(repo):
    pids = (repo.root / "out/work/pids").read_text().split()
    assert len(pids) >= 3
    alive = []
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                alive.append(pid)
    return alive


@contextlib.contextmanager
def started(repo):
    def default_signals():  # A background job inherits them ignored.
        for number in signal.SIGINT, signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)

    argv = repo.argv("run", "r")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, env=repo.env, preexec_fn=default_signals, **pipes) as engine:
        try:
            yield engine
        finally:
            engine.terminate()


def read_until(engine, text):
    assert any(text in line for line in engine.stderr), f"the run ended before {text!r}"


def test_steps_nest_and_the_summary_comes_last(repo):
    body = r"""
        with api.step.nest('outer'):
            api.step('loud', ['printf', r'one\ntwo \377'])
            api.step.empty('quiet', step_text='note', log_text='only in the log')
        return RawResult(status='SUCCESS', summary_markdown='All **done**.')
    """
    repo.recipe(body, top=RESULT)
    repo.env["SECRET_TOKEN"] = "hunter2"
    done = repo("run", "r")
    shown = [line.partition(" (")[0] for line in done.stderr.splitlines()]
    tree = ["> outer", "  > loud", "    | one", "    | two \ufffd", "  ok loud", "  ok quiet"]
    assert shown[:7] == [*tree, "ok outer"]
    assert "  ok quiet (0.0 s): note\n" in done.stderr
    assert done.stdout == "All **done**.\n"
    log = (repo.root / "out/work/recipe.log").read_text()
    assert "only in the log" in log and "&& printf" in log
    assert "hunter2" not in log


def test_files(sample):
    assert "ok caught (0.0 s): ENOENT" in sample("run", "--workdir", "a b", "files").stderr


def test_rmtree_takes_read_only_folders_and_does_not_follow_links(repo):
    kept = repo.write("kept/file", "")
    locked = repo.write("out/work/tree/locked/file", "").parent
    (locked / "link").symlink_to(kept.parent)
    locked.chmod(0o500)
    repo.recipe("api.file.rmtree('remove', api.path.start_dir / 'tree')")
    repo("run", "r")
    assert kept.exists() and not locked.parent.exists()


def test_context_and_placeholders_reach_the_process(repo):
    script = 'cat - "$0"; echo " $A ${GONE-unset} $LIST ${PWD##*/}"; echo e >&2; echo 4.0 >"$1"'
    body = f"""
        env = {{'A': '%(OLD)s 5%%', 'GONE': None}}
        around = dict(env_prefixes={{'LIST': ['x']}}, env_suffixes={{'LIST': ['z']}})
        with api.context(cwd=api.path.cache_dir, env=env, **around):
            step = api.step(
                'a', ['sh', '-c', {script!r}, api.json.input([1]), api.json.output()],
                stdin=api.raw_io.input_text('é'),
                stdout=api.raw_io.output_text(), stderr=api.raw_io.output())
        seen = step.stdout, step.stderr, step.json.output, api.path.abspath('x')
        return RawResult(status='SUCCESS', summary_markdown=repr(seen))
    """
    repo.recipe(body, top=RESULT)
    temporary = repo.root / "tmp"
    temporary.mkdir()
    repo.env |= {"OLD": "old", "GONE": "here", "LIST": "y", "TMPDIR": str(temporary)}
    expected = "é[1] old 5% unset x:y:z cache\n", b"e\n", 4, str(repo.root / "x")
    assert repo("run", "r").stdout == f"{expected!r}\n"
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    ("body", "shown", "summary"),
    [
        ("api.step('a', ['sh', '-c', 'exit 3'])", "exit code 3", "Step('a') (retcode: 3)"),
        ("api.step('a', ['no-such-program'])", "cannot start: no-such-program", "Infra Failure"),
        ("return RawResult(status='FAILURE', summary_markdown='It grew.')", "FAILURE", "It grew."),
        ("{}['key']", "INFRA_FAILURE", "crashed at recipes/r.py:5: KeyError: 'key'"),
        ("with api.time.timeout(0.1): api.step('a', ['sleep', 600])", "timed out", "(timeout)"),
    ],
)
def test_failures_exit_with_1(repo, body, shown, summary):
    repo.recipe(body, top=RESULT)
    done = repo("run", "r", code=1)
    assert shown in done.stderr
    assert summary in done.stdout and "Traceback" not in done.stdout


def test_a_timeout_fails_the_step_and_ends_its_whole_family(repo):
    repo.recipe(family_step(repo, "polite", ", timeout=3"))
    done = repo("run", "r", code=1)
    assert "| told to stop" in done.stderr
    assert "(timeout)" in done.stdout
    assert survivors(repo) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_no_child_and_runs_no_further_step(repo, number):
    later = "api.step('later', ['touch', 'later'])"
    repo.recipe(f"try: {family_step(repo, 'polite')}\nfinally: {later}")
    with started(repo) as engine:
        read_until(engine, "family is up")  # So output is live, too.
        engine.send_signal(number)
        read_until(engine, "CANCELED family")
        assert engine.wait(60) == 130
    assert survivors(repo) == []
    assert not (repo.root / "out/work/later").exists()


def test_a_second_ctrl_c_kills_what_ignores_the_first(repo):
    repo.recipe(family_step(repo, "stubborn"))
    with started(repo) as engine:
        read_until(engine, "family is up")
        engine.send_signal(signal.SIGINT)
        read_until(engine, "Ctrl-C again")
        time.sleep(0.3)
        assert len(survivors(repo)) == 4
        engine.send_signal(signal.SIGINT)
        assert engine.wait(60) == 130
    assert survivors(repo) == []


def test_background_processes_last_until_the_run_ends(repo):
    still_there = "api.step('look', ['sh', '-c', 'kill -0 $(cut -d\" \" -f2- pids)'])"
    repo.recipe(f"{family_step(repo, 'leaves')}\n{still_there}")
    repo("run", "r")
    assert survivors(repo) == []


def test_two_runs_cannot_share_a_folder(repo):
    repo.recipe(family_step(repo, "polite"))
    with started(repo) as engine:
        read_until(engine, "family is up")
        assert "another run is using it" in repo.error("run", "r")
        assert "family is up" in (repo.root / "out/work/recipe.log").read_text()


def test_vpython3_is_the_python_that_started_the_run(repo):
    repo.recipe("api.step('a', ['vpython3', '-c', 'import sys; print(sys.version)'])")
    assert f"| {sys.version}\n" in repo("run", "r").stderr


def test_bad_command_lines(repo):
    repo.recipe("api.step.funcall()", name="train_it")
    assert "did you mean 'train_it'?" in repo.error("run", "trainit")
    assert "required: recipe" in repo.error("run")
    assert "--workdir" in repo.error("run", "--workdir", "recipes/train_it.py", "train_it")
    assert "train_it.py:5: recipe_lite does not have" in repo.error("run", "train_it")
    repo.write("infra/config/recipes.cfg", "{")
    assert "must be JSON" in repo.error("run", "train_it")
