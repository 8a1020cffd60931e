"""Publishes three packages that each hold the text `model`. It also runs for real."""

import dataclasses
import hashlib
import json

from google.protobuf import json_format
from PB.mlinline.training import Provenance, Verdict
from recipe_engine import post_process as expect
from RECIPE_MODULES.mlinline.trainer.base import Policy

DEPS = [
    "cipd_util",
    "infra",
    "release",
    "trainer",
    "recipe_engine/file",
    "recipe_engine/properties",
    "recipe_engine/runtime",
    "recipe_engine/step",
]


@dataclasses.dataclass
class Inputs:
    """What the module reads from the recipe's properties and from its code base."""

    api: object
    revision: str
    cipd_prefix: str
    default_prefix: str = "m"
    in_git: bool = True
    publish: bool = True

    def HasField(self, name):
        return not self.publish

    def measure_again(self, model, in_use):
        return verdict_on(self.api, read(self.api, model), read(self.api, in_use))


def read(api, model):
    name = model.policy_dir.parent.name
    return api.file.read_text(f"read {name}", model.packages["mac"] / "model", test_data=name)


def verdict_on(api, model, in_use=None):
    """The property `sizes` says what each model makes of 1,000 bytes."""
    sizes, columns = api.properties.get("sizes", {}), {"baseline": 1000}
    size = columns["new"] = sizes.get(model, 900)
    if in_use:
        columns["in use"] = sizes.get(in_use, 901)
    return Verdict(
        passed=size <= 1000,
        failures=[] if size <= 1000 else ["it grew"],
        binaries=[{"name": "app", "baseline_bytes": 1000, "policy_bytes": size}],
        baseline_bytes=1000,
        policy_bytes=size,
        gain_percent=(1000 - size) / 10,
        check="none",
        winner="new",
        replaces=size < columns.get("in use", 1001),
        candidates=[
            {
                "name": name,
                "programs": {"app": each},
                "gain_percent": (1000 - each) / 10,
                "failures": ["it grew"] * (each > 1000),
            }
            for name, each in columns.items()
        ],
    )


def RunSteps(api):
    model = api.properties.get("model", "new")
    api.infra.clear_work_dir()
    folders = {name: api.infra.work_dir / name for name in ("policy", "linux", "mac")}
    for name, folder in folders.items():
        api.file.ensure_directory(f"make {name}", folder)
        api.file.write_text(f"fill {name}", folder / "model", model)
    for name in api.properties.get("files", ()):
        api.file.write_text(f"add {name}", folders["mac"] / name, "")
    digest = f"{hashlib.sha256(model.encode()).hexdigest()}/80"
    policy = Policy(
        folders.pop("policy"), digest, Provenance(compiler="clang", corpus_digest="c/1")
    )
    inputs = Inputs(api, api.properties.get("revision", "r"), api.properties.get("prefix", ""))
    inputs.publish = api.properties.get("publish", True)
    api.release.check_right(inputs, inputs)
    held = api.release.fetch_latest(inputs, inputs, list(folders), api.properties.get("retrains"))
    verdict = verdict_on(api, model, held and read(api, held.model))
    json_format.Parse(api.properties.get("verdict", "{}"), verdict)
    return api.release.conclude(inputs, inputs, policy, folders, verdict, held)


def writes_are(check, steps, expected):
    verbs = ("publish.register ", "publish.tag ", "publish.move ")
    check([name[len("publish.") :] for name in steps if name.startswith(verbs)] == expected)


def summary_fits(check, steps):
    check(len(steps["summary"].logs["summary"].encode()) <= 4000)


MOVES = [
    "move latest of m/linux",
    "move latest of m/mac",
    "move latest of m",
    "tag m with released",
]


def GenTests(api):
    def case(name, *data, writes, says, **kwargs):
        return api.test(
            name,
            *data,
            api.post_check(writes_are, writes),
            api.post_check(expect.SummaryMarkdownRE, f"(?s).*{says}"),
            api.post_process(expect.DropExpectation),
            **kwargs,
        )

    def found(search, instance_id):
        return api.step_data(f"publish.search {search}", api.cipd_util.found(instance_id))

    def runs(step, *args):
        return api.post_check(expect.StepCommandContains, f"publish.{step}", list(args))

    prod = api.infra.builder("prod")
    registers = ["register m/linux", "register m/mac", "register m"]
    everything = [
        *registers,
        "tag m/linux with git_revision",
        "tag m/mac with git_revision",
        *MOVES,
    ]
    yield case(
        "prod",
        prod,
        runs("register m/mac", "-tag", "policy:new-m/r"),
        runs("register m", "-tag", "git_revision:r"),
        runs("register m", "compiler:clang", "-metadata", "corpus_digest:c/1"),
        runs("register m", "gain_percent:10.00"),
        api.post_check(expect.PropertyEquals, "gain_percent", 10.0),
        writes=everything,
        says="1,000 -> 900 bytes, 10.00% smaller.*Published 3 packages to CIPD",
    )
    yield case(
        "local",
        writes=[step.replace("git_revision", "version") for step in everything],
        says=r"Published 3 packages to `\[START_DIR\]/store/cipd` as `version:r-[0-9a-f]{12}`",
    )
    for name, data, reason in (
        ("ci", api.infra.builder("ci"), "only the prod bucket"),
        ("unwanted", api.properties(publish=False), "`publish` is false"),
        ("led", api.infra.led("prod"), "led launched"),
        ("experimental", prod + api.runtime(is_experimental=True), "this build is experimental"),
    ):
        yield case(name, data, writes=[], says=f"Not published: {reason}")

    at_link = {
        "stage": "full-link",
        "package_bytes": 900,
        "split": {"by_policy": 70, "by_other_flags": 30, "in_code": 110, "in_tables": -10},
        "memory": [
            {"baseline_flash_bytes": 600, "policy_flash_bytes": 550, "baseline_ram_bytes": 8},
            {"baseline_flash_bytes": 500, "policy_flash_bytes": 450, "policy_ram_bytes": 16},
        ],
    }
    yield case(
        "breakdown",
        api.infra.builder("ci"),
        api.properties(verdict=json.dumps(at_link)),
        writes=[],
        says="70 by the policy and 30 by other flags; 110 in code and -10 in tables.*"
        "Flash: 1,100 -> 1,000 bytes. RAM: 8 -> 16 bytes.*plan is `full-link`.*"
        "built with the package runs it: 900 bytes(?!.*slot)",
    )
    yield case(
        "slot",
        api.infra.builder("ci"),
        api.properties(verdict=json.dumps({"slot_bytes": 910})),
        writes=[],
        says="own slot for a model runs it: 910 bytes",
    )

    failed = Verdict(
        report="/report.html",
        passed=False,
        baseline_bytes=1000,
        policy_bytes=1100,
        check="failed",
        failures=["`a` <b> " * 99],
    )
    yield case(
        "failed_gate",
        prod,
        api.properties(
            verdict=json_format.MessageToJson(failed, always_print_fields_with_no_presence=True)
        ),
        writes=[],
        says="10.00% larger.*Failed: `` `a` <b>",
        status="FAILURE",
    )

    for count, says in (50, r"`code-base-49/app`\|.*Mean of those held out"), (500, "and 4.. more"):
        names = [f"code-base-{number}/app" for number in range(count)]
        table = {
            "winner": "start",
            "code_bases": [{"programs": names[:2], "held_out": True}],
            "candidates": [
                {"name": name, "programs": dict.fromkeys(names, 1_234_567 - 50_000 * number)}
                for number, name in enumerate(("baseline", "no model", "new", "start", "in use"))
            ],
        }
        yield case(
            f"table_of_{count}",
            api.infra.builder("ci"),
            api.properties(verdict=json.dumps(table)),
            api.post_check(summary_fits),
            writes=[],
            says=r"no model\|new\|start\|latest.*"
            rf"`code-base-0/app` \(held out\)\|1,234,567\|4.05%.*{says}",
        )

    wide = Verdict(failures=["`" * 999] * 99, warnings=["字" * 999] * 99)
    for _ in range(999):
        wide.binaries.add(name="字" * 999)
        wide.memory.add(binary="字" * 999, baseline_flash_bytes=2**40, policy_ram_bytes=2**40)
    wide.split.by_policy = -(2**40)
    yield case(
        "long_summary",
        api.properties(
            verdict=json_format.MessageToJson(wide, always_print_fields_with_no_presence=True)
        ),
        api.post_check(summary_fits),
        writes=[],
        says="Bytes saved: .*RAM: .*Failed: .*and 9. more.*Note: .*Not published: the gate failed",
        status="FAILURE",
    )
    yield case(
        "no_right",
        prod,
        api.step_data("check the right to write m", api.cipd_util.result(False)),
        writes=[],
        says="may not publish to `m`",
        status="INFRA_FAILURE",
    )

    def latest_is(*tags, stage="publish"):
        described = api.cipd_util.described("held", *tags)
        return api.step_data(f"{stage}.describe latest of m", described)

    held = prod + latest_is("released:q", "git_revision:q")
    before = latest_is("git_revision:q", stage="latest")
    for platform in ("linux", "mac"):
        held += found(f"m/{platform} by git_revision (2)", f"held-{platform}")
        search = f"latest.search m/{platform} by git_revision"
        before += api.step_data(search, api.cipd_util.found(f"held-{platform}"))
    for name, size, winner, says in (
        ("is_better", 899, "held", "stays: .* 899 .* 900"),
        ("is_as_good", 900, "held", "stays: .* 900 .* 900"),
        ("is_worse", 901, "new", "moved: .* 901 bytes"),
        ("fails_the_gate", 1001, "new", "moved: .*it grew"),
    ):
        yield case(
            f"latest_{name}",
            held,
            before,
            api.properties(sizes={"latest": size}),
            runs("move latest of m/mac", f"{winner}-mac"),
            api.post_check(expect.DoesNotRun, "publish.compare with latest"),
            writes=everything,
            says=f"Published 3 packages.*`latest` {says}",
        )
    yield case(
        "latest_of_several_code_bases",
        held,
        before,
        api.properties(verdict=json.dumps({"code_bases": [{"name": "a"}]})),
        writes=everything,
        says="`latest` moved: .* gains 9.90%, against 10.00%",
    )
    yield case(
        "latest_has_moved_meanwhile",
        held,
        api.properties(sizes={"held": 800}),
        runs("move latest of m", "held"),
        writes=everything,
        says="`latest` stays: .* 800",
    )
    yield case(
        "latest_is_not_whole",
        prod,
        latest_is("git_revision:q"),
        writes=everything,
        says="lacks a platform",
    )
    yield case(
        "latest_is_this_release_already",
        prod,
        api.step_data(
            "publish.describe latest of m", api.cipd_util.described("new-m", "git_revision:q")
        ),
        *(found(f"m/{each} by git_revision (2)", f"new-{each}") for each in ("linux", "mac")),
        writes=everything,
        says="Published 3 packages[^`]*`git_revision:r`.$",
    )
    files = "publish.compare files with latest"
    for name, release in (("whole", held), ("of_another_recipe", prod)):
        yield case(
            f"latest_{name}_has_a_way_that_the_release_lacks",
            release,
            api.properties(files=["Model.cmake"], verdict=json.dumps({"stage": "full-link"})),
            api.step_data(f"{files}.describe latest of m/mac", api.cipd_util.described("held")),
            api.step_data(
                f"{files}.list both",
                api.file.glob_paths(["old/0/Model.h", "old/0/model", "new/0/model"]),
            ),
            writes=[each for each in everything if name == "whole" or "move" not in each],
            says="`latest` stays: its users may need .*Model.h.*, which this release lacks",
        )
    outage = api.infra.outage("latest.describe latest of m")
    yield case("latest_cannot_be_had", prod, outage, writes=[], says="", status="INFRA_FAILURE")
    yield case(
        "a_build_that_publishes_nothing_does_without_latest",
        api.infra.builder("try"),
        api.properties(retrains=True),
        outage,
        writes=[],
        says="Not published: only the prod bucket",
    )
    for name, size, says in (("is_worse", 950, "901 .* 950"), ("fails", 1001, "that release's")):
        yield case(
            f"unfinished_release_{name}",
            held,
            found("m by git_revision", "old"),
            *(found(f"m/{platform} by policy", "old") for platform in ("linux", "mac")),
            api.properties(sizes={"new": 1, "unfinished": size}),
            runs("move latest of m", "held"),
            writes=everything[len(registers) :],
            says=f"`latest` stays: .*{says}",
        )

    committed = prod + found("m by git_revision", "old")
    yield case(
        "rerun_completes_the_earlier_release",
        committed,
        found("m/linux by policy", "old-linux"),
        found("m/mac by policy", "old-mac"),
        found("m/linux by git_revision", "old-linux"),
        runs("search m/mac by policy", "policy:old/r"),
        runs("move latest of m/mac", "old-mac"),
        runs("move latest of m", "old"),
        writes=["tag m/mac with git_revision", *MOVES],
        says="Completed an earlier run's release",
    )
    yield case(
        "rerun_of_a_complete_release",
        committed,
        found("m by released", "old"),
        writes=[],
        says="already has an earlier model",
    )
    yield case(
        "policy_of_another_recipe",
        committed,
        writes=[],
        says="Another recipe has published",
        status="FAILURE",
    )
    yield case(
        "platform_of_another_model",
        prod,
        found("m/mac by git_revision", "stray"),
        writes=registers[:2],
        says="holds another model",
        status="FAILURE",
    )
    yield case(
        "overtaken",
        prod,
        found("m by git_revision (2)", "rival"),
        writes=registers[:2],
        says="Another build published",
        status="FAILURE",
    )
