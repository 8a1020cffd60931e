"""The clock, which in simulation starts at a fixed time and ticks whenever it is read."""

import datetime
import time
from contextlib import AbstractContextManager
from dataclasses import replace

from recipe_lite.modules import BuiltinApi
from recipe_lite.public.recipe_api import StepFailure

DEPS = ["step"]


class API(BuiltinApi):
    _simulated_now = 1337000000.0

    def time(self) -> float:
        if not self._test_data.enabled:
            return time.time()
        self._simulated_now += 1.5
        return self._simulated_now

    def sleep(self, secs: float, with_step: bool | None = None) -> None:
        """Waits, and shows that as a step if it is for more than a minute."""
        shown = secs > 60 if with_step is None else with_step
        step = self.m.step.empty(f"sleep {int(secs)}") if shown or self._cancelled else None
        self._engine.sleep(secs)
        if step and self._cancelled:
            step.presentation.status = "CANCELED"

    def timeout(self, seconds: float | datetime.timedelta) -> AbstractContextManager[None]:
        """Sets one deadline for all the steps inside the `with`."""
        if isinstance(seconds, datetime.timedelta):
            seconds = seconds.total_seconds()
        if seconds < 0:
            raise StepFailure("`seconds` cannot be negative")
        context = self._engine.context
        deadline = min(self.time() + seconds, context.deadline or float("inf"))
        return self._engine.within(replace(context, deadline=deadline))

    @property
    def _cancelled(self) -> bool:
        return self._engine.shutting_down
