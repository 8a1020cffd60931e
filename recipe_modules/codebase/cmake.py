"""A CMake project: a folder, a git repository, or the toolkit's sample."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format
from PB.mlinline.training import Verdict
from recipe_engine.config_types import Path

from .base import Codebase, ExtractIr, NeedsOf, archive_report


class CMakeProject(Codebase):
    default_prefix = "mlinline/model/inlining"
    default_trainer = "mlinline"
    default_free_gb = 2

    def __init__(self, m: Any, props: Any) -> None:
        self._m, self._props = m, props
        self._options = list(props.cmake_options)
        self._binaries = list(props.binaries)
        self._check = list(props.check)
        self._build_dir = m.infra.work_dir / "build"
        self._database = ""
        self._clang: Path | str = ""
        self.is_profiled = bool(props.workloads or props.profile)
        self.in_git = bool(props.git_url)
        self._source = m.infra.work_dir / "source"
        if props.git_url:
            # Every kind of git address has a colon, but for a plain path.
            url = props.git_url if ":" in props.git_url else m.infra.user_path(props.git_url)
            wanted = props.git_revision or "HEAD"
            self.revision = m.git.checkout(url, wanted, self._source, submodules=True)
        elif props.source_dir:
            self._source, self.revision = m.infra.user_path(props.source_dir), "folder"
        else:
            self._fetch_sample()

    def _fetch_sample(self) -> None:
        sample = self._m.toolkit("fetch sample", "sample", out=self._source)
        self._source, self.revision = sample["source"], f"{sample['name']}-{sample['version']}"
        self._options = [*sample["cmake_options"], *self._options]
        self._binaries = self._binaries or list(sample["binaries"])
        self._check = self._check or list(sample["check"])

    def provide_clang(self, needs_of: NeedsOf) -> str:
        return self._props.llvm and self._m.infra.user_path(self._props.llvm)

    def build(self, clang: Path | str, extract_ir: ExtractIr | None = None) -> list[Path | str]:
        assert not extract_ir, "only Fuchsia's build embeds bitcode"
        props, self._clang = self._props, clang
        options = {
            "out": self._build_dir,
            "cmake_option": self._options,
            "target": list(props.targets),
            "llvm": clang,
            "jobs": props.jobs,
        }
        if not self._database and self.is_profiled:
            self._database = self._profile(options)
        elif not self._database:
            self._database = self._m.toolkit("build at -Oz", "build", self._source, **options)[
                "database"
            ]
        return [self._database]

    def _profile(self, options: Mapping[str, Any]) -> str:
        m, props = self._m, self._props
        made = m.toolkit(
            "build with a profile",
            "profile build",
            self._source,
            workload=list(props.workloads),
            profile=props.profile and m.infra.user_path(props.profile),
            cold_cutoff=props.cold_cutoff_percent,
            supplement_workload=list(props.supplement_workloads),
            prefix=list(props.supplement_prefixes),
            **options,
        )
        m.step.active_result.presentation.step_text = (
            f"cold up to a count of {made['cold_threshold']:,}; "
            f"{len(made['added'])} supplemented, {len(made['left_out'])} left out"
        )
        kept = m.infra.work_dir / "profile"
        m.file.ensure_directory("make profile folder", kept)
        m.file.copy("copy profile", made["profile"], kept / "profile.profdata")
        m.cas_util.upload(kept, "archive profile", output_property="profile_cas")
        return made["database"]

    def measure(
        self, clang: Path | str, policy_dir: Path, packages: Mapping[str, Path], corpus_dir: Path
    ) -> Verdict:
        # A run that started from an archived corpus has built nothing yet.
        self.build(clang)
        out, props = self._m.infra.work_dir / "evaluation", self._props
        verdict = self._gate(policy_dir, out, corpus=corpus_dir)
        verdict.report = archive_report(self._m, out)
        if self._m.infra.on_builder:
            # The flags name a file in the builder's cache, which no reader can reach.
            options = " --profile profile.profdata" if self.is_profiled else ""
            if props.cold_cutoff_percent:
                options += f" --cold-cutoff {props.cold_cutoff_percent:g}"
            verdict.flags = f"$(mlinline flags --policy policy.safetensors{options})"
        return verdict

    def measure_another(self, name: str, policy_dir: Path, packages: Mapping[str, Path]) -> Verdict:
        # A program may hold the path of its build, so every model is built in the same place.
        out = self._m.infra.work_dir / "evaluation"
        self._m.file.rmtree("clear the last model's build", out)
        return self._gate(policy_dir, out)

    def _gate(self, policy_dir: Path, out: Path, **options: Any) -> Verdict:
        props = self._props
        report = self._m.toolkit(
            "rebuild with the policy",
            "profile evaluate" if self.is_profiled else "evaluate",
            self._build_dir,
            policy=policy_dir / "policy.safetensors",
            out=out,
            binary=self._binaries,
            check_arg=self._check,
            min_gain=props.min_gain_percent,
            max_slowdown=props.max_slowdown_percent,
            repeats=props.timing_repeats,
            **options,
            llvm=self._clang,
            jobs=props.jobs,
        )
        return json_format.ParseDict(report, Verdict(), ignore_unknown_fields=True)
