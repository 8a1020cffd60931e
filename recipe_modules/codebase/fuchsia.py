"""Fuchsia: a jiri checkout, built by fint for each architecture."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import json_format
from PB.mlinline.training import Verdict
from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine.config_types import Path

from .base import IN_USE, POLICY_FILE, Codebase, ExtractIr, Model, NeedsOf, archive_report

_DEFAULT_BRANCH = "refs/heads/releases/canary"
_CLANG_PACKAGE = "fuchsia/third_party/clang/${platform}"
_SWITCH = "-mllvm -enable-ml-inliner=release"
# Fuchsia's builders, like the SDK that is installed, are of this platform.
_HOST = "linux-amd64"
# Under LTO an object is bitcode, and has no sections for mlgo-utils to read.
_EXTRACTABLE = {
    "clang_embed_bitcode": True,
    "fat_lto_objects": False,  # Clang crashes if it embeds bitcode in one.
    "compilation_settings_overrides": '{ fuchsia_optimize = "size" }',
}

# For each binary, its text size.
Sizes = Mapping[str, int]


class Fuchsia(Codebase):
    default_prefix = "fuchsia/model/inlining"
    default_trainer = "mlgo"
    default_free_gb = 300
    in_git = needs_package = True

    def __init__(self, m: Any, props: InputProperties) -> None:
        self._m, self._props = m, props
        self._root = m.infra.work_dir / "fuchsia"
        self._baselines: dict[str, Sizes] = {}
        self._built: list[Path | str] = []
        remote = m.git.public_url(props.remote)
        wanted = props.revision or m.git.remote_head(remote, _DEFAULT_BRANCH)
        m.jiri.checkout(self._root, props.manifest, remote, props.project, wanted)
        self.revision = m.jiri.project_revision(self._root, "fuchsia")
        version = m.jiri.package_version(self._root, _CLANG_PACKAGE)
        kind, _, clang_revision = version.partition(":")
        if kind != "git_revision":
            raise m.step.StepFailure(
                f"The manifest pins Clang to `{version}`, which names no commit to build. "
                "Use a revision that pins it by git_revision."
            )
        self.compiler = f"llvm-project {clang_revision}"
        self._params = {name: m.fint.own_params(name) for name in props.architectures}
        # A proto map's order differs from one process to the next.
        for name, path in sorted(props.fint_params_paths.items()):
            self._params[name] = m.fint.read_params(self._root, path)
        self._fint = m.fint.bootstrap(self._root)
        # A run that restores its toolchain needs these too, but not for hours.
        self._builder = m.llvm.builder(self._root, clang_revision)
        self.llvm_source = self._builder.llvm_source

    def provide_clang(self, needs_of: NeedsOf) -> Path:
        needs = needs_of(self._builder)
        with self._m.step.nest("llvm"):
            clang = self._builder.clang(
                "clang", needs.defines, install_targets=needs.install_targets
            )
            self._m.cas_util.upload(clang, "archive clang", output_property="toolchain_cas")
        return clang

    def build(self, clang: Path | str, extract_ir: ExtractIr | None = None) -> list[Path | str]:
        for architecture in [] if self._built else sorted(self._params):
            with self._m.step.nest(architecture):
                self._built.append(self._first_build(architecture, clang, extract_ir))
        return self._built

    def _first_build(self, name: str, clang: Path | str, extract_ir: ExtractIr | None) -> Path:
        plain = {"clang_ml_inliner": False}
        if extract_ir:
            build_dir = self._build(name, clang, plain | _EXTRACTABLE)
            self._m.fint.binary_sizes(build_dir, clang)
            extract_ir(name, database := build_dir / "compile_commands.json")
            return database
        # Under LTO the gain is in the links, and a compilation database has none.
        recording = self._m.infra.work_dir.joinpath("recordings", name)

        def record(step: str, command: Sequence[Any]) -> None:
            with self._m.context(cwd=self._root):
                self._m.toolkit(step, "record", out=recording, wraps=command)

        build_dir = self._build(name, clang, plain | {"clang_embed_bitcode": False}, record)
        self._m.fint.binary_sizes(build_dir, clang)
        return recording

    def measure(
        self, clang: Path | str, model: Model, rivals: Mapping[str, Model], corpus_dir: Path
    ) -> Verdict:
        self._clang = clang
        with self._m.step.nest("llvm"):
            clang = self._embed(
                "release_clang", model.packages[_HOST], self._props.trainer == "mlinline"
            )
            self._m.cas_util.upload(clang, "archive clang", output_property="release_clang_cas")
        columns = {"new": self._column(clang)} | {n: self._rival(n, m) for n, m in rivals.items()}
        verdict = self._judge(columns, out=(folder := self._m.infra.work_dir / "evaluation"))
        verdict.report = archive_report(self._m, folder)
        verdict.policy = str(rivals.get(verdict.winner, model).policy_dir / POLICY_FILE)
        return verdict

    def measure_again(self, model: Model, in_use: Model) -> Verdict:
        return self._judge(
            {"new": self._rival("unfinished", model), IN_USE: self._rival("other", in_use)}
        )

    def _rival(self, name: str, model: Model) -> dict[str, Any]:
        m = self._m
        with m.step.nest(name) as stage:
            try:
                return self._column(self._clang_with(name.replace(" ", "_"), model))
            except m.step.StepFailure as failure:
                if failure.was_cancelled or isinstance(failure, m.step.InfraFailure | m.file.Error):
                    raise
                # Such as a model that today's Clang cannot load. It must not block all later ones.
                stage.status = m.step.SUCCESS
                return {"programs": {}, "failures": [failure.reason]}

    def _clang_with(self, name: str, model: Model) -> Path:
        m, package = self._m, model.packages.get(_HOST)
        has_advisor = m.path.exists(policy := model.policy_dir / POLICY_FILE) or not package
        if has_advisor and not (package and m.path.exists(package / "advisor")):
            # An early release went into LLVM's slot. Its policy gets the route that a new one has.
            package = m.infra.work_dir.joinpath(f"{name}_packages", _HOST)
            llvm = self._props.trainer == "mlinline" and self._clang
            options = {"policy": policy, "out": package.parent, "platform": _HOST, "llvm": llvm}
            m.toolkit("add the advisor", "generate", **options)
        with m.step.nest("llvm"):
            return self._embed(f"{name}_clang", package, has_advisor)

    def _column(self, clang: Path) -> dict[str, Any]:
        """Among thousands of binaries some always grow, so each architecture is one program."""
        sizes = {}
        with self._m.step.nest("fuchsia"):
            for name in sorted(self._params):
                with self._m.step.nest(name):
                    # With its model off, every Clang that is built here makes the same code.
                    if name not in self._baselines:
                        self._baselines[name] = self._linked_sizes(name, clang, use_model=False)
                    sizes[name] = self._linked_sizes(name, clang, use_model=True)
        return {"programs": sizes, "flags": _SWITCH}

    def _judge(self, columns: Mapping[str, Mapping[str, Any]], **options: Any) -> Verdict:
        candidates = {"baseline": {"programs": self._baselines}} | {
            name: {**column, "competes": name != IN_USE} for name, column in columns.items()
        }
        options |= {
            "min_gain": self._props.min_gain_percent,
            "max_growth": self._props.max_growth_percent,
        }
        report = self._m.toolkit.judge("judge the sizes", candidates, **options)
        return json_format.ParseDict(report, Verdict(), ignore_unknown_fields=True)

    def _embed(self, name: str, package: Path, has_advisor: bool) -> Path:
        """Builds Clang as the package's users do."""
        in_slot = {
            "TENSORFLOW_AOT_PATH": package / "tensorflow",
            "LLVM_OVERRIDE_MODEL_HEADER_INLINERSIZEMODEL": package / "InlinerSizeModel.h",
            "LLVM_OVERRIDE_MODEL_OBJECT_INLINERSIZEMODEL": package / "InlinerSizeModel.o",
            "LLVM_RAEVICT_MODEL_PATH": "none",
        }
        common = {"CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON", "CMAKE_SYSROOT": self._builder.sysroot}
        if has_advisor:
            return self._builder.clang(name, common, cache=package / "InlinerSizeModel.cmake")
        return self._builder.clang(name, in_slot | common)

    def _linked_sizes(self, architecture: str, clang: Path, *, use_model: bool) -> Sizes:
        with self._m.step.nest("model" if use_model else "baseline"):
            build_dir = self._build(architecture, clang, {"clang_ml_inliner": use_model})
            example = {"zircon.elf": 960_000 if use_model else 1_000_000}
            return self._m.fint.binary_sizes(build_dir, clang, test_sizes=example)

    def _build(
        self, architecture: str, clang: Path | str, gn_args: Mapping[str, Any], run: Any = None
    ) -> Path:
        build_dir = self._root.joinpath("out", architecture)
        params = self._params[architecture]
        self._m.fint.build(self._fint, self._root, params, build_dir, clang, gn_args, run)
        return build_dir
