"""Prod builds' releases, with the real `cipd` against CIPD's own service on loopback."""

import json
import uuid

import pytest
from rehearsal.services import KILL_AT, RehearsalError

# A release's writes, in their order, as patterns of the client's arguments.
WRITES = (
    "pkg-register *+linux.cipd *",
    "pkg-register *+mac.cipd *",
    "pkg-register * git_revision:*",
    "set-tag */linux *",
    "set-tag */mac *",
    "set-ref */linux *",
    "set-ref */mac *",
    "set-ref */model *",
    "set-tag * released:*",
)
COMMIT = 2


@pytest.fixture
def prefix():
    return f"open/{uuid.uuid4().hex}/model"


@pytest.fixture
def publish(run_on_prod, prefix):
    def run(model, revision="r", *, killed_at="", files=(), stage="", **sizes):
        properties = {"model": model, "revision": revision, "prefix": prefix, "sizes": sizes}
        properties |= {"files": files, "verdict": json.dumps({"stage": stage})}
        env = {KILL_AT: killed_at}
        return run_on_prod("release:examples/publish", properties, env=env, fails=bool(killed_at))

    return run


@pytest.fixture
def models(services, prefix, tmp_path):
    """What the three packages hold at a tag or ref. A tag on two instances does not install."""

    def install(package, version):
        try:
            services.install(package, version, tmp_path / "site")
        except RehearsalError as error:
            assert "no such" in str(error)
            return None
        return (tmp_path / "site/model").read_text()

    return lambda version: [install(f"{prefix}{end}", version) for end in ("/linux", "/mac", "")]


@pytest.mark.parametrize("done", range(1, len(WRITES)))
def test_a_rerun_after_a_kill_leaves_one_whole_release(publish, models, done):
    publish("first", killed_at=WRITES[done])
    moved = sum(write.startswith("set-ref") for write in WRITES[:done])
    assert models("latest") == ["first"] * moved + [None] * (3 - moved)
    winner = "first" if done > COMMIT else "second"

    output = publish("second")

    assert models("git_revision:r") == models("latest") == [winner] * 3
    assert ("Published 3 packages" in output) == (winner == "second")


def test_a_rerun_of_an_old_revision_does_not_take_latest_back(publish, models):
    publish("first")
    assert "`latest` moved" in publish("newer", "s", newer=890)
    assert "already has this model" in publish("first")
    assert models("latest") == ["newer"] * 3


def test_a_better_latest_stays_and_gets_its_platforms_back(publish, models):
    publish("best")
    publish("cut off", "s", killed_at="set-ref */mac *", best=950)
    assert models("latest") == ["cut off", "best", "best"]

    output = publish("worse", "t", best=800)

    assert "`latest` stays: its model gives 800 bytes on this build, against 900" in output
    assert models("latest") == ["best"] * 3
    assert models("git_revision:t") == ["worse"] * 3


def test_latest_never_loses_a_file_or_a_kind_of_build(publish, models):
    publish("first", files=["Model.h"], stage="compile")
    assert "Model.h" in publish("no header", "s", stage="compile", first=950)
    assert "for-no-lto" in publish("lto", "t", files=["Model.h"], stage="full-link", first=950)
    assert models("latest") == ["first"] * 3
    assert models("git_revision:t") == ["lto"] * 3

    publish("more", "u", files=["Model.h", "Model.cmake"], stage="compile", first=950)
    assert models("latest") == ["more"] * 3


def test_latest_of_another_recipe_keeps_its_files(publish, models, services, prefix, tmp_path):
    """It has one platform, no tag and no policy."""
    (theirs := tmp_path / "theirs").mkdir()
    for name in "model", "Model.h":
        (theirs / name).write_text("theirs")
    services.cipd("create", "-in", theirs, "-name", f"{prefix}/mac", "-ref", "latest")

    assert "`latest` stays" in publish("ours", "s")
    assert models("latest") == [None, "theirs", None]


def test_a_build_without_the_right_stops_before_its_checkout(run_on_prod):
    output = run_on_prod("clang_ml_training", {"cipd_prefix": "locked/model"}, fails=True)
    assert "may not publish to `locked/model`" in output
    assert "checkout" not in output
