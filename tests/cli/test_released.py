"""What each release could be asked, and what it wrote. `tests/data/formats` never changes."""

import importlib
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.numpy
import typer

from mlinline import Policy
from mlinline.builds.cmake import Project
from mlinline.cli import loaded
from mlinline.corpus import store
from mlinline.model import Place, objectives
from mlinline.model.plan import OF_FORMAT_3, Choice
from mlinline.profile import supplement

ROOT = Path(__file__).parents[2]
INTERFACES = {
    file.stem: json.loads(file.read_text())
    for file in sorted(ROOT.glob("tests/data/formats/interface-*.json"))
}
RELEASED = INTERFACES["interface-1"]
each_release = pytest.mark.parametrize("interface", INTERFACES.values(), ids=INTERFACES)


@each_release
def test_every_released_command_and_option_is_there(interface):
    for name, released in interface["commands"].items():
        command = typer.main.get_command(loaded())
        for word in name.split():
            command = command.commands[word]
        assert set(released["options"]) <= {o for each in command.params for o in each.opts}, name
        required = [each.opts[0] for each in command.params if each.required]
        assert set(required) <= set(released["required"]), name


@each_release
def test_every_released_property_keeps_its_type_and_number(interface):
    text = (ROOT / "recipes/clang_ml_training.proto").read_text()
    assert set(interface["properties"]) <= set(
        re.findall(r"(?m)^  (?:optional )?(\w.* = \d+);", text)
    )


@each_release
def test_every_released_name_is_there(interface):
    for path, names in interface["names"].items():
        module, _, owner = path.partition(":")
        found = importlib.import_module(module)
        found = getattr(found, owner) if owner else found
        assert set(names) <= {*dir(found), *getattr(found, "__annotations__", ())}, path


def test_the_help_lists_each_command_once_and_the_everyday_ones_first(cli):
    said = cli("--help").stdout
    listed = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", said)
    assert sorted(listed) == sorted(typer.main.get_command(loaded()).commands)
    assert listed[:5] == ["flags", "verify", "record", "advise", "run"] and "..." not in said[60:]


def test_the_changelog_starts_with_this_version(cli):
    newest = re.search(r"(?m)^## (\S+)", (ROOT / "CHANGELOG.md").read_text())[1]
    assert cli("--version").stdout == f"mlinline {newest}\n"


def assert_holds(network, file):
    stored = safetensors.numpy.load_file(file)
    stored = {name: each.tolist() for name, each in stored.items() if name not in ("plan", "stage")}
    assert {name: each.tolist() for name, each in network.tensors().items()} == stored


def test_a_policy_for_the_compiles_keeps_its_digest_in_every_format(data):
    for name in "policy-1", "policy-1-plugin":
        with safetensors.safe_open(file := data / f"formats/{name}.safetensors", "np") as stored:
            assert Policy.load(file).digest == json.loads(stored.metadata()["mlinline"])["sha256"]


def test_a_policy_of_version_4_opens_and_keeps_its_digest(data):
    policy = Policy.load(file := data / "formats/policy-4.safetensors")
    assert list(policy.networks) == list(Place) and policy.plan == OF_FORMAT_3
    assert policy.sites == {-5: 1, 9: -1} and policy.architectures == ("arm",)
    with safetensors.safe_open(file, "np") as stored:
        assert policy.digest == json.loads(stored.metadata()["mlinline"])["sha256"]


def test_a_policy_of_version_5_opens_and_is_written_the_same(data):
    policy = Policy.load(file := data / "formats/policy-5.safetensors")
    assert policy.plan.rewrites == ("thunks", "outliner", "frame-helpers")
    assert policy.plan.in_thin_link and len(policy.plan.options) == 16
    assert policy.plan.choices[-1] == Choice("leave", (0xE78DD5FA,))
    assert policy.to_bytes() == file.read_bytes()


def test_a_thinlto_policy_of_version_1_keeps_the_network_that_it_followed(data):
    policy = Policy.load(data / "formats/policy-1-thinlto.safetensors")
    assert policy.objective_in().follows_compiles
    # Such files name it without holding it, and it is no longer the shipped one.
    followed = "6c2a36340293151185ab41c2060f68506c7c720a37b427eeed32bb3558ea1f31"
    assert policy.networks[Place.THIN_COMPILE].digest == followed
    assert policy.networks[Place.THIN_LINK].digest == RELEASED["thinlto_policy_digest"]


def test_a_released_thinlto_corpus_keeps_its_digest_and_its_plan(data):
    corpus = store.load(data / "formats/corpus-1-thinlto")
    assert corpus.digest == RELEASED["thinlto_corpus_digest"]
    assert corpus.objective == objectives.THIN_LINK_AFTER_SHIPPED


def test_a_policy_and_a_corpus_of_version_2_keep_their_content_and_their_plans(data):
    policy = Policy.load(data / "formats/policy-2.safetensors")
    assert policy.objective_in() == objectives.FULL_LINK_OZ
    assert policy.plan == replace(OF_FORMAT_3, frame_pointers=())
    assert_holds(policy.networks[Place.FULL_LINK], data / "formats/policy-2.safetensors")
    corpus = store.load(data / "formats/corpus-2")
    assert corpus.objective == objectives.THIN_BOTH and corpus.members == [[0], [0]]
    assert corpus.digest == "a403141a05aa437b6caefb4afc64b32a1ff754a081c7bc6a191ce6108fc621ba"


@pytest.mark.parametrize("version", [2, 3])
def test_a_policy_for_both_thinlto_steps_keeps_both_networks(data, version):
    policy = Policy.load(data / f"formats/policy-{version}-two-steps.safetensors")
    assert policy.objective_in() == objectives.THIN_LINK_AFTER_TRAINED
    first = Policy.load(data / "formats/policy-1-plugin.safetensors")
    assert policy.networks[Place.THIN_COMPILE].digest == first.digest
    assert policy.digest == Policy.load(data / "formats/policy-3-two-steps.safetensors").digest


def test_a_policy_and_a_corpus_of_version_3_open(data):
    policy = Policy.load(file := data / "formats/policy-3.safetensors")
    assert policy.plan == OF_FORMAT_3
    assert_holds(policy.networks[Place.FULL_LINK], file)
    corpus = store.load(data / "formats/corpus-3")
    assert corpus.objective == objectives.THIN_LINK_AFTER_TRAINED and corpus.members == [[0], [0]]
    first = Policy.load(data / "formats/policy-1-plugin.safetensors")
    assert corpus.objective.fixed[Place.THIN_COMPILE].digest == first.digest


def test_a_policy_for_a_dropped_plan_gets_the_nearest_and_a_note(cli, data):
    file = data / "formats/policy-2-twice.safetensors"
    assert Policy.load(file).objective_in() == objectives.FULL_LINK_OZ
    done = cli("flags", "--policy", file)
    assert "full-link-twice" in done.stderr and "train it again" in done.stderr
    assert len(done.stdout.split()) == 1


def test_an_earlier_corpus_may_mix_plans_and_a_new_one_may_not(cli, data, tmp_path):
    root = shutil.copytree(data / "formats/corpus-2", tmp_path / "mixed")
    stored = json.loads((root / "mlinline.json").read_text())
    stored["programs"][0]["link"] = {"full_lto": "full-link-unoptimised"}
    (root / "mlinline.json").write_text(json.dumps(stored))
    corpus = store.load(root)
    assert [each.link.objective for each in corpus.programs] == [
        objectives.FULL_LINK_OZ,
        objectives.THIN_BOTH,
    ]
    assert "extract it again" in corpus.notes[0] and "mixes the plans" in corpus.notes[1]
    inputs = data / "formats/corpus-1", data / "formats/corpus-2"
    said = cli.refusal("corpus", *inputs, "--out", tmp_path / "new")
    assert "compile and thin-both" in said and not (tmp_path / "new").exists()


def test_a_released_supplement_list_opens(data):
    assert supplement.listed(data / "formats/supplement-1") == ["rare_sum"]


def test_a_released_build_record_opens(data, tmp_path):
    shutil.copy(data / "formats/build-1.json", tmp_path / "mlinline-build.json")
    project = Project.of_build(tmp_path)
    assert (project.source.name, project.targets) == ("hot", ("hot",))
    assert "-DCMAKE_BUILD_TYPE=MinSizeRel" in project.options
