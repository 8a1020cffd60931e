"""The run's properties, as a read-only mapping."""

from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from recipe_lite.modules import BuiltinApi
from recipe_lite.public.engine_types import freeze, thaw
from recipe_lite.public.recipe_test_api import RecipeTestApi, TestData


class API(BuiltinApi, Mapping[str, Any]):
    def __getitem__(self, key: str) -> Any:
        return freeze(self._engine.properties[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._engine.properties)

    def __len__(self) -> int:
        return len(self._engine.properties)

    def thaw(self) -> dict[str, Any]:
        return thaw(self._engine.properties)


class TEST_API(RecipeTestApi):
    def __call__(self, *messages: Message, **values: Any) -> TestData:
        return TestData(properties=_merge(messages, values))

    def environ(self, *messages: Message, **values: Any) -> TestData:
        return TestData(environ={key: str(v) for key, v in _merge(messages, values).items()})


def _merge(messages: tuple[Message, ...], values: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, Message):
            return json_format.MessageToDict(value, preserving_proto_field_name=True)
        return value

    merged: dict[str, Any] = {}
    for message in messages:
        if not isinstance(message, Message):
            raise ValueError(f"pass a proto message or keyword arguments, not {message!r}")
        merged |= plain(message)
    return merged | {key: plain(value) for key, value in values.items()}
