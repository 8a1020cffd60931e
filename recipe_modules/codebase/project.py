"""What all code bases share that the toolkit's own gate judges."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format
from PB.mlinline.training import Verdict
from recipe_engine.config_types import Path

from .base import Codebase, NeedsOf, archive_report


class Project(Codebase):
    """A folder or a git repository. A subclass says how it is built."""

    default_prefix = "mlinline/model/inlining"
    default_trainer = "mlinline"
    default_free_gb = 2

    def __init__(self, m: Any, props: Any) -> None:
        self._m, self._props = m, props
        self._binaries = list(props.binaries)
        self._check = list(props.check)
        # What `build` makes and the gate reads: a build folder, a recording, or a profile's folder.
        self._build_dir = m.infra.work_dir / "build"
        self._clang: Path | str = ""
        self.is_profiled = bool(props.workloads or props.profile)
        self.in_git = bool(props.git_url)
        self._source = m.infra.work_dir / "source"
        if props.git_url:
            # Every kind of git address has a colon, but for a plain path.
            url = props.git_url if ":" in props.git_url else m.infra.user_path(props.git_url)
            wanted = props.git_revision or "HEAD"
            self.revision = m.git.checkout(url, wanted, self._source, submodules=True)
        else:
            self.revision = "folder"

    @property
    def programs(self) -> list[str]:
        return self._binaries

    def provide_clang(self, needs_of: NeedsOf) -> str:
        return self._props.llvm and self._m.infra.user_path(self._props.llvm)

    def _profile(self, source: Path, options: Mapping[str, Any]) -> str:
        """Profiles a CMake project or a recording, and returns the build to train on."""
        m, props = self._m, self._props
        made = m.toolkit(
            "build with a profile",
            "profile build",
            source,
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
        self._clang = clang
        out, props = self._m.infra.work_dir / "evaluation", self._props
        verdict = self._gate(policy_dir, out, corpus=corpus_dir)
        verdict.report = archive_report(self._m, out)
        if self._m.infra.on_builder:
            # The flags name a file in the builder's cache, which no reader can reach.
            # The policy knows its own plan, so this command serves under LTO too.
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
        limits_stack = props.HasField("max_stack_growth_bytes")
        report = self._m.toolkit(
            "rebuild with the policy",
            "profile evaluate" if self.is_profiled else "evaluate",
            self._build_dir,
            policy=policy_dir / "policy.safetensors",
            out=out,
            binary=self._binaries,
            check_arg=self._check,
            min_gain=props.min_gain_percent,
            # As text, since an option that is zero is left out.
            max_stack_growth=str(props.max_stack_growth_bytes) if limits_stack else "",
            max_slowdown=props.max_slowdown_percent,
            repeats=props.timing_repeats,
            as_package=True,
            **options,
            llvm=self._clang,
            jobs=props.jobs,
        )
        return json_format.ParseDict(report, Verdict(), ignore_unknown_fields=True)
