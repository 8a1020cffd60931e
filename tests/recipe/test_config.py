"""The builders' config, and what a recipe bundle carries."""

import json
import re
import shutil
import subprocess
from itertools import combinations

import pytest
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


def blocks(text, name, indent=0):
    return re.findall(rf"(?ms)^ {{{indent}}}{name} {{\n(.*?)^ {{{indent}}}}}", text)


def field(block, name):
    return re.search(rf'\b{name}: "?([^"\n]*)', block)[1]


@pytest.fixture
def generated(repo):
    return {path.name: path.read_text() for path in (repo / "infra/config/generated").iterdir()}


@pytest.fixture
def buckets(generated):
    return {
        field(each, "name"): each for each in blocks(generated["cr-buildbucket.cfg"], "buckets")
    }


@pytest.fixture
def builders(buckets):
    return [(name, each) for name, text in buckets.items() for each in blocks(text, "builders", 4)]


@pytest.fixture
def roles(generated):
    """Those that a principal has in a realm. Every realm includes @root."""
    realms = {field(each, "name"): each for each in blocks(generated["realms.cfg"], "realms")}

    def of(principal, realm):
        bindings = blocks(realms[realm] + realms["@root"], "bindings", 2)
        return {field(each, "role") for each in bindings if f'"{principal}"' in each}

    return of


def test_each_service_of_lucicfgs_example_project_has_its_file(generated):
    """But for the commit queue's, since no builder tests a change by itself."""
    services = ("cr-buildbucket", "luci-logdog", "luci-milo", "luci-scheduler", "project", "realms")
    assert generated.keys() == {f"{each}.cfg" for each in services}
    assert field(generated["luci-logdog.cfg"], "archive_gs_bucket")
    assert generated["luci-milo.cfg"].count("buildbucket/luci.mlinline.") == 6


def test_every_build_may_run_as_its_account_and_register_its_logs(builders, buckets, roles):
    assert len(builders) == 6
    for bucket, builder in builders:
        shadow = field(buckets[bucket], "shadow")
        (adjusted,) = blocks(builder, "shadow_builder_adjustments", 6)
        for realm, block in (bucket, builder), (shadow, adjusted):
            has = roles(f"user:{field(block, 'service_account')}", realm)
            assert has == {"role/buildbucket.builderServiceAccount", "role/logdog.writer"}
            pool = re.search(r"pool:luci\.mlinline\.(\w+)", block)[1]
            assert "role/swarming.poolOwner" in roles(
                "group:project-mlinline-owners", f"pools/{pool}"
            )
        # Buildbucket refuses a led build whose pool or account its bucket does not list.
        assert field(buckets[shadow], "pools") == field(adjusted, "pool")
        assert field(buckets[shadow], "service_accounts") == field(adjusted, "service_account")


def test_a_developer_can_read_a_builder_and_launch_its_copy_but_not_start_prod(buckets, roles):
    for name in buckets:
        has = roles("group:project-mlinline-committers", name)
        assert {"role/buildbucket.reader", "role/logdog.reader"} <= has
        assert ("role/buildbucket.creator" in has) == name.endswith(".shadow")
        assert ("role/buildbucket.triggerer" in has) == (name != "prod")


def test_one_bot_serves_a_pool_within_buildbuckets_five_days(builders):
    for bucket, builder in builders:
        waits, runs = (
            int(field(builder, x)) for x in ("expiration_secs", "execution_timeout_secs")
        )
        others = [each for name, each in builders if name == bucket and each is not builder]
        assert waits > sum(int(field(each, "execution_timeout_secs")) for each in others)
        assert waits + runs <= 5 * 24 * 3600


def test_no_two_jobs_of_a_pool_start_at_the_same_time_of_day(generated):
    jobs = blocks(generated["luci-scheduler.cfg"], "job")
    assert len(jobs) == 4
    for pair in combinations(jobs, 2):
        assert len({(field(j, "bucket"), *field(j, "schedule").split()[:2]) for j in pair}) == 2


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
