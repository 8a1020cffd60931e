"""What running a step returns."""

from dataclasses import dataclass
from typing import Any

from recipe_lite.public.engine_types import StepPresentation
from recipe_lite.public.util import PlaceholderKey


@dataclass(frozen=True)
class ExecutionResult:
    retcode: int | None = None
    had_exception: bool = False
    had_timeout: bool = False
    was_cancelled: bool = False


class _ModuleOutputs:
    """The values of one module's placeholders: `.output`, and `.outputs[name]`."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._values: dict[str, dict[str | None, Any]] = {}

    def __getattr__(self, name: str) -> Any:
        for method, values in vars(self).get("_values", {}).items():
            named = {key: value for key, value in values.items() if key is not None}
            if name == f"{method}s" and named:
                return named
            # A lone placeholder is the default, whether or not it has a name.
            if name == method and (None in values or len(values) == 1):
                return values[None] if None in values else next(iter(values.values()))
        raise AttributeError(f"{vars(self).get('_label')} has no attribute {name!r}")


class StepData:
    """Read-only. The placeholder `api.json.output()` leaves its value at `.json.output`."""

    name_tokens: tuple[str, ...]
    name: str
    presentation: StepPresentation
    exc_result = ExecutionResult()
    stdout: Any = None
    stderr: Any = None

    def __init__(self, name_tokens: tuple[str, ...]) -> None:
        name = "|".join(name_tokens)
        vars(self).update(name_tokens=name_tokens, name=name, presentation=StepPresentation(name))

    @property
    def retcode(self) -> int | None:
        return self.exc_result.retcode

    def _store(self, key: PlaceholderKey | str, value: Any) -> None:
        """Sets an attribute, or a placeholder's value."""
        if isinstance(key, str):
            vars(self)[key] = value
            return
        module, method, name = key
        outputs = vars(self).setdefault(module, _ModuleOutputs(f"StepData({self.name!r}).{module}"))
        outputs._values.setdefault(method, {})[name] = value

    def __getattr__(self, name: str) -> Any:
        step = vars(self).get("name")
        raise AttributeError(f"StepData from step {step!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise ValueError(f"Cannot assign to {name!r} on finalized StepData from step {self.name!r}")
