"""What running a step returns."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from recipe_lite.public.engine_types import StepPresentation
from recipe_lite.public.util import PlaceholderKey


@dataclass(frozen=True)
class ExecutionResult:
    retcode: int | None = None
    had_exception: bool = False
    had_timeout: bool = False
    was_cancelled: bool = False


class StepData:
    """A placeholder made by `api.json.output()` leaves its value at `.json.output`, and so on."""

    def __init__(self, name_tokens: tuple[str, ...]) -> None:
        self.name_tokens = name_tokens
        self.name = "|".join(name_tokens)
        self.presentation = StepPresentation(self.name)
        self.exc_result = ExecutionResult()
        self.stdout: Any = None
        self.stderr: Any = None
        self._outputs: dict[tuple[str, str], dict[str | None, Any]] = {}

    @property
    def retcode(self) -> int | None:
        return self.exc_result.retcode

    def _store(self, key: PlaceholderKey | str, value: Any) -> None:
        if isinstance(key, str):
            setattr(self, key, value)
        else:
            module, method, name = key
            self._outputs.setdefault((module, method), {})[name] = value

    def __getattr__(self, name: str) -> Any:
        found: dict[str, Any] = {}
        for (module, method), values in vars(self).get("_outputs", {}).items():
            if module != name:
                continue
            if named := {key: value for key, value in values.items() if key is not None}:
                found[f"{method}s"] = named
            # A lone placeholder is the default, whether or not it has a name.
            if None in values or len(values) == 1:
                found[method] = values.get(None, *list(values.values())[:1])
        if not found:
            raise AttributeError(f"step {vars(self).get('name')!r} has no {name!r}")
        return SimpleNamespace(**found)
