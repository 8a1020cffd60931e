"""JSON as text, and as a step's input or output."""

import json
from collections.abc import Mapping
from typing import Any

from recipe_lite.modules import BuiltinApi, raw_io
from recipe_lite.public.config_types import Path
from recipe_lite.public.engine_types import StepPresentation
from recipe_lite.public.recipe_test_api import PlaceholderTestData, RecipeTestApi, StepTestData
from recipe_lite.public.util import fix_json_object


def _plain(value: object) -> Any:
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{value!r} is not JSON serializable")


class _Codec:
    @staticmethod
    def dumps(value: Any, **options: Any) -> str:
        defaults: dict[str, Any] = {"sort_keys": True, "default": _plain}
        return json.dumps(value, **defaults | options)

    @staticmethod
    def loads(text: str | bytes, **options: Any) -> Any:
        return fix_json_object(json.loads(text, **options))


class _Output(raw_io.Output):
    def result(self, presentation: StepPresentation, test: PlaceholderTestData) -> Any:
        text = self.read(test)
        if text is None:
            if self.log:
                lines = ["JSON file was missing or unreadable:", f"  {self.path}"]
                presentation.logs[f"{self.label} (read error)"] = lines
            return None
        try:
            value = _Codec.loads(text)
            logs = {self.label: json.dumps(value, indent=2).split("\n")}
        except ValueError as error:
            value = None
            logs = {
                f"{self.label} (invalid)": text.splitlines(),
                f"{self.label} (exception)": str(error).splitlines(),
            }
        if self.wants_log(presentation):
            presentation.logs.update(logs)
        return value


class API(_Codec, BuiltinApi):
    def input(self, data: Any, sort_keys: bool = True) -> raw_io.Input:
        return raw_io.Input(("json", "input", None), self.dumps(data, sort_keys=sort_keys), ".json")

    def output(
        self, add_json_log: bool | str = True, name: str | None = None, leak_to: Any = None
    ) -> raw_io.Output:
        return _Output(("json", "output", name), ".json", leak_to, add_json_log, is_text=True)


class TEST_API(_Codec, RecipeTestApi):
    def output(
        self, data: Any, retcode: int | None = None, name: str | None = None
    ) -> StepTestData:
        return self.invalid(json.dumps(data, sort_keys=True), retcode, name)

    def invalid(
        self, raw_data_str: str, retcode: int | None = None, name: str | None = None
    ) -> StepTestData:
        return StepTestData({("json", "output", name): PlaceholderTestData(raw_data_str)}, retcode)

    def output_stream(
        self, data: Any, stream: str = "stdout", retcode: int | None = None, name: str | None = None
    ) -> StepTestData:
        # LUCI's engine drops `retcode` here too.
        return self.output(data)._as_stream(stream)
