"""Running commands, and nesting them."""

import contextlib
import datetime
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from recipe_lite.engine import Command
from recipe_lite.errors import no_options
from recipe_lite.modules import BuiltinApi
from recipe_lite.public import recipe_api
from recipe_lite.public.config_types import Path
from recipe_lite.public.engine_types import STATUSES, StepPresentation
from recipe_lite.public.recipe_test_api import StepTestData
from recipe_lite.public.step_data import StepData
from recipe_lite.public.util import OutputPlaceholder, Placeholder

_ERRORS = {
    "WARNING": recipe_api.StepWarning,
    "EXCEPTION": recipe_api.InfraFailure,
    "FAILURE": recipe_api.StepFailure,
}


class API(BuiltinApi):
    SUCCESS = "SUCCESS"
    WARNING = "WARNING"
    FAILURE = "FAILURE"
    EXCEPTION = INFRA_FAILURE = "EXCEPTION"
    StepFailure = recipe_api.StepFailure
    StepWarning = recipe_api.StepWarning
    InfraFailure = recipe_api.InfraFailure

    def __call__(
        self,
        name: str,
        cmd: list[Any] | None,
        ok_ret: Any = (0,),
        infra_step: bool = False,
        raise_on_failure: bool = True,
        wrapper: Sequence[Any] = (),
        timeout: float | datetime.timedelta | None = None,
        stdout: Placeholder | None = None,
        stderr: Placeholder | None = None,
        stdin: Placeholder | None = None,
        step_test_data: Callable[[], StepTestData] | None = None,
        **other: Any,
    ) -> StepData:
        no_options("api.step", other)
        command = Command()
        if arguments := _arguments([] if cmd is None else cmd):
            context = self._engine.context
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            command = Command(
                _arguments(list(wrapper)) + arguments,
                replace(context, infra_steps=True) if infra_step else context,
                {stream: placeholder for stream, placeholder in streams.items() if placeholder},
                timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout,
                None if ok_ret in ("any", "all") else set(ok_ret),
                step_test_data or StepTestData,
            )
        step = self._engine.run_step(name, command)
        if raise_on_failure or step.presentation.status == "CANCELED":
            self.raise_on_failure(step)
        return step

    def empty(
        self,
        name: str,
        status: str = "SUCCESS",
        step_text: str | None = None,
        log_text: str | Sequence[str] | None = None,
        log_name: str = "stdout",
        raise_on_failure: bool = True,
    ) -> StepData:
        """Shows a step that runs nothing."""
        step = self(name, None)
        step.presentation.status = status
        step.presentation.step_text = step_text or ""
        if log_text:
            step.presentation.logs[log_name] = log_text
        return self.raise_on_failure(step) if raise_on_failure else step

    def raise_on_failure(self, result: StepData, status_override: str | None = None) -> StepData:
        status = status_override or result.presentation.status or ""
        if status == "SUCCESS":
            return result
        name = ".".join(result.name_tokens)
        if self._engine.shutting_down:
            raise recipe_api.CancelledBuild(f"The build was cancelled: Step('{name}')\n")
        raise _ERRORS.get(status, recipe_api.InfraFailure)(name, result)

    @contextlib.contextmanager
    def nest(self, name: str, status: str = "worst") -> Iterator[StepPresentation]:
        """Makes the steps inside children of one step, which takes their worst or last status."""
        assert status in ("worst", "last"), f"{status!r} is neither 'worst' nor 'last'"
        with self._engine.parent_step(name) as (parent, children):
            try:
                yield parent
            except BaseException as error:
                parent.status = parent.status or _status_of(error)
                raise
            counted = children if status == "worst" else children[-1:]
            statuses = [child.status for child in counted]
            parent.status = parent.status or max(statuses, key=STATUSES.index, default="SUCCESS")

    @property
    def active_result(self) -> StepData:
        if not self._engine.active_step:
            raise ValueError("no step is active")
        return self._engine.active_step

    def close_non_nest_step(self) -> None:
        self._engine.close_leaf()


def _arguments(cmd: list[Any]) -> list[str | Placeholder]:
    if not isinstance(cmd, list):
        raise ValueError(f"cmd must be a list, got {cmd!r}")
    for argument in cmd:
        if not isinstance(argument, (str, int, Path, Placeholder)):
            raise ValueError(f"an argument of {type(argument)} is not permitted. cmd is {cmd!r}")
    outputs = [argument.label for argument in cmd if isinstance(argument, OutputPlaceholder)]
    if len(set(outputs)) < len(outputs):
        raise ValueError(f"give these placeholders different names: {outputs}")
    return [argument if isinstance(argument, Placeholder) else str(argument) for argument in cmd]


def _status_of(error: BaseException) -> str:
    if isinstance(error, recipe_api.CancelledBuild) or getattr(error, "was_cancelled", False):
        return "CANCELED"
    return next((key for key, kind in _ERRORS.items() if isinstance(error, kind)), "EXCEPTION")
