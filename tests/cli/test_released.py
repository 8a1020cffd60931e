"""What the release could be asked, and what it wrote. `tests/data/formats` never changes."""

import importlib
import json
import re
import shutil
from pathlib import Path

import typer

from mlinline import Policy
from mlinline.builds.cmake import Project
from mlinline.cli import loaded
from mlinline.corpus import store
from mlinline.model.policy import compiles_before, for_stage
from mlinline.model.stage import Stage
from mlinline.profile import supplement

ROOT = Path(__file__).parents[2]
RELEASED = json.loads((ROOT / "tests/data/formats/interface-1.json").read_text())


def test_every_released_command_and_option_is_there():
    for name, released in RELEASED["commands"].items():
        command = typer.main.get_command(loaded())
        for word in name.split():
            command = command.commands[word]
        assert set(released["options"]) <= {o for each in command.params for o in each.opts}, name
        required = [each.opts[0] for each in command.params if each.required]
        assert set(required) <= set(released["required"]), name


def test_every_released_property_keeps_its_type_and_number():
    text = (ROOT / "recipes/clang_ml_training.proto").read_text()
    assert set(RELEASED["properties"]) <= set(
        re.findall(r"(?m)^  (?:optional )?(\w.* = \d+);", text)
    )


def test_every_released_name_is_there():
    for path, names in RELEASED["names"].items():
        module, _, owner = path.partition(":")
        found = importlib.import_module(module)
        found = getattr(found, owner) if owner else found
        assert set(names) <= {*dir(found), *getattr(found, "__annotations__", ())}, path


def test_a_released_thinlto_policy_keeps_its_digest_and_its_meaning(cli, data, tmp_path):
    file = data / "formats/policy-1-thinlto.safetensors"
    policy = Policy.load(file)
    assert policy.digest == RELEASED["thinlto_policy_digest"]
    assert policy.to_bytes() == file.read_bytes()
    printed = cli.json("flags", "--policy", file)
    assert Policy.shipped().digest[:16] in printed["compile"][0]
    assert policy.digest[:16] in printed["link_flags"]


def test_a_released_thinlto_corpus_keeps_its_digest_and_its_stage(data):
    corpus = store.load(data / "formats/corpus-1-thinlto")
    assert corpus.digest == RELEASED["thinlto_corpus_digest"]
    assert corpus.stage is Stage.THIN_LINK_AFTER_SHIPPED


def test_a_policy_and_a_corpus_of_version_2_keep_their_digests_and_their_stages(data):
    policy = Policy.load(file := data / "formats/policy-2.safetensors")
    assert policy.stage is Stage.FULL_LINK_OZ and policy.to_bytes() == file.read_bytes()
    assert policy.digest == "2281e75cb074b1b0a0c0427b9e92e0b0c7b0abd51994d0bdfb62b6ffab10b109"
    corpus = store.load(data / "formats/corpus-2")
    assert corpus.stage is Stage.THIN_BOTH and corpus.members == [[0], [0]]
    assert corpus.digest == "a403141a05aa437b6caefb4afc64b32a1ff754a081c7bc6a191ce6108fc621ba"


def test_a_policy_for_both_thinlto_steps_keeps_both_networks(data):
    policy = Policy.load(file := data / "formats/policy-2-two-steps.safetensors")
    assert policy.stage is Stage.THIN_LINK_AFTER_TRAINED and policy.to_bytes() == file.read_bytes()
    first = for_stage(Policy.load(data / "formats/policy-1-plugin.safetensors"), Stage.THIN_BOTH)
    assert compiles_before(policy).digest == first.digest


def test_a_released_supplement_list_opens(data):
    assert supplement.listed(data / "formats/supplement-1") == ["rare_sum"]


def test_a_released_build_record_opens(data, tmp_path):
    shutil.copy(data / "formats/build-1.json", tmp_path / "mlinline-build.json")
    project = Project.of_build(tmp_path)
    assert (project.source.name, project.targets) == ("hot", ("hot",))
    assert "-DCMAKE_BUILD_TYPE=MinSizeRel" in project.options
