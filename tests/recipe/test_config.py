"""The builders' config, and what a recipe bundle carries."""

import json
import re
import shutil
import subprocess

from rehearsal import scenes


def test_lucicfg_regenerates_the_same_files(luci, repo, tmp_path, contents):
    config = shutil.copytree(repo / "infra/config", tmp_path / "config")
    shutil.rmtree(config / "generated")
    luci("lucicfg", "generate", "main.star", cwd=config)
    luci("lucicfg", "fmt", "-dry-run", ".", cwd=config)
    assert contents(config / "generated") == contents(repo / "infra/config/generated")


def test_builders_set_only_the_recipes_properties(repo):
    config = (repo / "infra/config/generated/cr-buildbucket.cfg").read_text()
    proto = (repo / "recipes/clang_ml_training.proto").read_text()
    fields = {"recipe", *re.findall(r"(\w+) = \d+;", proto)}
    blocks = re.findall(r"properties:\n((?: +'.*'\n)+)", config)
    assert len(blocks) == 6
    for block in blocks:
        assert set(json.loads("".join(re.findall("'(.*)'", block)))) <= fields


def test_led_never_gets_the_prod_account(repo):
    config = (repo / "infra/config/generated/cr-buildbucket.cfg").read_text()
    accounts = re.findall(r'shadow_builder_adjustments {\s+service_account: "(\w+)@', config)
    assert accounts == ["shadow"] * 6


def test_a_bundle_carries_the_toolkit(repo):
    def tracked(*pathspecs):
        listing = subprocess.check_output(
            ["git", "ls-files", "--", *pathspecs], cwd=repo, text=True
        )
        return set(listing.splitlines())

    needed = tracked("src/mlinline") | {
        ".vpython3",
        "tools/bootstrap.py",
        "requirements/toolkit.txt",
    }
    assert needed <= tracked(":(attr:recipes)")


def test_the_rehearsal_runs_every_builder(repo):
    config = (repo / "infra/config/generated/cr-buildbucket.cfg").read_text()
    builders = {
        f"{bucket}/{name}"
        for bucket, body in re.findall(r'(?ms)^buckets {\s+name: "(.*?)"(.*?)^}', config)
        for name in re.findall(r'builders {\s+name: "(.*)"', body)
    }
    assert builders == set(scenes.BUILDERS)


def test_fuchsias_clang_gets_every_llvm_tool_that_the_toolkit_names(repo):
    def tools(*files):
        return {name for file in files for name in re.findall(r'"(llvm-[a-z]+)"', file.read_text())}

    called = tools(*(repo / "src/mlinline").rglob("*.py"))
    assert "llvm-size" in called
    assert called <= tools(repo / "recipe_modules/trainer/mlinline.py")
