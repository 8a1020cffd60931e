import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from recipe_engine import recipe_api
from recipe_engine.config_types import Path

T = TypeVar("T")

_ATTEMPTS = 3
# Buildbucket refuses a longer summary.
SUMMARY_BYTES = 4000


def shorten(text: str, most_bytes: int) -> str:
    """Returns `text`, or as much of its start as fits in `most_bytes` of UTF-8 with "..."."""
    data = text.encode(errors="replace")
    if len(data) <= most_bytes:
        return text
    return f"{data[: most_bytes - 3].decode(errors='ignore')}..."


class InfraApi(recipe_api.RecipeApi):
    @property
    def on_builder(self) -> bool:
        """Whether Buildbucket or led started this build, so that LUCI's services are at hand."""
        return bool(self.m.buildbucket.build.builder.bucket) or self.m.led.launched_by_led

    @property
    def work_dir(self) -> Path:
        """The folder of everything that this run checks out and builds."""
        return self.m.path.start_dir / "clang_ml_training"

    @property
    def store_dir(self) -> Path:
        """The folder that stands in for CAS and CIPD off a builder. It outlives the run."""
        return self.m.path.start_dir / "store"

    @property
    def kept_dir(self) -> Path:
        """A folder for what spares the next run work: in a builder's named cache, or the store."""
        return self.m.path.cache_dir / "mlinline" if self.on_builder else self.store_dir

    def clear_work_dir(self) -> None:
        """Starts from an empty work folder, as a builder does."""
        self.m.file.rmtree("clear work folder", self.work_dir)
        self.m.file.ensure_directory("make work folder", self.work_dir)

    def user_path(self, path: str) -> str:
        """Makes a path from a property absolute, as the user's shell would have."""
        return self.m.path.abspath(self.m.path.expanduser(path) if path[:2] == "~/" else path)

    @contextlib.contextmanager
    def showing_failure(self) -> Iterator[None]:
        """Puts the whole reason for a failure in a step, and cuts it to fit a builder's summary.

        A local run on LUCI's engine shows only that step.
        """
        try:
            yield
        except self.m.step.StepFailure as failure:
            if not failure.was_cancelled:
                self.m.step.empty(
                    "summary",
                    self.m.step.FAILURE,
                    log_text=failure.reason,
                    log_name="summary",
                    raise_on_failure=False,
                )
            if self.on_builder:
                failure.reason = shorten(failure.reason, SUMMARY_BYTES)
            raise

    def retry(self, action: Callable[[], T], advice: str = "") -> T:
        """Runs `action`'s steps as infrastructure steps, at most three times, with backoff.

        Raises:
            InfraFailure: from the last attempt, with `advice` as its reason if there is any; or at
                once if the build was cancelled.
        """
        attempt, pause_s = 1, 15 if self.on_builder else 1
        with self.m.context(infra_steps=True):
            while True:
                try:
                    return action()
                except self.m.step.InfraFailure as failure:
                    if failure.was_cancelled:
                        raise
                    if attempt == _ATTEMPTS:
                        failure.reason = advice or failure.reason
                        raise
                    self._forgive_last_step()
                self.m.time.sleep(pause_s)
                attempt, pause_s = attempt + 1, pause_s * 2

    def _forgive_last_step(self) -> None:
        """Keeps an attempt that will be repeated from turning its stage purple."""
        step = self.m.step.active_result
        if step and step.presentation.status:
            step.presentation.status = self.m.step.WARNING
