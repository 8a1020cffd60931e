"""What GenTests builds test cases from. Pieces of test data combine with `+`."""

import functools
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from recipe_lite.errors import Unsupported, no_attribute, no_options
from recipe_lite.public.util import PlaceholderKey

_STATUSES = ("SUCCESS", "FAILURE", "INFRA_FAILURE", "CANCELED")


@dataclass(frozen=True)
class PlaceholderTestData:
    data: Any = None
    enabled: bool = True


@dataclass
class StepTestData:
    placeholders: dict[PlaceholderKey | str, PlaceholderTestData] = field(default_factory=dict)
    """Keyed as the placeholder is, or by "stdout" or "stderr"."""
    retcode: int | None = None
    times_out_after: float | None = None
    cancel: bool | None = None
    global_shutdown_event: str | None = None
    override: bool = False

    def __add__(self, other: "StepTestData") -> "StepTestData":
        if other.override:
            return other
        if len({self.retcode, other.retcode} - {None}) > 1:
            raise ValueError(f"conflicting retcodes: {self.retcode} and {other.retcode}")
        merged = vars(self) | {key: new for key, new in vars(other).items() if new is not None}
        merged["placeholders"] = self.placeholders | other.placeholders
        return StepTestData(**merged)

    def _as_stream(self, stream: str) -> "StepTestData":
        assert stream in ("stdout", "stderr"), f"{stream!r} is neither stdout nor stderr"
        [only] = self.placeholders.values()
        return StepTestData({stream: only})


class ModuleTestData(dict[str, Any]):
    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled


@dataclass(frozen=True)
class Hook:
    """A call of `api.post_process` or `api.post_check`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    may_filter: bool
    filename: str
    line: int


@dataclass
class TestData:
    name: str | None = None
    properties: dict[str, Any] = field(default_factory=dict)
    environ: dict[str, str] = field(default_factory=dict)
    luci_context: dict[str, Any] = field(default_factory=dict)
    mod_data: dict[str, ModuleTestData] = field(default_factory=lambda: defaultdict(ModuleTestData))
    step_data: dict[str, StepTestData] = field(default_factory=dict)
    hooks: list[Hook] = field(default_factory=list)
    expected_exceptions: list[str] = field(default_factory=list)
    expected_status: str | None = None

    def __add__(self, other: "TestData") -> "TestData":
        assert isinstance(other, TestData), f"a test is made of test data, not {other!r}"
        total = TestData(
            self.name or other.name,
            self.properties | other.properties,
            self.environ | other.environ,
            self.luci_context | other.luci_context,
            step_data=dict(self.step_data),
            hooks=self.hooks + other.hooks,
            expected_exceptions=self.expected_exceptions + other.expected_exceptions,
            expected_status=other.expected_status or self.expected_status,
        )
        for module, values in [*self.mod_data.items(), *other.mod_data.items()]:
            total.mod_data[module].update(values)
        for step, data in other.step_data.items():
            total.step_data[step] = self.step_data[step] + data if step in self.step_data else data
        return total


def mod_test_data(method: Any) -> Callable[..., TestData]:
    """Makes what a test API's method returns show in its module's `_test_data`, by its name."""

    @functools.wraps(method)
    def wrapper(self: "RecipeTestApi", *args: Any, **kwargs: Any) -> TestData:
        test = TestData()
        test.mod_data[self._module.name][method.__name__] = method.__get__(self)(*args, **kwargs)
        return test

    return wrapper


class Dependencies:
    """Holds the modules of a DEPS as attributes."""

    def __init__(self, owner: str) -> None:
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name!r} is not in the DEPS of {vars(self).get('_owner')}")


class RecipeTestApi:
    """The base class of a module's test API. Without a module, it is the `api` of GenTests."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self.m: Any = Dependencies(f"module {module.name}") if module else self

    def __getattr__(self, name: str) -> Any:
        module = vars(self).get("_module")
        if module and module.repo_name == "recipe_engine":
            no_attribute(f"the test API's {module.name}", name)
        if module:
            raise AttributeError(f"the test API of module {module.name} has no {name!r}")
        if name.startswith("__"):
            raise AttributeError(name)
        raise Unsupported(f"api.{name} in GenTests (nor is {name!r} in the recipe's DEPS)")

    def test(self, name: str | None, *parts: TestData, status: str | None = None) -> TestData:
        return sum(parts, replace(self.expect_status(status) if status else TestData(), name=name))

    def empty_test_data(self) -> TestData:
        return TestData()

    def expect_status(self, status: str) -> TestData:
        if status not in _STATUSES:
            raise ValueError(f"{status!r} is none of {_STATUSES}")
        return TestData(expected_status=status)

    def expect_exception(self, class_name: str) -> TestData:
        return TestData(expected_exceptions=[class_name], expected_status="INFRA_FAILURE")

    def step_data(
        self,
        name: str,
        *parts: StepTestData,
        stdout: StepTestData | None = None,
        stderr: StepTestData | None = None,
        **settings: Any,
    ) -> TestData:
        """`settings` are the fields of StepTestData: retcode, times_out_after, and so on."""
        data = sum(parts, StepTestData())
        no_options("api.step_data", {key: None for key in settings if key not in vars(data)})
        for stream, source in ("stdout", stdout), ("stderr", stderr):
            if source:
                data += source._as_stream(stream)
        given = {key: value for key, value in settings.items() if value is not None}
        empty = not (parts or stdout or stderr or given)
        return TestData(step_data={} if empty else {name: replace(data, **given)})

    def override_step_data(self, name: str, *parts: StepTestData, **settings: Any) -> TestData:
        """Like `step_data`, but replaces the step's default test data instead of adding to it."""
        return self.step_data(name, *parts, override=True, **settings)

    def post_process(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> TestData:
        """Calls `func(check, steps, ...)` after the run. Steps that it returns are those kept."""
        return _hook(func, args, kwargs, may_filter=True)

    def post_check(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> TestData:
        return _hook(func, args, kwargs, may_filter=False)


def _hook(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], may_filter: bool) -> TestData:
    caller = sys._getframe(2)
    hook = Hook(func, args, kwargs, may_filter, caller.f_code.co_filename, caller.f_lineno)
    return TestData(hooks=[hook])
