"""A project with a build command of its own, which the toolkit records."""

from typing import Any

from recipe_engine.config_types import Path

from .base import ExtractIr
from .project import Project


class RecordedProject(Project):
    def __init__(self, m: Any, props: Any) -> None:
        super().__init__(m, props)
        self._recording = m.infra.work_dir / "recording"
        if not self.is_profiled:
            self._build_dir = self._recording
        self._built: Path | str = ""
        # The command writes beside the sources. A checkout is already a copy.
        if props.source_dir:
            source = m.infra.user_path(props.source_dir)
            ours = [m.infra.work_dir, m.infra.store_dir]
            step = m.step(
                "copy source",
                ["vpython3", m.codebase.resource("copy_source.py"), source, self._source, *ours],
                stdout=m.json.output(),
                step_test_data=lambda: m.json.test_api.output_stream({}),
            )
            if "error" in step.stdout:
                step.presentation.status = m.step.FAILURE
                raise m.step.StepFailure(f"Cannot copy `source_dir`: {step.stdout['error']}")

    def build(self, clang: Path | str, extract_ir: ExtractIr | None = None) -> list[Path | str]:
        assert not extract_ir, "only Fuchsia's build embeds bitcode"
        if not self._built:
            self._record(f"{clang}/bin")
            self._built = self._recording
            if self.is_profiled:
                options = {"out": self._build_dir, "llvm": clang, "jobs": self._props.jobs}
                self._built = self._profile(self._recording, options)
        return [self._built]

    def _record(self, tools: str) -> None:
        m = self._m
        # The engine expands %(NAME)s in a variable's value.
        escaped = tools.replace("%", "%%")
        compilers = {"CC": f"{escaped}/clang", "CXX": f"{escaped}/clang++"}
        with m.context(cwd=self._source, env=compilers, env_prefixes={"PATH": [tools]}):
            made = m.toolkit(
                "record the build",
                "record",
                out=self._recording,
                # A folder that was configured in the original would lead the copy's build there.
                confined=bool(self._props.source_dir),
                wraps=self._props.build_command,
            )
        programs = ", ".join(made["binaries"]) or "no program"
        m.step.active_result.presentation.step_text = f"{made['compiles']} compiles, for {programs}"
