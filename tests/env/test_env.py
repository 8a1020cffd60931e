import subprocess
from dataclasses import replace

import psutil
import pytest

from mlinline import FEATURES, MlinlineError
from mlinline.toolchain import symbols

gymnasium = pytest.importorskip("gymnasium", reason="the env extra is not installed")

from gymnasium.utils.env_checker import check_env  # noqa: E402

from mlinline.env import State  # noqa: E402

MAIN = "benchmark://corpus/main.cpp"


@pytest.fixture
def make(demo_corpus, compiler):
    made = []

    def make(**options):
        made.append(gymnasium.make("mlinline:Inline-v0", corpus=demo_corpus, **options))
        return made[-1].unwrapped

    yield make
    for env in made:
        env.close()
    assert not [child for child in psutil.Process().children() if "clang" in child.name()]


def play(env, info, choose=lambda info: info["heuristic"]):
    rewards = []
    while "heuristic" in info:
        _, reward, terminated, truncated, info = env.step(choose(info))
        rewards.append(reward)
    assert terminated and not truncated
    return rewards, info


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["vector", "named"])
def test_gymnasiums_checker_passes(make, observation):
    env = make(observation=observation)
    check_env(env)
    assert len(env.reset()[0]) == len(FEATURES)


def test_the_heuristics_actions_give_exactly_oz(make, toolchain, demo_build):
    env = make(reward="object")
    assert len(env.benchmarks) == 6
    for benchmark in env.benchmarks:
        rewards, _ = play(env, env.reset(options={"benchmark": benchmark})[1])
        (real,) = demo_build.rglob(f"{benchmark.rpartition('/')[2]}.o")
        assert sum(rewards) == -symbols.text_bytes(toolchain, real)


@pytest.mark.parametrize("measure", ["linked", "object", "instructions"])
def test_rewards(make, measure):
    raw, relative = (make(reward=name, benchmark=MAIN) for name in (measure, f"{measure}-oz"))
    assert sum(play(relative, relative.reset()[1])[0]) == 0
    totals, costs = [], []
    for action in (0, 1):
        rewards, info = play(raw, raw.reset()[1], lambda _, action=action: action)
        totals.append(sum(rewards))
        costs.append(info["cost"])
    assert totals[0] - totals[1] == costs[1] - costs[0] != 0
    assert any(rewards[:-1]) == (measure == "instructions")
    assert sum(play(relative, relative.reset()[1], lambda _: 0)[0]) < 0


def test_forks_go_their_own_way_and_states_replay(make, tmp_path):
    env = make(reward="object", benchmark=MAIN)
    env.reset()
    observation, *_, info = env.multistep([1, 0, 1])
    midway = env.state
    with env.fork() as other:
        assert other.state == env.state
        assert other.multistep([0] * 10_000)[2]
        assert play(env, info)[1]["cost"] != other.state.object_bytes
        other.state.save(tmp_path / "state")
    state = State.load(tmp_path / "state")
    assert env.replay(state)[1] == -state.object_bytes
    assert (env.replay(midway)[0] == observation).all()
    for wrong in ({"object_bytes": 1}, {"checksum": 0}, {"actions": state.actions + "0"}):
        with pytest.raises(MlinlineError, match="does not recur"):
            env.replay(replace(state, **wrong))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_state_format_1_still_opens(data):
    assert State.load(data / "formats/state-1.json") == State("benchmark://corpus/a.c", "10", 7, 41)
    with pytest.raises(MlinlineError, match="not a saved state"):
        State.load(data / "formats/policy-1.safetensors")


def test_a_dead_compiler_truncates_the_episode(make):
    env = make(reward="object", benchmark=MAIN)
    for depth in (-1, 0):  # The episode's own process, then the server.
        env.reset()
        (server,) = [child for child in psutil.Process().children() if "clang" in child.name()]
        for victim in [server, *server.children(recursive=True)][depth:]:
            victim.kill()
        _, reward, terminated, truncated, info = env.step(1)
        assert (reward, terminated, truncated) == (0, False, True)
        assert info["reason"].startswith("Clang crashed on main.cpp")
    assert play(env, env.reset()[1])


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vector_environments(demo_corpus, compiler, mode):
    options = {"corpus": demo_corpus, "benchmark": MAIN, "reward": "object-oz"}
    context = {"context": "spawn"} if mode == "async" else {}
    envs = gymnasium.make_vec("mlinline:Inline-v0", 2, mode, context, **options)
    observations, info = envs.reset(seed=0)
    assert observations.shape == (2, len(FEATURES))
    while "heuristic" in info:
        _, rewards, terminated, _, info = envs.step(info["heuristic"])
    assert terminated.all() and not rewards.any()
    assert "heuristic" in envs.step([0, 0])[4]
    envs.close()


@pytest.mark.parametrize("tuner", ["random", "greedy", "nevergrad"])
@pytest.mark.long
def test_tuners_never_lose_and_their_states_replay(cli, make, demo_corpus, tmp_path, tuner):
    pytest.importorskip("nevergrad", reason="the nevergrad extra is not installed")
    options = ["--tuner", tuner, "--reward=object", "--budget=2", "--out", tmp_path / "state"]
    best = cli.json("search", demo_corpus, "main.cpp", *options)
    assert best["cost"] <= best["oz_cost"] and best["episodes"] >= 1
    assert make(reward="object").replay(State.load(tmp_path / "state"))[1] == best["reward"]


def test_the_runtime_objective_interleaves_real_programs(cli, demo_corpus, tmp_path):
    run = f"sh -c '$0 && echo $0 >> {tmp_path}/log' {{binary}}"
    options = ["--run", run, "--budget=0", "--out", tmp_path / "state"]
    best = cli.json("search", demo_corpus, "main.cpp", *options)
    assert best["reward"] == pytest.approx(1 - best["cost"] / best["oz_cost"])
    assert "".join(line[-1] for line in (tmp_path / "log").read_text().split()) == "010110011001"


@pytest.mark.long
def test_an_outside_library_trains_a_model_that_is_packaged(
    cli, data, demo_corpus, compiler, python_with, tmp_path
):
    torch_python = python_with("torch")
    example, env = (
        data.parent.parent / "examples/reinforce.py",
        {"AGENT": str(tmp_path / "agent.zip")},
    )
    argv = [torch_python, example, demo_corpus, env["AGENT"], "2048"]
    subprocess.run(argv, check=True, env=cli.env | {"OMP_NUM_THREADS": "1"})
    options = ["--torch", f"{example}:load", "--python", torch_python, "--rows=1024"]
    made = cli.json(
        "generate", *options, "--platform=linux-amd64", "--out", tmp_path / "out", env=env
    )
    assert made["passed"]
