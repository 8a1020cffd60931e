"""What a real run and a simulated one share: naming, nesting and judging steps."""

import abc
import contextlib
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from recipe_lite.protos import pb
from recipe_lite.public.engine_types import StepPresentation
from recipe_lite.public.recipe_api import CancelledBuild, InfraFailure, StepFailure
from recipe_lite.public.recipe_test_api import PlaceholderTestData, StepTestData, TestData
from recipe_lite.public.step_data import ExecutionResult, StepData
from recipe_lite.public.util import InputPlaceholder, OutputPlaceholder, Placeholder

_NOT_A_TEST = PlaceholderTestData(enabled=False)


@dataclass(frozen=True)
class Context:
    """What `api.context` and `api.time.timeout` set for the steps inside them."""

    cwd: Any = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    env_prefixes: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    env_suffixes: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    infra_steps: bool = False
    deadline: float | None = None


@dataclass(frozen=True)
class Command:
    """What a step runs. One without arguments only shows something."""

    arguments: Sequence[str | Placeholder] = ()
    context: Context = field(default_factory=Context)
    streams: Mapping[str, Placeholder] = field(default_factory=dict)
    timeout_s: float | None = None
    ok_codes: Container[int] | None = (0,)
    """None accepts any exit code."""
    default_test_data: Callable[[], StepTestData] = StepTestData


@dataclass(frozen=True)
class Result:
    status: str
    summary: str = ""
    crash: Exception | None = None


@dataclass
class _Level:
    """The root, or a parent step that is still open."""

    step: StepData | None
    children: list[StepPresentation] = field(default_factory=list)
    names: Counter[str] = field(default_factory=Counter)


class Engine(abc.ABC):
    """Runs one recipe once. A subclass carries its steps out, or pretends to."""

    start_dir = ""

    def __init__(
        self, properties: dict[str, Any], environ: Mapping[str, str], test: TestData | None
    ) -> None:
        self.properties = properties
        self.environ = environ
        self.test = test
        self.context = Context()
        self.shutting_down = False
        self._levels = [_Level(None)]
        # A step stays open after its command ends, for the recipe to add to its presentation.
        self._leaf: StepData | None = None

    @abc.abstractmethod
    def sleep(self, seconds: float) -> None: ...

    @abc.abstractmethod
    def _opened(self, step: StepData, command: Command | None) -> StepTestData | None:
        """Hears of a new step (a parent has no command), and returns its fake results, if any."""

    @abc.abstractmethod
    def _execute(
        self, step: StepData, command: Command, argv: list[str], streams: dict[str, str]
    ) -> ExecutionResult: ...

    @abc.abstractmethod
    def _closed(self, step: StepData) -> None: ...

    def run(self, run_steps: Callable[[], Any]) -> Result:
        """Calls `run_steps`, and turns what it returns or raises into a result."""
        try:
            try:
                returned = run_steps()
            finally:
                self.close_leaf()
        except CancelledBuild as error:
            return Result("CANCELED", str(error))
        except StepFailure as error:
            status = "INFRA_FAILURE" if isinstance(error, InfraFailure) else "FAILURE"
            return Result(status, error.reason)
        except Exception as error:
            return Result("INFRA_FAILURE", f"Uncaught Exception: {error!r}", error)
        if returned is None:
            return Result("SUCCESS")
        if not isinstance(returned, pb("recipe_engine.result").RawResult):
            return Result("FAILURE", f"RunSteps must return a RawResult or None, not {returned!r}")
        statuses = pb("go.chromium.org.luci.buildbucket.proto.common").Status
        return Result(statuses.Name(returned.status), returned.summary_markdown)

    @contextlib.contextmanager
    def within(self, context: Context) -> Iterator[None]:
        outer, self.context = self.context, context
        try:
            yield
        finally:
            self.context = outer

    @property
    def active_step(self) -> StepData | None:
        return self._leaf or self._levels[-1].step

    def close_leaf(self) -> None:
        step, self._leaf = self._leaf, None
        if step:
            self._close(step)

    def _close(self, step: StepData) -> None:
        self._closed(step)
        step.presentation._freeze()

    def _new_step(self, name: str) -> StepData:
        if not name or "|" in name:
            raise ValueError(f"a step's name must not be empty or contain '|': {name!r}")
        self.close_leaf()
        level = self._levels[-1]
        level.names[name] += 1
        if level.names[name] > 1:
            name = f"{name} ({level.names[name]})"
        step = StepData((*level.step.name_tokens, name) if level.step else (name,))
        level.children.append(step.presentation)
        return step

    @contextlib.contextmanager
    def parent_step(self, name: str) -> Iterator[tuple[StepPresentation, list[StepPresentation]]]:
        """Yields the new parent's presentation, and a list that gathers its children's."""
        step = self._new_step(name)
        step._store("exc_result", ExecutionResult(retcode=0))
        self._opened(step, None)
        self._levels.append(_Level(step))
        try:
            yield step.presentation, self._levels[-1].children
        finally:
            self.close_leaf()
            self._levels.pop()
            self._close(step)

    def run_step(self, name: str, command: Command) -> StepData:
        step = self._leaf = self._new_step(name)
        step.presentation.status = "EXCEPTION"
        fake = self._opened(step, command)
        if self.shutting_down:
            step._store("exc_result", ExecutionResult(was_cancelled=True))
            return step

        def test_data(key: Any) -> PlaceholderTestData:
            return fake.placeholders.get(key, PlaceholderTestData()) if fake else _NOT_A_TEST

        argv: list[str] = []
        used: list[tuple[Placeholder, Any]] = []
        for argument in command.arguments:
            if isinstance(argument, Placeholder):
                used.append((argument, argument.key))
                argv += argument.render(test_data(argument.key))
            else:
                argv.append(argument)
        streams = {}
        for stream, placeholder in command.streams.items():
            used.append((placeholder, stream))
            [streams[stream]] = placeholder.render(test_data(stream))

        step._store("exc_result", self._execute(step, command, argv, streams))
        step.presentation.status = _status(command, step.exc_result)
        for placeholder, key in used:
            if isinstance(placeholder, InputPlaceholder):
                placeholder.cleanup(fake is not None)
            elif isinstance(placeholder, OutputPlaceholder):
                step._store(key, placeholder.result(step.presentation, test_data(key)))
        return step


def _status(command: Command, outcome: ExecutionResult) -> str:
    if outcome.was_cancelled:
        return "CANCELED"
    if outcome.had_exception:
        return "EXCEPTION"
    if command.ok_codes is None or outcome.retcode in command.ok_codes:
        return "SUCCESS"
    return "EXCEPTION" if command.context.infra_steps else "FAILURE"
