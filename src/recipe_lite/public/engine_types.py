"""How a step is shown, and read-only copies of JSON values."""

from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

from recipe_lite.errors import no_attribute

STATUSES = ("SUCCESS", "WARNING", "FAILURE", "EXCEPTION", "CANCELED")
"""From best to worst."""


def freeze(value: Any) -> Any:
    if isinstance(value, dict):
        return MappingProxyType({key: freeze(item) for key, item in value.items()})
    return tuple(map(freeze, value)) if isinstance(value, list | tuple) else value


def thaw(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: thaw(item) for key, item in value.items()}
    return list(map(thaw, value)) if isinstance(value, list | tuple) else value


class _Logs(dict[str, Any]):
    """Maps a log's name to its text or its lines. Lines are copied when they are assigned."""

    def __setitem__(self, name: str, log: str | bytes | Iterable[str | bytes]) -> None:
        super().__setitem__(name, log if isinstance(log, str | bytes) else list(log))


class StepPresentation:
    _FIELDS = ("status", "step_text", "step_summary_text", "properties")

    status: str | None
    step_text: str | None
    step_summary_text: str | None
    properties: dict[str, Any]
    links: dict[str, str]
    tags: dict[str, str]
    _logs: _Logs
    _name: str
    _frozen: bool

    def __init__(self, name: str) -> None:
        vars(self).update(status=None, step_text="", step_summary_text="", properties={}, links={})
        vars(self).update(tags={}, _logs=_Logs(), _name=name, _frozen=False)

    @property
    def logs(self) -> dict[str, Any]:
        self._assert_open()
        return self._logs

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._FIELDS:
            no_attribute("presentation", name)
        self._assert_open()
        assert name != "status" or value in STATUSES, f"{value!r} is none of {STATUSES}"
        vars(self)[name] = value

    def __getattr__(self, name: str) -> Any:
        no_attribute("presentation", name)

    def _assert_open(self) -> None:
        assert not self._frozen, f"step {self._name!r} was closed when the next one began"

    def _freeze(self) -> None:
        vars(self)["_frozen"] = True

    def _log_lines(self) -> Iterator[tuple[str, list[str]]]:
        for name, log in self._logs.items():
            texts = [
                chunk.decode(errors="backslashreplace") if isinstance(chunk, bytes) else chunk
                for chunk in (log if isinstance(log, list) else [log])
            ]
            yield name, [line for text in texts for line in text.splitlines() or [""]]
