"""A project with a build command of its own, which the toolkit records."""

from typing import Any

from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine.config_types import Path
from RECIPE_MODULES.mlinline.toolkit.api import Call, Task

from .project import Project


class RecordedProject(Project):
    def __init__(self, m: Any, props: InputProperties, *folders: Path) -> None:
        super().__init__(m, props, *folders)
        self._recording = self._products / "recording"
        if not self.has_profile:
            self._build_dir = self._recording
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

    def steps(self, clang: Path | str) -> Task:
        tools, props = f"{clang}/bin", self._props
        made = yield Call(
            "record the build",
            "record",
            [],
            # A folder that was configured in the original would lead the copy's build there.
            {"out": self._recording, "confined": bool(props.source_dir)},
            props.build_command,
            self._source,
            {"CC": f"{tools}/clang", "CXX": f"{tools}/clang++"},
            [tools],
        )
        if self._is_alone:
            text = f"{made['compiles']} compiles, for {', '.join(made['binaries']) or 'no program'}"
            self._m.step.active_result.presentation.step_text = text
        if self.has_profile:
            options = {"out": self._build_dir, "llvm": clang, "jobs": props.jobs}
            yield from self._profile(self._recording, options)
