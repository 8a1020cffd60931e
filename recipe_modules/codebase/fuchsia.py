"""Fuchsia: a jiri checkout, built by fint for each architecture."""

from collections.abc import Mapping
from typing import Any

from PB.mlinline.training import Verdict
from recipe_engine.config_types import Path

from .base import Codebase, ExtractIr, NeedsOf, archive_report

_DEFAULT_BRANCH = "refs/heads/releases/canary"
_CLANG_PACKAGE = "fuchsia/third_party/clang/${platform}"
# What mlinline trains under. Clang reads it from beside itself, so no build rule has to change.
_GROWTH_LIMIT = "-mllvm -ml-advisor-size-increase-threshold=20\n"
# Fuchsia's builders, like the SDK that is installed, are of this platform.
_HOST = "linux-amd64"
# Under LTO an object is bitcode, and has no sections for mlgo-utils to read.
_EXTRACTABLE = {
    "clang_embed_bitcode": True,
    "compilation_settings_overrides": '{ fuchsia_optimize = "size" }',
}

# For each binary, its text size.
Sizes = Mapping[str, int]


class Fuchsia(Codebase):
    default_prefix = "fuchsia/model/inlining"
    default_trainer = "mlgo"
    default_free_gb = 300
    in_git = True

    def __init__(self, m: Any, props: Any) -> None:
        self._m, self._props = m, props
        self._root = m.infra.work_dir / "fuchsia"
        self._baselines: dict[str, Sizes] = {}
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
        gn_args = {"clang_ml_inliner": False} | (
            _EXTRACTABLE if extract_ir else {"clang_embed_bitcode": False}
        )
        databases = []
        for architecture in sorted(self._params):
            with self._m.step.nest(architecture):
                build_dir = self._build(architecture, clang, gn_args)
                self._m.fint.binary_sizes(build_dir, clang)
                databases.append(build_dir / "compile_commands.json")
                if extract_ir:
                    extract_ir(architecture, databases[-1])
        return databases

    def measure(
        self, clang: Path | str, policy_dir: Path, packages: Mapping[str, Path], corpus_dir: Path
    ) -> Verdict:
        with self._m.step.nest("llvm"):
            clang = self._embed("release_clang", packages[_HOST], self._props.trainer == "mlinline")
            self._m.cas_util.upload(clang, "archive clang", output_property="release_clang_cas")
        verdict = self._gate(clang)
        folder = self._m.infra.work_dir / "evaluation"
        self._m.file.write_json(
            "write verdict", file := self._m.infra.work_dir / "verdict.json", _report(verdict)
        )
        self._m.toolkit("write report", "report", file, out=folder)
        verdict.report = archive_report(self._m, folder)
        return verdict

    def measure_another(self, name: str, policy_dir: Path, packages: Mapping[str, Path]) -> Verdict:
        is_mlinline = self._m.path.exists(policy_dir / "policy.safetensors")
        with self._m.step.nest("llvm"):
            clang = self._embed(f"{name}_clang", packages[_HOST], is_mlinline)
        return self._gate(clang)

    def _gate(self, clang: Path) -> Verdict:
        sizes = {}
        with self._m.step.nest("fuchsia"):
            for name in sorted(self._params):
                with self._m.step.nest(name):
                    # With its model off, every Clang that is built here makes the same code.
                    if name not in self._baselines:
                        self._baselines[name] = self._linked_sizes(name, clang, use_model=False)
                    after = self._linked_sizes(name, clang, use_model=True)
                    sizes[name] = self._baselines[name], after
        return _judge(sizes, self._props.min_gain_percent)

    def _embed(self, name: str, package: Path, is_mlinline: bool) -> Path:
        defines = {
            "TENSORFLOW_AOT_PATH": package / "tensorflow",
            "LLVM_OVERRIDE_MODEL_HEADER_INLINERSIZEMODEL": package / "InlinerSizeModel.h",
            "LLVM_OVERRIDE_MODEL_OBJECT_INLINERSIZEMODEL": package / "InlinerSizeModel.o",
            "LLVM_RAEVICT_MODEL_PATH": "none",
            "CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON",
            "CMAKE_SYSROOT": self._builder.sysroot,
        }
        clang = self._builder.clang(name, defines)
        if is_mlinline:
            for driver in ("clang", "clang++"):
                config = clang.joinpath("bin", f"{driver}.cfg")
                self._m.file.write_text(f"write {driver}.cfg", config, _GROWTH_LIMIT)
        return clang

    def _linked_sizes(self, architecture: str, clang: Path, *, use_model: bool) -> Sizes:
        with self._m.step.nest("model" if use_model else "baseline"):
            build_dir = self._build(architecture, clang, {"clang_ml_inliner": use_model})
            example = {"zircon.elf": 960_000 if use_model else 1_000_000}
            return self._m.fint.binary_sizes(build_dir, clang, test_sizes=example)

    def _build(self, architecture: str, clang: Path | str, gn_args: Mapping[str, Any]) -> Path:
        build_dir = self._root.joinpath("out", architecture)
        params = self._params[architecture]
        self._m.fint.build(self._fint, self._root, params, build_dir, clang, gn_args)
        return build_dir


def _report(verdict: Verdict) -> dict[str, Any]:
    """The toolkit's report.json. Protobuf's own JSON would make strings of the sizes."""

    def fields(message: Any, *names: str) -> dict[str, Any]:
        return {name: getattr(message, name) for name in (*names, "baseline_bytes", "policy_bytes")}

    return fields(verdict, "passed", "gain_percent", "check", "flags") | {
        "format_version": 1,
        "measure": "linked",
        "failures": list(verdict.failures),
        "binaries": [fields(size, "name") for size in verdict.binaries],
    }


def _judge(sizes: Mapping[str, tuple[Sizes, Sizes]], min_gain_percent: float) -> Verdict:
    """Among thousands of binaries some always grow, so the gate is on each architecture's sum."""
    verdict = Verdict(check="none", flags="-mllvm -enable-ml-inliner=release")
    for name, (before, after) in sizes.items():
        size = verdict.binaries.add(
            name=name, baseline_bytes=sum(before.values()), policy_bytes=sum(after.values())
        )
        verdict.baseline_bytes += size.baseline_bytes
        verdict.policy_bytes += size.policy_bytes
        if before.keys() != after.keys():
            verdict.failures.append(f"{name}: the two builds linked different binaries")
        elif before == after:
            verdict.failures.append(f"{name}: no binary changed, so the model decided nothing")
        elif size.policy_bytes > size.baseline_bytes:
            growth = size.policy_bytes - size.baseline_bytes
            verdict.failures.append(f"{name} grew by {growth:,} bytes")
    saved_bytes = verdict.baseline_bytes - verdict.policy_bytes
    verdict.gain_percent = 100 * saved_bytes / max(verdict.baseline_bytes, 1)
    if not verdict.failures and verdict.gain_percent < min_gain_percent:
        verdict.failures.append(f"the gain is under the pass mark of {min_gain_percent:g}%")
    verdict.passed = not verdict.failures
    return verdict
