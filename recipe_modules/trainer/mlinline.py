"""Training with this repository's toolkit, which needs only a Clang that loads plugins."""

from typing import Any

from recipe_engine.config_types import Path
from RECIPE_MODULES.mlinline.codebase.base import POLICY_FILE, ClangNeeds, Model

from .base import Corpus, Policy, Trainer

# The programs of LLVM that the toolkit calls. Fuchsia's distribution has only some of them.
_LLVM_TOOLS = (
    "llvm-ar",
    "llvm-config",
    "llvm-cxxfilt",
    "llvm-dis",
    "llvm-nm",
    "llvm-objcopy",
    "llvm-objdump",
    "llvm-profdata",
    "llvm-readelf",
    "llvm-readobj",
    "llvm-size",
)

# Fuchsia's distribution is one static binary without plugins or headers. A stock Clang has both.
_STOCK_CLANG = ClangNeeds(
    defines={
        "CLANG_PLUGIN_SUPPORT": "ON",
        "FUCHSIA_DISABLE_DRIVER_BUILD": "ON",
        "LLVM_ENABLE_PIC": "ON",
        "LLVM_ENABLE_PLUGINS": "ON",
        "LLVM_INSTALL_TOOLCHAIN_ONLY": "OFF",
    },
    install_targets=("install-llvm-headers", *(f"install-{tool}" for tool in _LLVM_TOOLS)),
)


class Mlinline(Trainer):
    name = "mlinline"
    retrains = True
    _policy_folder = "policy"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._plan = self._lto = ""
        found = self._run("prepare LLVM", "doctor", install=True)
        self._say(f"LLVM {found['version']} in {found['prefix']}: {found['reason']}")
        # Later steps must not choose again.
        self.clang = self.clang or found["prefix"]
        self._codebase.compiler = found["banner"]

    def _clang_needs(self, builder: Any) -> ClangNeeds:
        return _STOCK_CLANG

    def _extract_corpus(self, folder: Path) -> None:
        made = self._run(
            "extract ir",
            "corpus",
            *self._codebase.build(self.clang),
            out=folder,
            binary=self._codebase.programs,
            pipeline=self._props.pipeline or "best",
        )
        self._say(f"{made['modules']} modules, for the plan {made['stage']}")

    def _trace(self, corpus: Corpus, folder: Path) -> Path:
        file = folder / "default_trace.npz"
        trace = self._run("generate default trace", "trace", corpus.dir, out=file)
        self._say(f"{trace['decisions']:,} decisions")
        # A restored corpus has no build that could tell.
        self._plan, self._lto = trace["stage"], trace["lto"]
        return file

    def _warmstart(self, trace: Path, folder: Path, latest: Model | None) -> Path:
        wanted, clone = self._props.warmstart, self._props.clone_heuristic
        used: Any = latest and not wanted and latest.policy_dir / POLICY_FILE
        if is_named := wanted not in ("", "shipped"):
            used = self._m.infra.user_path(wanted)
        made = self._run(
            "clone the heuristic" if clone else "choose the start",
            "warmstart",
            trace,
            out=folder / POLICY_FILE,
            clone=clone,
            lto=self._lto,
            in_use=used,
        )
        if is_named and made["origin"] != "in use":
            raise self._m.step.StepFailure(
                f"`{used}` is no policy for this kind of LTO. "
                "Set `warmstart` to another, or remove it."
            )
        is_latest = made["origin"] == "in use" and not is_named
        self._say("latest" if is_latest else wanted or made["origin"])
        if made["origin"] != "shipped":
            self.shipped = Model(self._model_dir / "shipped")
            self._run(
                "keep the shipped policy",
                "warmstart",
                trace,
                out=self.shipped.policy_dir / POLICY_FILE,
            )
        return folder / POLICY_FILE

    def _train(self, corpus: Corpus, warmstart: Path) -> dict[str, str]:
        self.start = Model(self._model_dir / "start")
        self._m.file.copytree("keep the start", warmstart.parent, self.start.policy_dir)
        # The toolkit needs the builds for ThinLTO's second step, to try a link's options, and to
        # measure frames.
        limits_stack = self._props.HasField("max_stack_growth_bytes")
        builds = self._codebase.build(self.clang) if self._plan != "compile" or limits_stack else []
        result = self._run(
            "train",
            "train",
            corpus.dir,
            warmstart=warmstart,
            out=self._model_dir,
            build=builds,
            binary=builds and self._codebase.programs,
            max_stack_growth=str(self._props.max_stack_growth_bytes) if limits_stack else "",
            # Outside the work folder, so that the same command resumes a run that was cut off.
            checkpoint=self._m.infra.store_dir / "checkpoint.npz",
            budget=self._props.budget_s,
            # As text, since an option that is zero is left out.
            rounds=str(self._props.rounds) if self._props.HasField("rounds") else "",
            cluster=self._props.cluster,
        )
        self._say(f"kept round {result['best_round']} of {result['rounds']}")
        published = self._model_dir / self._policy_folder
        self._m.file.ensure_directory("make policy folder", published)
        self._m.file.copy("copy policy", self._model_dir / POLICY_FILE, published / POLICY_FILE)
        return {"compiler": result["compiler"], "seed": str(result["seed"])}

    def _generate(self, corpus: Corpus, policy: Policy, packages: dict[str, Path]) -> None:
        file, host_package = policy.dir / POLICY_FILE, packages[self._m.cipd.platform]
        compiled = self._run(
            "compile model",
            "generate",
            policy=file,
            out=host_package.parent,
            platform=list(packages),
            trace=self._trace_file,
        )
        self._say(", ".join(f"{p['platform']} {p['verified']}" for p in compiled["packages"]))
        if not compiled["passed"]:
            failed = ", ".join(
                p["platform"] for p in compiled["packages"] if p["verified"] == "failed"
            )
            raise self._m.step.StepFailure(
                f"The compiled model failed its test on {failed}, so nothing was published. "
                "The step `generate.compile model` has the details."
            )
        self._m.cas_util.upload(host_package.parent, "archive inliner models")
        # Any other package holds only the policy's own file, which the advisor reads.
        if any(p["verified"] != "compiled" for p in compiled["packages"]):
            self._compare_slot_model(corpus, file, host_package)

    def _compare_slot_model(self, corpus: Corpus, file: Path, host_package: Path) -> None:
        baseline = self._work_dir / "trained_code"
        # Through Clang's own channel, the policy's bare network decides as it does in the slot.
        options = {"out": baseline, "policy": file, "clang": f"{self.clang}/bin/clang"}
        self._run("record trained code", "diff baseline", corpus.dir, **options)
        comparison = self._run(
            "compare compiled model",
            "diff check",
            corpus.dir,
            baseline=baseline,
            package=host_package,
        )
        if not comparison["identical"]:
            raise self._m.step.StepFailure(
                "The compiled model and the trained policy generate different code, so nothing "
                "was published. The step `generate.compare compiled model` lists the differences."
            )
        self._say(f"identical code for {comparison['modules']} modules")

    def evaluate_on_corpus(self, corpus: Corpus, policy: Policy) -> None:
        """Training has already measured every round on the corpus, and kept the best."""

    def _run(self, name: str, command: str, *inputs: Any, **options: Any) -> dict[str, Any]:
        common = {"llvm": self.clang, "jobs": self._props.jobs, "seed": self._props.seed}
        return self._m.toolkit(name, command, *inputs, **options, **common)

    def _say(self, text: str) -> None:
        self._m.step.active_result.presentation.step_text = text
