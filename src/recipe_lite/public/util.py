"""Placeholders: arguments of a step that stand for a file, which the engine writes or reads."""

from typing import Any

PlaceholderKey = tuple[str, str, str | None]
"""The module and the method that made a placeholder, and its name."""


class Placeholder:
    def __init__(self, key: PlaceholderKey) -> None:
        self.key = key

    @property
    def label(self) -> str:
        module, method, name = self.key
        return f"{module}.{method}" + ("" if name is None else f"[{name}]")

    def render(self, test: Any) -> list[str]:
        """Returns the arguments that take this placeholder's place."""
        raise NotImplementedError


class InputPlaceholder(Placeholder):
    def cleanup(self, test_enabled: bool) -> None:
        raise NotImplementedError


class OutputPlaceholder(Placeholder):
    def result(self, presentation: Any, test: Any) -> Any:
        raise NotImplementedError


def fix_json_object(value: Any) -> Any:
    """Makes whole floats integers, because a proto Struct has lost the difference."""
    if isinstance(value, dict):
        return {key: fix_json_object(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(fix_json_object, value))
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if whole else value
