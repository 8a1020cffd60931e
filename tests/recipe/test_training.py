"""The whole recipe, for real, on a small C++ project."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

RECIPE = "clang_ml_training"
PREFIX = "mlinline/model/inlining"
PLATFORMS = [
    f"{system}-{cpu}" for system in ("linux", "mac", "windows") for cpu in ("amd64", "arm64")
]
SLOT = {"plugin_features": False, "pipeline": "own"}
DEMO = {"binaries": ["demo"], "check": ["{build}/demo"]}


@pytest.fixture(scope="module")
def source(repo, tmp_path_factory):
    return shutil.copytree(repo / "tests/data/demo", tmp_path_factory.mktemp("user") / "my demo")


@pytest.fixture(scope="module")
def trained(run_recipe, source, tmp_path_factory):
    """The --workdir and the output of a run on a folder, named by a relative path."""
    workdir = tmp_path_factory.mktemp("work")
    properties = DEMO | {"source_dir": source.name, "rounds": 2, "seed": 3}
    return workdir, run_recipe(RECIPE, workdir, properties, cwd=source.parent)


def latest(workdir, package):
    folder = workdir / "store/cipd" / package / "+"
    index = json.loads((folder / "index.json").read_text())
    instance = index["refs"]["latest"]
    return folder / f"{instance}.cipd", index["instances"][instance]


def sizes(output):
    found = re.search(r"Linked size: ([\d,]+) -> ([\d,]+) bytes", output)
    return [int(number.replace(",", "")) for number in found.groups()]


def test_the_summary_gives_sizes_model_and_flags(trained, source, repo, contents):
    workdir, output = trained
    before, after = sizes(output)
    assert after < before
    model = workdir / "clang_ml_training/model/policy"
    assert f"Model: `{model}`" in output
    assert (model / "policy.safetensors").is_file()
    assert "Flags: `@/" in output
    assert "check passed" in output
    report = workdir / "clang_ml_training/report/report.html"
    assert f"Report: `{report}`" in output and "archive report" in output
    assert all(part in report.read_text() for part in ("Learning curve", "departs from"))
    assert "identical code for" in output
    assert contents(source) == contents(repo / "tests/data/demo")


def test_seven_packages_carry_the_provenance(trained):
    workdir, output = trained
    assert len(list((workdir / "store").rglob("*.cipd"))) == 7
    for package in (PREFIX, *(f"{PREFIX}/{platform}" for platform in PLATFORMS)):
        metadata = dict(item.split(":", 1) for item in latest(workdir, package)[1]["metadata"])
        assert metadata["seed"] == "3"
        assert "clang" in metadata["compiler"]
        assert (workdir / "store/cas/v1" / metadata["corpus_digest"].partition("/")[0]).is_file()
        assert [int(metadata["baseline_bytes"]), int(metadata["policy_bytes"])] == sizes(output)


def test_cipd_deploys_each_package(trained, luci, tmp_path, contents):
    workdir, _ = trained
    folders = {PREFIX: "model/policy"} | {f"{PREFIX}/{p}": f"inliner_model/{p}" for p in PLATFORMS}
    for number, (package, folder) in enumerate(folders.items()):
        file, site = latest(workdir, package)[0], tmp_path / str(number)
        luci("cipd", "pkg-deploy", file, "-root", site, "-json-output", tmp_path / "pin.json")
        pin = json.loads((tmp_path / "pin.json").read_text())["result"]
        assert pin == {"package": package, "instance_id": file.stem}
        assert contents(site) == contents(workdir / "clang_ml_training" / folder)


@pytest.mark.long
def test_an_experiment_from_git_that_misses_the_pass_mark(trained, run_recipe, source, tmp_path):
    earlier_workdir, earlier = trained
    workdir, repository = tmp_path / "work", shutil.copytree(source, tmp_path / "repository")
    shutil.copytree(earlier_workdir / "store/cas", workdir / "store/cas")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (
        "init -q",
        "add .",
        "commit -qm demo",
        "tag v1",
        "rm -q CMakeLists.txt",
        "commit -qm break",
    ):
        subprocess.run([*git, *command.split()], check=True)
    tagged = subprocess.check_output([*git, "rev-parse", "v1"], text=True).strip()

    def digest(step):
        return re.search(rf"archive {step}.*?([0-9a-f]{{64}}/\d+)", earlier, re.DOTALL)[1]

    properties = DEMO | {
        "git_url": str(repository),
        "git_revision": "v1",
        "corpus_cas": digest("corpus"),
        "policy_cas": digest("model"),
        "min_gain_percent": 99,
    }
    output = run_recipe(RECIPE, workdir, properties, fails=True)

    assert tagged in output
    assert "extract ir" not in output
    assert "warmstart" not in output
    assert sizes(output) == sizes(earlier)
    assert "Not published: the gate failed" in output
    assert not (workdir / "store/cipd").exists()


def test_the_checkpoint_outlives_the_work_folder(trained):
    assert (trained[0] / "store/checkpoint.npz").is_file()


def report_of(workdir):
    return json.loads((workdir / "clang_ml_training/report/report.json").read_text())


@pytest.mark.long
def test_a_build_command_runs_in_a_copy(run_recipe, repo, tmp_path, contents):
    source = shutil.copytree(repo / "tests/data/tally", tmp_path / "my tally")
    # The toolkit starts in this folder, and imports a module of that name.
    (source / "typer.py").write_text("raise SystemExit('this is the project, not the library')")
    original, workdir = contents(source), source / "work"
    properties = {
        "source_dir": str(source),
        "build_command": ["make", "one", "MORE=-DA='b c' -g0"],
        "check": ["{build}/one"],
        "max_stack_growth_bytes": 4096,
        "rounds": 0,
    }
    output = run_recipe(RECIPE, workdir, properties)

    report = report_of(workdir)
    (memory,), split = report["memory"], report["split"]
    assert memory["binary"] == "one" and report["max_stack_growth_bytes"] == 4096
    assert report["decisions"] > 0 and report["check"] == "passed"
    assert (
        f"Flash: {memory['baseline_flash_bytes']:,} -> {memory['policy_flash_bytes']:,}" in output
    )
    assert f"{split['in_code']:,} in code and {split['in_tables']:,} in tables" in output
    assert "Published 7 packages" in output
    shutil.rmtree(workdir)
    assert contents(source) == original


@pytest.mark.parametrize(
    ("lto", "more", "stage"),
    [
        ("thin", {}, "thin-both"),  # Without a round, the link keeps the compiles' network.
        ("full", {}, "full-link"),
        ("full", SLOT, "full-link"),
    ],
)
@pytest.mark.long
def test_lto_trains_for_the_link(run_recipe, repo, tmp_path, lto, more, stage):
    properties = {"source_dir": str(repo / "tests/data/tally"), "lto": lto, "rounds": 0} | more
    output = run_recipe(RECIPE, tmp_path, properties | {"check": ["{build}/one"]})

    report, work = report_of(tmp_path), tmp_path / "clang_ml_training"
    assert report["stage"].removesuffix("-oz") == stage
    assert report["decisions"] > 0 and report["check"] == "passed"
    assert report["package_bytes"] == report["policy_bytes"]
    assert "built with the package" in output
    assert lto == "thin" or "slot_bytes" not in report
    assert "Published 7 packages" in output
    has_slot_model = (work / "inliner_model/mac-arm64/InlinerSizeModel.o").exists()
    assert has_slot_model == ("identical code for" in output)
    assert has_slot_model or "no model for LLVM's own slot" in output
    manifest = (work / "build/build.ninja").read_text()
    assert "-flto" in manifest and "-fuse-ld=lld" in manifest and "--icf=all" not in manifest
    # A builder's summary gives this command in place of the flags.
    printed = subprocess.check_output(
        [sys.executable, "-m", "mlinline", "flags", "--policy", "policy.safetensors"],
        cwd=work / "model/policy",
        env=os.environ | {"PYTHONPATH": str(repo / "src")},
        text=True,
    )
    assert printed.strip() == report["flags"]


@pytest.mark.long
def test_a_second_run_on_several_code_bases_starts_from_latest(run_recipe, repo, tmp_path):
    tally = shutil.copytree(repo / "tests/data/tally", tmp_path / "tally")
    git = ["git", "-C", tally, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in "init -q", "add .", "commit -qm tally":
        subprocess.run([*git, *command.split()], check=True)
    other = {"source_dir": str(repo / "tests/data/tally"), "build_command": ["make", "two"]}
    entries = [
        {"name": "one", "git_url": str(tally), "build_command": ["make", "one"]},
        {"name": "two", "held_out": True} | other,
    ]
    properties, work = {"code_bases": entries, "rounds": 0, "max_growth_percent": 5}, tmp_path / "w"
    output = run_recipe(RECIPE, work, properties)
    assert "|`two/two` (held out)|" in output and "Published 7 packages" in output
    first = latest(work, PREFIX)

    output = run_recipe(RECIPE, work, properties | {"publish": False, "seed": 1})
    assert "take one from the cache" in output and "clear the kept build" not in output
    assert "|latest|new|shipped|" in output and "compile model" not in output
    assert report_of(work)["replaces"] is False and latest(work, PREFIX) == first


@pytest.mark.long
def test_hot_code_stays_fast(run_recipe, repo, tmp_path):
    properties = {
        "source_dir": str(repo / "tests/data/hot"),
        "workloads": ["{build}/hot usual"],
        "supplement_workloads": ["{build}/hot rare"],
        "supplement_prefixes": ["rare_"],
        "rounds": 1,
        "timing_repeats": 5,
        "max_slowdown_percent": 10_000,
    }
    output = run_recipe(RECIPE, tmp_path, properties)
    before, after = sizes(output)
    assert after < before and "-fprofile-use=" in output and "2 supplemented" in output
    report = report_of(tmp_path)
    assert len(report["variants"]) == 4 and report["decisions"] > 0


@pytest.mark.parametrize(
    ("properties", "message"),
    [({"budget": 5}, "budget_s"), ({"source_dir": "absent"}, "no CMakeLists.txt")],
)
def test_bad_properties_cost_nothing(run_recipe, tmp_path, properties, message):
    kept = tmp_path / "clang_ml_training/model"
    kept.mkdir(parents=True)
    output = run_recipe(RECIPE, tmp_path, properties, fails=True, cwd=tmp_path)
    assert message in output
    assert "Traceback" not in output
    assert kept.is_dir()


def test_a_poor_machine_is_told_before_any_work(run_recipe, tmp_path):
    properties = {"manifest": "flower", "remote": "absent", "architectures": ["x64"]}
    properties |= {"min_free_gb": 10**9, "$mlinline/docker": {"command": ["no-such-engine"]}}
    output = run_recipe(RECIPE, tmp_path, properties, fails=True)
    assert "`no-such-engine` is not on this machine's PATH" in output
    assert "the run asks for 1,000,000,000" in output
    assert "checkout" not in output
