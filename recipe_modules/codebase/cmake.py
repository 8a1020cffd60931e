"""A CMake project: a folder, a git repository, or the toolkit's sample."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format
from PB.mlinline.training import Verdict
from recipe_engine.config_types import Path

from .base import Codebase, ExtractIr, NeedsOf


class CMakeProject(Codebase):
    default_prefix = "mlinline/model/inlining"
    default_trainer = "mlinline"

    def __init__(self, m: Any, props: Any) -> None:
        self._m, self._props = m, props
        self._options = list(props.cmake_options)
        self._binaries = list(props.binaries)
        self._check = list(props.check)
        self._build_dir = m.infra.work_dir / "build"
        self._database = ""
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
        if not self._database:
            self._database = self._m.toolkit(
                "build at -Oz",
                "build",
                self._source,
                out=self._build_dir,
                cmake_option=self._options,
                target=list(self._props.targets),
                llvm=clang,
                jobs=self._props.jobs,
            )["database"]
        return [self._database]

    def measure(self, clang: Path | str, policy_dir: Path, packages: Mapping[str, Path]) -> Verdict:
        # A run that started from an archived corpus has built nothing yet.
        self.build(clang)
        out = self._m.infra.work_dir / "evaluation"
        report = self._m.toolkit(
            "rebuild with the policy",
            "evaluate",
            self._build_dir,
            policy=policy_dir / "policy.safetensors",
            out=out,
            binary=self._binaries,
            check_arg=self._check,
            min_gain=self._props.min_gain_percent,
            llvm=clang,
            jobs=self._props.jobs,
        )
        verdict = json_format.ParseDict(report, Verdict(), ignore_unknown_fields=True)
        if self._m.infra.on_builder:
            # The flags name a file in the builder's cache, which no reader can reach.
            verdict.flags = "$(mlinline flags --policy policy.safetensors)"
        return verdict
