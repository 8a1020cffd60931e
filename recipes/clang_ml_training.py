"""Trains Clang's inlining-for-size model, proves it on the linked program, and publishes it."""

from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import post_process as expect
from RECIPE_MODULES.mlinline.codebase.base import IN_USE, POLICY_FILE, SHIPPED, START, Model
from RECIPE_MODULES.mlinline.pins.api import PinsApi

DEPS = [
    "cas_util",
    "cipd_util",
    "codebase",
    "infra",
    "jiri",
    "options",
    "pins",
    "preflight",
    "release",
    "toolkit",
    "trainer",
    "recipe_engine/properties",
    "recipe_engine/step",
]

PROPERTIES = InputProperties


def RunSteps(api, props):
    with api.infra.showing_failure():
        api.options.check(props)
        api.infra.clear_work_dir()
        api.preflight.check(props)

        codebase = api.codebase.checkout(props)
        trainer = api.trainer.prepare(props, codebase)
        latest = api.release.fetch_latest(props, codebase, api.pins.PLATFORMS, trainer.retrains)
        corpus = trainer.extract_corpus()
        if props.policy_cas:
            policy = trainer.restore_policy()
        else:
            warmstart = trainer.warmstart(trainer.trace(corpus), latest and latest.model)
            policy = trainer.train(corpus, warmstart)
        wanted = api.release.wanted(props)
        packages = trainer.generate(corpus, policy, wanted) if codebase.needs_package else {}

        with api.step.nest("evaluate") as stage:
            trainer.evaluate_on_corpus(corpus, policy)
            rivals = {
                START: trainer.start,
                SHIPPED: trainer.shipped,
                IN_USE: latest and latest.model,
            }
            rivals = {name: model for name, model in rivals.items() if model}
            verdict = codebase.measure(
                trainer.clang, Model(policy.dir, packages), rivals, corpus.dir
            )
            stage.status = api.step.SUCCESS if verdict.passed else api.step.FAILURE

        if verdict.passed and verdict.policy not in ("", str(policy.dir / POLICY_FILE)):
            policy, packages = trainer.exchange(policy, verdict.policy), {}
        if verdict.passed and wanted and not packages:
            packages = trainer.generate(corpus, policy)
        return api.release.conclude(props, codebase, policy, packages, verdict, latest)


STAGES = ["checkout", "toolchain", "corpus", "trace", "warmstart", "train", "evaluate", "generate"]
# Fuchsia is judged with a Clang that is built with a package.
FUCHSIA_STAGES = [*STAGES[:-2], "generate", "evaluate"]


def stages_are(check, steps, expected):
    known = {*STAGES, "policy", "publish"}
    check([name for name in steps if name in known] == expected)


def infra_steps_have_deadlines(check, steps):
    for name, step in steps.items():
        cmd = [] if name == "$result" else list(step.cmd)
        if cmd[:1] in (["cipd"], ["git"], ["luci-auth"]) and "ensure" not in cmd:
            check(step.infra_step and step.timeout)


def fetches_come_before_the_corpus(check, steps):
    names = list(steps)
    for name in names[names.index("corpus") : -1]:
        check(not {"ensure", "fetch", "pull", "toolkit", "-vpython-spec"} & set(steps[name].cmd))


def GenTests(api):
    fuchsia, prod = api.codebase.fuchsia, api.infra.builder("prod")
    digest, gate = api.cas_util.digest, "evaluate.rebuild with the policy"
    drop = api.post_process(expect.DropExpectation)

    def ran(*stages):
        return api.post_check(stages_are, list(stages))

    def says(pattern):
        return api.post_check(expect.SummaryMarkdownRE, f"(?s).*{pattern}")

    def plan_is(stage, lto):
        trace = api.toolkit.answer("trace", stage=stage, lto=lto)
        return api.step_data("trace.generate default trace", trace)

    def lacks(step, word):
        return api.post_check(lambda check, steps: check(word not in str(steps[step].cmd)))

    only_compiled = [{"platform": "linux-amd64", "verified": "compiled"}]
    advisor_alone = api.toolkit.answer("generate", packages=only_compiled)

    yield api.test(
        "sample",
        ran(*STAGES, "publish"),
        says("200,000 -> 190,000 bytes.*Model: .*Flags: .*package.*slot.*Published 7 packages"),
        lacks("train.train", "--build"),
        lacks("train.train", "--budget"),
    )
    yield api.test(
        "full_lto_for_the_slot",
        api.properties(lto="full", plugin_features=False, pipeline="own"),
        plan_is("full-link", "full"),
        api.post_check(expect.StepCommandContains, "corpus.extract ir", ["--pipeline=own"]),
        api.post_check(expect.MustRun, "generate.compare compiled model"),
        drop,
    )
    yield api.test(
        "thin_lto_in_two_steps",
        api.properties(lto="thin", budget_s=100),
        plan_is("thin-both", "thin"),
        api.post_check(
            expect.StepCommandContains,
            "train.train",
            ["--build=[START_DIR]/clang_ml_training/build"],
        ),
        drop,
    )
    yield api.test(
        "fuchsia_prod",
        prod,
        fuchsia("x64", "arm64"),
        ran(*FUCHSIA_STAGES, "publish"),
        api.post_check(infra_steps_have_deadlines),
        api.post_check(fetches_come_before_the_corpus),
        api.post_check(
            expect.StepCommandContains,
            "publish.register fuchsia/model/inlining",
            ["-tag", f"git_revision:{api.jiri.REVISION}"],
        ),
    )
    yield api.test(
        "fuchsia_mlinline",
        prod,
        fuchsia(trainer="mlinline", rounds=20),
        plan_is("full-link", "full"),
        api.step_data("generate.compile model", advisor_alone),
        ran(*FUCHSIA_STAGES, "publish"),
        api.post_check(expect.DoesNotRunRE, ".*(docker|tensorflow).*"),
        api.post_check(expect.StepCommandContains, "train.train", ["--rounds=20"]),
        api.post_check(expect.StepCommandContains, "corpus.x64.fint build", ["record"]),
        api.post_check(
            expect.StepCommandContains,
            "evaluate.llvm.configure",
            [
                "-C",
                "[START_DIR]/clang_ml_training/inliner_model/linux-amd64/InlinerSizeModel.cmake",
            ],
        ),
        api.post_check(expect.DoesNotRunRE, r".*\.cfg", "generate.compare.*"),
        api.post_check(expect.MustRun, "evaluate.fuchsia.x64.model.fint build"),
        drop,
    )
    yield api.test(
        "only_judged",
        api.properties(publish=False, max_growth_percent=0.5),
        ran(*STAGES[:-1]),
        api.post_check(expect.StepCommandContains, gate, ["--max-growth=0.5"]),
        says("Not published: `publish` is false"),
        drop,
    )
    start_wins = api.toolkit.answer("evaluate", winner="start", policy="/start.safetensors")
    yield api.test(
        "the_start_wins",
        api.step_data(gate, start_wins),
        api.post_check(
            expect.StepCommandContains, "take the winner.copy policy", ["/start.safetensors"]
        ),
        ran(*STAGES, "publish"),
        says("lost to the one that it started from"),
        drop,
    )
    held = "[START_DIR]/clang_ml_training/latest/policy/policy.safetensors"
    yield api.test(
        "several_from_latest",
        api.infra.builder("ci"),
        api.properties(
            code_bases=[{"name": "a"}, {"name": "b", "git_url": "a:b", "held_out": True}]
        ),
        api.step_data(
            "latest.describe latest of mlinline/model/inlining",
            api.cipd_util.described("old", "version:1"),
        ),
        *(
            api.step_data(
                f"latest.search mlinline/model/inlining/{each} by version",
                api.cipd_util.found("old"),
            )
            for each in PinsApi.PLATFORMS
        ),
        api.step_data(
            "warmstart.choose the start", api.toolkit.answer("warmstart", origin="in use")
        ),
        api.post_check(
            expect.StepCommandContains, "warmstart.choose the start", [f"--in-use={held}"]
        ),
        api.post_check(expect.StepCommandContains, gate, [f"--in-use={held}"]),
        api.post_check(lambda check, steps: check("--start=" in str(steps[gate].cmd))),
        ran(*STAGES),
        drop,
    )
    yield api.test(
        "cluster_from_clone",
        api.properties(cluster="tcp://127.0.0.1:8786", clone_heuristic=True),
        api.post_check(expect.StepCommandContains, "warmstart.clone the heuristic", ["--clone"]),
        api.post_check(
            expect.StepCommandContains, "train.train", ["--cluster=tcp://127.0.0.1:8786"]
        ),
        drop,
    )
    yield api.test(
        "build_command",
        api.properties(git_url="https://host/repo", build_command=["make"], binaries=["app"]),
        ran(*STAGES, "publish"),
        api.post_check(
            expect.StepCommandContains,
            "corpus.extract ir",
            ["corpus", "[START_DIR]/clang_ml_training/recording"],
        ),
        api.post_check(expect.StepCommandContains, "corpus.extract ir", ["--binary=app"]),
        says("10,000 by the policy.*Flash: 201,000 -> 191,000"),
        drop,
    )
    noisy = api.toolkit.answer("evaluate", warnings=["noise leaves it undecided"])
    yield api.test(
        "hot_code",
        prod,
        api.properties(workloads=["{build}/app big"], cold_cutoff_percent=95, timing_repeats=9),
        api.step_data("evaluate.rebuild with the policy", noisy),
        ran(*STAGES, "publish"),
        api.post_check(
            expect.StepCommandContains,
            "corpus.build with a profile",
            ["--workload={build}/app big"],
        ),
        api.post_check(
            expect.StepCommandContains, "evaluate.rebuild with the policy", ["profile", "evaluate"]
        ),
        api.post_check(
            expect.StepCommandContains, "generate.record trained code", ["--clang=/llvm/bin/clang"]
        ),
        says(r"undecided.*\[Report\]\(https:.*--profile profile.profdata --cold-cutoff 95"),
        drop,
    )
    yield api.test(
        "num_iterations",
        api.infra.builder("ci"),
        fuchsia(num_iterations=5000),
        api.post_check(
            expect.StepCommandContains,
            "train.train locally",
            ["--gin_bindings=train_eval.num_policy_iterations=5000"],
        ),
        drop,
    )

    for name, start, reason in (
        ("ci", api.infra.builder("ci") + fuchsia(), "only the prod bucket"),
        ("try", api.infra.builder("try"), "only the prod bucket"),
        ("led", api.infra.led("prod") + fuchsia(), "led launched"),
    ):
        stages = STAGES if name == "try" else FUCHSIA_STAGES
        yield api.test(name, start, ran(*stages), says(f"Not published: {reason}"), drop)

    yield api.test(
        "led_from_corpus",
        api.infra.led("prod"),
        fuchsia(toolchain_cas=digest("clang"), corpus_cas=digest("corpus")),
        ran(*FUCHSIA_STAGES),
        api.post_check(expect.DoesNotRunRE, r"toolchain\.(cpuinfo|llvm).*", r"corpus\.x64.*"),
        api.post_check(fetches_come_before_the_corpus),
        api.post_check(expect.PropertyEquals, "corpus_cas", digest("corpus")),
        drop,
    )
    yield api.test(
        "from_policy",
        api.trainer.earlier_policy("mlinline"),
        ran("checkout", "toolchain", "corpus", "policy", "evaluate", "generate", "publish"),
        api.post_check(
            expect.StepCommandContains, "publish.register mlinline/model/inlining", ["seed:7"]
        ),
        drop,
    )
    yield api.test(
        "existing_tag",
        prod,
        fuchsia(),
        *(
            api.step_data(
                f"publish.search fuchsia/model/inlining by {key}", api.cipd_util.found("old")
            )
            for key in ("git_revision", "released")
        ),
        api.post_check(expect.DoesNotRunRE, r"publish\.(register|tag|move) .*"),
        says("already has an earlier model"),
        drop,
    )
    yield api.test(
        "unknown_property",
        api.properties(round=3),
        ran(),
        says("Did you mean `rounds`"),
        drop,
        status="FAILURE",
    )

    grew = api.toolkit.answer("evaluate", retcode=1, passed=False, failures=["app grew"])
    for name, data in (
        ("sample", api.step_data("evaluate.rebuild with the policy", grew)),
        ("fuchsia", fuchsia() + api.step_data("evaluate.judge the sizes", grew)),
    ):
        yield api.test(
            f"failed_gate_{name}",
            prod,
            data,
            ran(*(STAGES[:-1] if name == "sample" else FUCHSIA_STAGES)),
            api.post_check(expect.StepFailure, "evaluate"),
            api.post_check(expect.PropertyEquals, "passed", False),
            says("grew.*Not published: the gate failed"),
            drop,
            status="FAILURE",
        )

    # A failure in any stage, under either trainer, stops the build there.
    breaking_steps = {
        "checkout": ("fetch sample", "jiri update"),
        "toolchain": ("prepare LLVM", "llvm.build"),
        "corpus": ("extract ir", "x64.fint build"),
        "trace": ("generate default trace", "generate default vocab"),
        "warmstart": ("choose the start", "train bc"),
        "train": ("train", "train locally"),
        "generate": ("compile model", "mac-arm64.aot compile model"),
        "evaluate": ("rebuild with the policy", "fuchsia.x64.model.fint build"),
    }
    for stage, (toolkit_step, mlgo_step) in breaking_steps.items():
        yield api.test(
            f"mlinline_fails_in_{stage}",
            prod,
            api.step_data(f"{stage}.{toolkit_step}", api.toolkit.error("the cause")),
            ran(*STAGES[: STAGES.index(stage) + 1]),
            says("the cause"),
            drop,
            status="FAILURE",
        )
        yield api.test(
            f"mlgo_fails_in_{stage}",
            prod,
            fuchsia(),
            api.step_data(f"{stage}.{mlgo_step}", retcode=1),
            ran(*FUCHSIA_STAGES[: FUCHSIA_STAGES.index(stage) + 1]),
            drop,
            status="INFRA_FAILURE" if stage == "checkout" else "FAILURE",
        )
    yield api.test(
        "fails_in_publish",
        prod,
        api.infra.outage("publish.register mlinline/model/inlining/mac-arm64"),
        api.post_check(expect.DoesNotRunRE, r"publish\.move .*"),
        drop,
        status="INFRA_FAILURE",
    )
