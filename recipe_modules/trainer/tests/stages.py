from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import post_process as expect

DEPS = [
    "cas_util",
    "codebase",
    "infra",
    "toolkit",
    "trainer",
    "recipe_engine/file",
    "recipe_engine/path",
    "recipe_engine/properties",
    "recipe_engine/step",
]

PROPERTIES = InputProperties


def RunSteps(api, props):
    api.step("programs", ["echo", *api.trainer.programs(props)])
    api.trainer.fetch(props)
    trainer = api.trainer.prepare(props, api.codebase.checkout(props))
    corpus = trainer.extract_corpus()
    if props.policy_cas:
        policy = trainer.restore_policy()
    else:
        policy = trainer.train(corpus, trainer.warmstart(trainer.trace(corpus)))
    if trainer.start:
        policy = trainer.exchange(policy, "/winner")
    platforms = trainer.generate(corpus, policy)
    trainer.evaluate_on_corpus(corpus, policy)
    api.step("made", ["echo", len(platforms), policy.provenance.compiler, policy.provenance.seed])


def GenTests(api):
    def case(name, *data, **kwargs):
        return api.test(name, *data, api.post_process(expect.DropExpectation), **kwargs)

    def runs(step, *args):
        return api.post_check(expect.StepCommandContains, step, list(args))

    work_dir, digest = "[START_DIR]/clang_ml_training", api.cas_util.digest
    yield case(
        "mlinline",
        api.properties(budget_s=60, rounds=2, seed=5),
        runs("train.train", "--budget=60", "--rounds=2", "--llvm=/llvm", "--seed=5"),
        runs("generate.compare compiled model", f"--package={work_dir}/inliner_model/linux-amd64"),
        runs("generate.record trained code", "--clang=/llvm/bin/clang"),
        api.post_check(expect.DoesNotRun, "warmstart.keep the shipped policy"),
        runs("made", "6", "clang version 22.1.8"),
    )
    yield case(
        "a_named_start_that_does_not_suit",
        api.properties(warmstart="/policy"),
        runs("warmstart.choose the start", "--in-use=/policy"),
        api.post_check(expect.SummaryMarkdownRE, "`/policy` is no policy for this kind of LTO"),
        status="FAILURE",
    )
    yield case(
        "an_archived_model_has_its_start",
        api.trainer.earlier_policy("mlinline"),
        api.path.exists(
            api.path.start_dir / "clang_ml_training/model/start",
            api.path.start_dir / "clang_ml_training/model/shipped",
        ),
        api.post_check(expect.MustRun, "take the winner"),
    )
    yield case(
        "the_shipped_policy_competes_with_another_start",
        api.step_data(
            "warmstart.choose the start", api.toolkit.answer("warmstart", origin="in use")
        ),
        runs(
            "warmstart.keep the shipped policy",
            f"--out={work_dir}/model/shipped/policy.safetensors",
        ),
    )
    yield case("no_rounds", api.properties(rounds=0), runs("train.train", "--rounds=0"))
    yield case(
        "mlinline_on_fuchsia",
        api.codebase.fuchsia(trainer="mlinline"),
        runs("toolchain.llvm.configure", "-DLLVM_ENABLE_PLUGINS=ON"),
        runs("toolchain.llvm.install", "install-llvm-dis"),
        runs("toolchain.prepare LLVM", f"--llvm={work_dir}/clang"),
        runs("corpus.extract ir", f"{work_dir}/recordings/x64"),
    )
    yield case(
        "two_steps",
        api.step_data(
            "trace.generate default trace", api.toolkit.answer("trace", stage="thin-both")
        ),
        runs("train.train", f"--build={work_dir}/build", "--binary=app"),
    )
    broken = [{"platform": "mac-arm64", "verified": "failed"}]
    yield case(
        "package_fails_its_test",
        api.step_data(
            "generate.compile model",
            api.toolkit.answer("generate", retcode=1, passed=False, packages=broken),
        ),
        api.post_check(expect.SummaryMarkdownRE, ".*failed its test on mac-arm64"),
        status="FAILURE",
    )
    yield case(
        "compiled_model_differs",
        api.step_data(
            "generate.compare compiled model",
            api.toolkit.answer("diff check", retcode=1, identical=False),
        ),
        api.post_check(expect.SummaryMarkdownRE, ".*generate different code"),
        status="FAILURE",
    )
    yield case(
        "mlgo",
        api.infra.builder("ci"),
        api.codebase.fuchsia(num_iterations=9),
        runs("programs", "docker", "luci-auth"),
        runs("docker login", "us-central1-docker.pkg.dev"),
        runs("corpus.x64.extract ir", "python3", "-m", "mlgo.corpus.extract_ir"),
        runs("toolchain.llvm.configure", "-DLLVM_HAVE_TFLITE:BOOL=ON"),
        runs("train.train locally", f"--gin_bindings=clang_path='{work_dir}/clang/bin/clang'"),
        runs("train.train locally", "--gin_bindings=train_eval.num_policy_iterations=9"),
        runs(
            "train.train locally", "--gin_bindings=train_eval.use_random_network_distillation=False"
        ),
        runs("evaluate trained policy", f"--policy_path={work_dir}/model/saved_policy"),
        runs("made", "6", f"llvm-project {'c' * 40}"),
    )
    yield case(
        "another_registry_gets_no_token",
        api.infra.builder("ci"),
        api.codebase.fuchsia(mlgo_image="registry.example.com/mlgo:1"),
        api.post_check(expect.DoesNotRun, "get registry token"),
        runs("train.train locally", "registry.example.com/mlgo:1"),
    )
    yield case(
        "no_such_image",
        api.codebase.fuchsia(),
        api.infra.outage("docker pull"),
        api.post_check(expect.SummaryMarkdownRE, "Cannot pull .* set `mlgo_image`"),
        status="INFRA_FAILURE",
    )
    yield case(
        "everything_restored",
        api.codebase.fuchsia(toolchain_cas=digest("clang"), corpus_cas=digest("corpus")),
        api.trainer.earlier_policy("mlgo"),
        runs("toolchain.download toolchain", digest("clang")),
        runs("corpus.download corpus", digest("corpus")),
        api.post_check(expect.DoesNotRunRE, ".*(configure|fint build|docker login)"),
        runs("made", "an earlier clang", "7"),
    )
    not_a_model = api.properties(policy_cas=digest("corpus")) + api.step_data(
        "policy.read provenance", api.file.errno("ENOENT")
    )
    for name, data in (
        ("policy_of_the_other_trainer", api.trainer.earlier_policy("mlgo")),
        ("policy_in_a_later_format", api.trainer.earlier_policy("mlinline", format_version=2)),
        ("policy_is_not_a_model", not_a_model),
    ):
        yield case(
            name,
            data,
            api.post_check(expect.SummaryMarkdownRE, "policy_cas is not a model of the mlinline"),
            status="FAILURE",
        )
