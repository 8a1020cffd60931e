"""Bytes or text as a step's input or output."""

import os
import pathlib
import tempfile
from typing import Any

from recipe_lite.modules import BuiltinApi
from recipe_lite.public.engine_types import StepPresentation
from recipe_lite.public.recipe_test_api import PlaceholderTestData, RecipeTestApi, StepTestData
from recipe_lite.public.util import InputPlaceholder, OutputPlaceholder, PlaceholderKey


def _temporary_file(suffix: str, data: bytes = b"") -> str:
    with tempfile.NamedTemporaryFile(suffix=suffix, delete=False) as file:
        file.write(data)
    return file.name


def _as_bytes(data: str | bytes) -> bytes:
    if not isinstance(data, str | bytes):
        raise ValueError(f"expected text or bytes, not {data!r}")
    return data.encode(errors="replace") if isinstance(data, str) else data


class Input(InputPlaceholder):
    def __init__(self, key: PlaceholderKey, data: str | bytes, suffix: str) -> None:
        super().__init__(key)
        self._data = _as_bytes(data)
        self._suffix = suffix

    def render(self, test: PlaceholderTestData) -> list[str]:
        if test.enabled:  # An expectation file shows the contents in place of a path.
            return [self._data.decode(errors="replace")]
        self._path = _temporary_file(self._suffix, self._data)
        return [self._path]

    def cleanup(self, test_enabled: bool) -> None:
        if not test_enabled:
            pathlib.Path(self._path).unlink(missing_ok=True)


class Output(OutputPlaceholder):
    def __init__(
        self, key: PlaceholderKey, suffix: str, leak_to: Any, log: bool | str, is_text: bool
    ) -> None:
        assert log in (True, False, "on_failure"), f"{log!r} is not True, False or 'on_failure'"
        super().__init__(key)
        self.log = log
        self._suffix = suffix
        self._leak_to = leak_to
        self._is_text = is_text

    def render(self, test: PlaceholderTestData) -> list[str]:
        if self._leak_to:
            self.path = str(self._leak_to)
        elif test.enabled:
            self.path = f"/path/to/tmp/{self._suffix.lstrip('.')}"
        else:
            self.path = _temporary_file(self._suffix)
        return [self.path]

    def read(self, test: PlaceholderTestData) -> Any:
        """Returns the contents, or None if the step left no file."""
        if test.enabled:
            if test.data is None and self._leak_to:
                return None
            kind = str if self._is_text else bytes
            if not isinstance(test.data or kind(), kind):
                wanted = "text" if self._is_text else "binary"
                raise TypeError(f"test data must be {wanted} data for {self.label}")
            return test.data or kind()
        if not os.path.isfile(self.path):
            return None
        file = pathlib.Path(self.path)
        data = file.read_text("utf-8", "replace") if self._is_text else file.read_bytes()
        if not self._leak_to:
            file.unlink()
        return data

    def wants_log(self, presentation: StepPresentation) -> bool:
        return presentation.status != "SUCCESS" if self.log == "on_failure" else bool(self.log)

    def result(self, presentation: StepPresentation, test: PlaceholderTestData) -> Any:
        data = self.read(test)
        if data is not None and self.wants_log(presentation):
            presentation.logs[self.label] = data.splitlines()
        return data


def _input_method(method: str) -> Any:
    def make(self: Any, data: str | bytes, suffix: str = "", name: str | None = None) -> Input:
        return Input(("raw_io", method, name), data, suffix)

    return make


def _output_method(method: str, is_text: bool) -> Any:
    def make(
        self: Any,
        suffix: str = "",
        leak_to: Any = None,
        name: str | None = None,
        add_output_log: bool | str = False,
    ) -> Output:
        return Output(("raw_io", method, name), suffix, leak_to, add_output_log, is_text)

    return make


class API(BuiltinApi):
    input = _input_method("input")
    input_text = _input_method("input_text")
    output = _output_method("output", is_text=False)
    output_text = _output_method("output_text", is_text=True)


class TEST_API(RecipeTestApi):
    def output(
        self, data: str | bytes | None, retcode: int | None = None, name: str | None = None
    ) -> StepTestData:
        fake = PlaceholderTestData(None if data is None else _as_bytes(data))
        return StepTestData({("raw_io", "output", name): fake}, retcode)

    def output_text(
        self, data: str | bytes | None, retcode: int | None = None, name: str | None = None
    ) -> StepTestData:
        fake = PlaceholderTestData(None if data is None else _as_bytes(data).decode())
        return StepTestData({("raw_io", "output_text", name): fake}, retcode)

    def stream_output(
        self, data: str | bytes, stream: str = "stdout", retcode: int | None = None
    ) -> StepTestData:
        return self.output(data)._as_stream(stream) + StepTestData(retcode=retcode or None)

    def stream_output_text(
        self, data: str | bytes, stream: str = "stdout", retcode: int | None = None
    ) -> StepTestData:
        return self.output_text(data)._as_stream(stream) + StepTestData(retcode=retcode or None)
