"""One folder or git repository. A subclass says how it is built."""

import abc
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format
from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine.config_types import Path
from RECIPE_MODULES.mlinline.toolkit.api import Call, Task

from .base import ExtractIr
from .gated import Gated

# The properties on which its build depends.
_BUILT_BY = (
    "cmake_options",
    "targets",
    "build_command",
    "lto",
    "cross",
    "binaries",
    "check",
    "workloads",
    "profile",
    "cold_cutoff_percent",
    "supplement_workloads",
    "supplement_prefixes",
)


class Project(Gated):
    def __init__(
        self, m: Any, props: InputProperties, root: Path | None = None, kept: Path | None = None
    ) -> None:
        """One of several has its own folder, `root`, and `kept` for what outlasts the run."""
        super().__init__(m, props)
        self._binaries = list(props.binaries)
        self._check = list(props.check)
        self._is_alone, self._is_built = not root, False
        self._root = root or m.infra.work_dir
        self._products = kept / "built" if kept else self._root
        self._build_dir = self._products / "build"
        self.has_profile = bool(props.workloads or props.profile)
        self.in_git = bool(props.git_url)
        # A CMake folder needs its sources for as long as it lasts. A recording has a copy.
        self._source = (self._root if props.build_command else kept or self._root) / "source"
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

    @property
    def identity(self) -> list[Any]:
        """With the compiler, all that its build depends on."""
        given = json_format.MessageToDict(self._props, preserving_proto_field_name=True)
        script = str(self._m.codebase.resource("lto.cmake"))
        return [self.revision, str(self._source), script, *map(given.get, _BUILT_BY)]

    @property
    def listed(self) -> dict[str, Any]:
        """Its row in the toolkit's list of code bases."""
        props = self._props
        speed = {
            "max_slowdown_percent": props.max_slowdown_percent,
            "repeats": props.timing_repeats,
        }
        row = {"build": str(self._build_dir), "binaries": self._binaries, "check": self._check}
        return row | {key: value for key, value in speed.items() if value}

    def build(self, clang: Path | str, extract_ir: ExtractIr | None = None) -> list[Path | str]:
        assert not extract_ir, "only Fuchsia's build embeds bitcode"
        if not self._is_built:
            self._m.toolkit.perform({"": self.steps(clang)})
            self._is_built = True
        return [self._build_dir]

    @abc.abstractmethod
    def steps(self, clang: Path | str) -> Task:
        """Builds it, so that others can be built beside it."""

    def _profile(self, source: Path | str, options: Mapping[str, Any]) -> Task:
        """Profiles a CMake project or a recording."""
        m, props = self._m, self._props
        profiling = {
            "workload": list(props.workloads),
            "profile": props.profile and m.infra.user_path(props.profile),
            "cold_cutoff": props.cold_cutoff_percent,
            "supplement_workload": list(props.supplement_workloads),
            "prefix": list(props.supplement_prefixes),
        }
        made = yield Call(
            "build with a profile", "profile build", [source], profiling | dict(options)
        )
        if not self._is_alone:
            return
        m.step.active_result.presentation.step_text = (
            f"cold up to a count of {made['cold_threshold']:,}; "
            f"{len(made['added'])} supplemented, {len(made['left_out'])} left out"
        )
        kept = m.infra.work_dir / "profile"
        m.file.ensure_directory("make profile folder", kept)
        m.file.copy("copy profile", made["profile"], kept / "profile.profdata")
        m.cas_util.upload(kept, "archive profile", output_property="profile_cas")

    def _gate_options(self) -> tuple[str, Mapping[str, Any]]:
        return "profile evaluate" if self.has_profile else "evaluate", {
            "binary": self._binaries,
            "check_arg": self._check,
            "max_slowdown": self._props.max_slowdown_percent,
            "repeats": self._props.timing_repeats,
        }
