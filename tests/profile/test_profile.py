"""Profiles in real builds."""

import json
import shlex
import shutil
import subprocess

import pytest

from mlinline.compile.rollout import Session
from mlinline.corpus import extract
from mlinline.model import Policy
from mlinline.model.network import NEVER
from mlinline.profile import data as profiles
from mlinline.profile import inspection
from mlinline.toolchain import symbols
from mlinline.toolchain.context import Context


@pytest.fixture(scope="module")
def built(cli, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("hot") / "builds"
    options = ["--workload=./hot usual", "--supplement-workload={build}/hot rare", "--prefix=rare_"]
    return out, cli.json("profile", "build", data / "hot", "--out", out, *options)


def smallness(toolchain, root, name):
    flags = profiles.flags(root / name, profiles.DEFAULT_CUTOFF_PERCENT, toolchain)
    found = inspection.smallness(root / "before", flags, Context())
    return {name.rpartition(";")[2]: small for name, small in found.items()}


def test_a_rare_path_is_fast_after_its_supplement(built, toolchain):
    root, made = built
    before, after = (smallness(toolchain, root, f"{n}.profdata") for n in ("production", "profile"))
    names = ["usual_sum", "rare_sum", "rare_local", "rare_once", "rare_never"]
    assert [before[name] for name in names] == [False, True, True, True, True]
    assert [after[name] for name in names] == [False, False, False, True, True]
    assert {row["name"]: row["reason"] for row in made["left_out"]} == {
        "rare_never": "the workload never ran it",
        "rare_once": "the workload's build optimised it for size",
    }


def test_verify_names_what_is_still_small(cli, built, tmp_path):
    root, out = built[0], tmp_path / "new.profdata"
    inputs = [root / "production.profdata", root / "rare.profdata"]
    kept = inputs[0].read_bytes()
    build = ["--build", root / "before"]
    said = cli("profile", "supplement", *inputs, *build, "--prefix=rare_sum", "--out", out).stdout
    assert said == "Added rare_sum\n" and inputs[0].read_bytes() == kept
    cli("profile", "verify", out, *build)
    shutil.copy(inputs[0], out)
    assert "FAILED: rare_sum was" in cli("profile", "verify", out, *build, code=1).stdout


def test_the_corpus_carries_the_profile_and_hot_callers_keep_the_heuristic(
    cli, data, built, toolchain, compiler, tmp_path
):
    cli("corpus", built[1]["database"], "--out", tmp_path / "corpus")
    (module,) = extract.load((tmp_path / "corpus").rename(tmp_path / "moved"), toolchain).modules
    assert (module.root / module.profiles[0]).is_file()
    with Session.open(compiler, module) as session:
        rollout = session.compile(NEVER)
        callers = [
            {session.functions[caller].symbol for caller in rows["caller"]}
            for rows in (rollout.decisions, rollout.fixed)
        ]
        trained = session.object_file.read_bytes()
    assert "rare_never" in callers[0] - callers[1] and "usual_sum" in callers[1] - callers[0]

    Policy.of(NEVER).save(tmp_path / "never")
    flags = cli("flags", "--policy", tmp_path / "never", "--profile", built[1]["profile"]).stdout
    argv = [toolchain.clang, "-O2", "-DNDEBUG", *shlex.split(flags), "-c", data / "hot/main.c"]
    subprocess.run(argv, cwd=tmp_path, check=True)
    # The advisor marks the compiler's name, which is not loaded.
    (tmp_path / "trained.o").write_bytes(trained)
    objects = [symbols.loaded_sections(toolchain, tmp_path / n) for n in ("main.o", "trained.o")]
    assert objects[0] == objects[1] and any(objects[0].values())


def test_the_gate_fails_on_a_slowdown(cli, data, built, tmp_path):
    slow_with_policy = "sh -c './hot usual; case $PWD in */policy) sleep 0.3;; esac'"
    options = ["--profile", built[1]["profile"], "--workload", slow_with_policy, "--repeats=5"]
    done = cli("profile", "run", data / "hot", *options, "--rounds=0", "--out", tmp_path, code=1)
    report = json.loads((tmp_path / "report.json").read_text())
    assert [row["verdict"] for row in report["speed"]] == ["slower", "slower"]
    assert len(report["failures"]) == 2 and "beyond the limit of 3%" in done.stdout
    assert len(report["supplemented"]) == 2
    assert "Size against speed" in (tmp_path / "report.html").read_text()


def test_a_profile_from_plain_instrumentation(cli, data, built, toolchain, tmp_path):
    compile_ = [toolchain.clang, "-O2", "-Werror", data / "hot/main.c"]
    subprocess.run([*compile_, "-fprofile-generate"], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, env={"LLVM_PROFILE_FILE": "raw"}, check=True)
    flags = cli("flags", "--profile", tmp_path / "raw").stdout
    subprocess.run([*compile_, *shlex.split(flags)], cwd=tmp_path, check=True)
    assert "preinline" not in flags
    both = tmp_path / "raw", built[1]["profile"]
    assert "early inliner" in cli.refusal("profile", "map", *both, "--out", tmp_path / "out")

    options = ["--profile", both[0], "--supplement-workload=./hot rare", "--prefix=rare_sum"]
    made = cli.json("profile", "build", data / "hot", *options, "--out", tmp_path / "builds")
    assert made["added"] == ["rare_sum"]


def test_a_foreign_profile_and_bad_workloads(cli, data, tmp_path):
    (tmp_path / "other").write_text(":ir\nmain\n1\n1\n5\n\nf\n1\n1\n5\n")
    build = ["profile", "build", data / "hot", "--out", tmp_path / "out"]
    assert "no function" in cli.refusal(*build, "--profile", tmp_path / "other")
    assert "exited with 1" in cli.refusal(*build, "--workload=false")
    assert "wrote no profile" in cli.refusal(*build, "--workload=true")


def test_a_recording_is_profiled_trained_and_timed(cli, data, toolchain, tmp_path):
    argv = [toolchain.clang, "-O2", data / "hot/main.c", "-o", "hot"]
    cli("record", "--out", recording := tmp_path / "recording", *argv, cwd=tmp_path)
    options = ["--workload=./hot usual", "--supplement-workload=./hot rare", "--prefix=rare_sum"]
    options += ["--rounds=0", "--repeats=5", "--max-slowdown=10000", "--out", tmp_path / "out"]
    report = cli.json("profile", "run", recording, *options)
    assert report["supplemented"] == ["rare_sum"] and len(report["variants"]) == 4
    assert report["baseline_bytes"] == symbols.text_bytes(toolchain, tmp_path / "hot")
    subprocess.run([*argv, *shlex.split(report["flags"])], cwd=tmp_path, check=True)
    assert report["policy_bytes"] == symbols.text_bytes(toolchain, tmp_path / "hot")
    assert report["policy_bytes"] < report["baseline_bytes"]
    cli("profile", "verify", tmp_path / "out/builds/profile.profdata", "--build", recording)
