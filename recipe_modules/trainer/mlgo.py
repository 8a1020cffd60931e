"""Training with google/ml-compiler-opt, in its container, on a Clang that links TFLite."""

from typing import Any

from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine.config_types import Path
from RECIPE_MODULES.mlinline.codebase.base import ClangNeeds, Model

from .base import Corpus, Policy, Trainer

_HOME = "/ml-compiler-opt"
_INLINING = f"{_HOME}/compiler_opt/rl/inlining"
_SAMPLING = "--sampling_rate=0.2"
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "2"}
_GOOGLE_REGISTRIES = (".pkg.dev", ".gcr.io")
_TOKEN_TIMEOUT_S = 5 * 60


def _gin(name: str) -> str:
    return f"--gin_files={_INLINING}/gin_configs/{name}.gin"


def _bind(name: str, value: Path | int | bool) -> str:
    # Gin reads Python literals.
    return f"--gin_bindings={name}={value if isinstance(value, int) else str(value)!r}"


class Mlgo(Trainer):
    name = "mlgo"
    _policy_folder = "saved_policy"

    def __init__(self, m: Any, props: InputProperties, codebase: Any) -> None:
        super().__init__(m, props, codebase)
        self._image = _image(m, props)
        self._vocab_dir = self._new_folder("vocab")

    @staticmethod
    def programs(m: Any) -> list[str]:
        return [m.docker.program, "luci-auth"] if m.infra.on_builder else [m.docker.program]

    @staticmethod
    def fetch(m: Any, props: InputProperties) -> None:
        image = _image(m, props)
        registry = image.partition("/")[0]
        # The token is the account's own, so only Google's registries get to see it.
        if m.infra.on_builder and f".{registry}".endswith(_GOOGLE_REGISTRIES):
            m.docker.login(registry, "oauth2accesstoken", _access_token(m))
        try:
            m.docker.pull(image)
        except m.step.InfraFailure as failure:
            if not failure.was_cancelled:
                failure.reason = (
                    f"Cannot pull `{image}`. Check that the container engine runs, or set "
                    "`mlgo_image` to an image of ml-compiler-opt that this machine may read."
                )
            raise

    def _clang_needs(self, builder: Any) -> ClangNeeds:
        return ClangNeeds(self._m.tensorflow.build_tflite(builder))

    def _extract_corpus(self, folder: Path) -> None:
        def extract(architecture: str, database: Path) -> None:
            self._run_utility(
                "extract ir",
                "extract_ir",
                "--cmd_filter=^-O2|-Os|-Oz$",
                f"--input={database}",
                "--input_type=json",
                f"--llvm_objcopy_path={self.clang / 'bin/llvm-objcopy'}",
                f"--output_dir={folder / architecture}",
            )

        self._codebase.build(self.clang, extract)
        self._run_utility(
            "combine training corpus", "combine_training_corpus", f"--root_dir={folder}"
        )

    def _trace(self, corpus: Corpus, folder: Path) -> Path:
        file = folder / "default_trace"
        self._compile_sample("generate default trace", corpus, f"--output_path={file}")
        self._run(
            "generate default vocab",
            "tools/generate_vocab.py",
            _gin("common"),
            f"--input={file}",
            f"--output_dir={self._vocab_dir}",
        )
        self._m.cas_util.upload(self._vocab_dir, "archive default vocab")
        return file

    def _warmstart(self, trace: Path, folder: Path, latest: Model | None) -> Path:
        self._run(
            "train bc",
            "rl/train_bc.py",
            f"--root_dir={folder}",
            f"--data_path={trace}",
            _gin("behavioral_cloning_nn_agent"),
        )
        return folder / self._policy_folder

    def _train(self, corpus: Corpus, warmstart: Path) -> dict[str, str]:
        settings = {"warmstart_policy_dir": warmstart, "use_random_network_distillation": False}
        if self._props.num_iterations:
            settings["num_policy_iterations"] = self._props.num_iterations
        self._run(
            "train locally",
            "rl/train_locally.py",
            f"--root_dir={self._model_dir}",
            f"--data_path={corpus.dir}",
            _gin("ppo_nn_agent"),
            *self._tool_bindings,
            *(_bind(f"train_eval.{name}", value) for name, value in settings.items()),
            env=_QUIET,
        )
        restored = self._props.toolchain_cas
        return {"compiler": f"CAS {restored}" if restored else self._codebase.compiler}

    def _generate(self, corpus: Corpus, policy: Policy, packages: dict[str, Path]) -> None:
        for platform, folder in packages.items():
            with self._m.step.nest(platform):
                triple = self._m.pins.PLATFORMS[platform]
                self._m.tensorflow.aot_compile(policy.dir, folder, triple, image=self._image)
                self._m.tensorflow.copy_runtime(folder / "tensorflow", image=self._image)
                self._m.cas_util.upload(folder, "archive inliner model")

    def evaluate_on_corpus(self, corpus: Corpus, policy: Policy) -> None:
        folder = self._new_folder("report")
        self._compile_sample(
            "evaluate trained policy",
            corpus,
            f"--policy_path={policy.dir}",
            f"--output_performance_path={folder / 'performance_report'}",
            env=_QUIET,
        )
        self._m.cas_util.upload(folder, "archive performance report")

    @property
    def _tool_bindings(self) -> list[str]:
        return [
            _bind("clang_path", self.clang / "bin/clang"),
            _bind("llvm_size_path", self.clang / "bin/llvm-size"),
        ]

    def _compile_sample(self, name: str, corpus: Corpus, *args: str, **kwargs: Any) -> None:
        args = (f"--data_path={corpus.dir}", *args, _gin("common"), *self._tool_bindings, _SAMPLING)
        self._run(name, "tools/generate_default_trace.py", *args, **kwargs)

    def _run(self, name: str, script: str, *args: str, env: dict[str, str] | None = None) -> None:
        self._python(
            name, [f"{_HOME}/compiler_opt/{script}", *args], {"PYTHONPATH": _HOME, **(env or {})}
        )

    def _run_utility(self, name: str, module: str, *args: str) -> None:
        """Runs a tool of mlgo-utils, which is part of the source that Clang was built from."""
        folder = self._codebase.llvm_source / "llvm/utils/mlgo-utils"
        self._python(name, ["-m", f"mlgo.corpus.{module}", *args], {"PYTHONPATH": str(folder)})

    def _python(self, name: str, args: list[str], env: dict[str, str]) -> None:
        self._m.docker.run(
            name,
            self._image,
            ["python3", *args],
            mounts=[(self._work_dir, self._work_dir), (self._vocab_dir, f"{_INLINING}/vocab")],
            env=env,
            cwd=_HOME,
        )


def _image(m: Any, props: InputProperties) -> str:
    return props.mlgo_image or ":".join(m.pins("ml-compiler-opt"))


def _access_token(m: Any) -> str:
    """A token of the build's service account. It reaches no log and no command line."""
    scope = "https://www.googleapis.com/auth/cloud-platform"
    return m.infra.retry(
        lambda: m.step(
            "get registry token",
            ["luci-auth", "token", "-scopes", scope, "-lifetime", "3m"],
            timeout=_TOKEN_TIMEOUT_S,
            stdout=m.raw_io.output_text(),
            step_test_data=lambda: m.raw_io.test_api.stream_output_text("token\n"),
        )
    ).stdout.strip()
