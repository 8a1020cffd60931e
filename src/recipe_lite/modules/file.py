"""Steps that read and write files."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from recipe_lite.errors import no_options
from recipe_lite.modules import BuiltinApi
from recipe_lite.public.config_types import Path
from recipe_lite.public.recipe_api import StepFailure
from recipe_lite.public.recipe_test_api import RecipeTestApi, StepTestData
from recipe_lite.public.step_data import StepData
from recipe_lite.public.util import Placeholder

DEPS = ["json", "path", "raw_io", "step"]

_TOOL = os.path.join(os.path.dirname(os.path.dirname(__file__)), "file_tool.py")


class API(BuiltinApi):
    class Error(StepFailure):
        def __init__(self, step_name: str, errno_name: str, message: str) -> None:
            super().__init__(f"Step({step_name!r}) failed {errno_name!r} with: {message}")
            self.errno_name = errno_name

    def copy(self, name: str, source: Any, dest: Any) -> StepData:
        step = self._tool(name, ["copy"], source, dest)
        self.m.path.mock_copy_paths(source, dest)
        return step

    def copytree(
        self, name: str, source: Path, dest: Path, symlinks: bool = False, **other: Any
    ) -> StepData:
        no_options("api.file.copytree", other)
        step = self._tool(name, ["copytree"] + ["--symlinks"] * symlinks, source, dest)
        self.m.path.mock_copy_paths(source, dest)
        return step

    def move(self, name: str, source: Path, dest: Path) -> StepData:
        step = self._tool(name, ["move"], source, dest)
        self.m.path.mock_copy_paths(source, dest)
        self.m.path.mock_remove_paths(source)
        return step

    def ensure_directory(self, name: str, dest: Path, mode: int = 0o777) -> StepData:
        step = self._tool(name, ["ensure-directory", "--mode", oct(mode)], dest)
        self.m.path.mock_add_directory(dest)
        return step

    def remove(self, name: str, source: Path) -> StepData:
        step = self._tool(name, ["remove"], source)
        self.m.path.mock_remove_paths(source)
        return step

    def rmtree(self, name: str, source: Path) -> StepData:
        step = self._tool(name, ["rmtree"], source)
        self.m.path.mock_remove_paths(source)
        return step

    def glob_paths(
        self, name: str, source: Path, pattern: str, test_data: Sequence[str] = ()
    ) -> list[Path]:
        self.m.path.assert_absolute(source)
        step = self._tool(
            name,
            ["glob", source, pattern],
            fake=lambda: self.test_api.glob_paths(test_data),
            stdout=self.m.raw_io.output_text(),
        )
        found = [source / line for line in step.stdout.splitlines() if line]
        step.presentation.logs["glob"] = list(map(str, found))
        return found

    def read_text(
        self, name: str, source: Path, test_data: str = "", include_log: bool = True
    ) -> str:
        output = self.m.raw_io.output_text()
        step = self._tool(
            name, ["copy"], source, output, fake=lambda: self.test_api.read_text(test_data)
        )
        if include_log:
            self._log(step, source, step.raw_io.output_text)
        return step.raw_io.output_text

    def write_text(
        self, name: str, dest: Path, text_data: str, include_log: bool = True
    ) -> StepData:
        step = self._tool(name, ["copy"], self.m.raw_io.input_text(text_data), dest)
        self.m.path.mock_add_file(dest)
        if include_log:
            self._log(step, dest, text_data)
        return step

    def read_json(
        self, name: str, source: Path, test_data: Any = "", include_log: bool = True
    ) -> Any:
        fake = self.m.json.dumps(test_data, indent=2)
        return self.m.json.loads(self.read_text(name, source, fake, include_log))

    def write_json(
        self, name: str, dest: Path, data: Any, indent: Any = None, include_log: bool = True
    ) -> StepData:
        return self.write_text(name, dest, self.m.json.dumps(data, indent=indent), include_log)

    def _log(self, step: StepData, path: Path, text: str) -> None:
        step.presentation.logs[self.m.path.basename(path)] = text.splitlines()

    def _tool(
        self,
        name: str,
        verb: list[Any],
        *files: Any,
        fake: Callable[[], Any] | None = None,
        stdout: Any = None,
    ) -> StepData:
        for file in files:
            if not isinstance(file, Placeholder):
                self.m.path.assert_absolute(file)
        tool = ["-u", self.resource("fileutil.py")] if self._engine.test else ["-IS", _TOOL]
        reply = ["--json-output", self.m.json.output(add_json_log=False)]
        step = self.m.step(
            name,
            ["vpython3", *tool, *reply, *verb, *files],
            infra_step=True,
            stdout=stdout,
            step_test_data=fake or self.test_api.errno,
        )
        outcome = step.json.output
        if not outcome["ok"]:
            step.presentation.status = "FAILURE"
            step.presentation.step_text = outcome["message"]
            raise self.Error(name, outcome["errno_name"], outcome["message"])
        return step


class TEST_API(RecipeTestApi):
    def errno(self, errno_name: str | None = None) -> StepTestData:
        if not errno_name:
            return self.m.json.output({"ok": True})
        message = f"file command encountered system error {errno_name}"
        return self.m.json.output({"ok": False, "errno_name": errno_name, "message": message})

    def glob_paths(self, names: Sequence[str] = (), errno_name: str | None = None) -> StepTestData:
        return self.m.raw_io.stream_output_text("\n".join(sorted(names))) + self.errno(errno_name)

    def read_text(self, text_content: str = "", errno_name: str | None = None) -> StepTestData:
        return self.m.raw_io.output_text(text_content) + self.errno(errno_name)

    def read_json(self, json_content: Any = "", errno_name: str | None = None) -> StepTestData:
        return self.read_text(self.m.json.dumps(json_content, indent=2), errno_name)
