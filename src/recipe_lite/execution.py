"""Runs a recipe for real."""

import contextlib
import fcntl
import json
import os
import shlex
import signal
import sys
import time
import traceback
from collections import defaultdict
from pathlib import Path
from typing import Any, TextIO

from recipe_lite import loader
from recipe_lite.console import Console, duration
from recipe_lite.engine import Command, Context, Engine, Result
from recipe_lite.errors import Unsupported, UsageError, describe, short_path
from recipe_lite.processes import Job
from recipe_lite.public.step_data import ExecutionResult, StepData
from recipe_lite.repo import Recipe, Repo

_GRACE_S = 10.0
"""How long a step has between SIGTERM and SIGKILL."""
_QUIET_S = 0.5
"""How long a step may run without output before it is shown as running."""


def run_recipe(repo: Repo, recipe: Recipe, properties: dict[str, Any], workdir: Path) -> Result:
    """Runs `recipe`, showing its steps on standard error. No process of a step outlives this."""
    log_path = workdir / "recipe.log"
    with _claim(log_path) as log:
        console = Console(log)
        console.record(f"properties: {json.dumps(properties)}")
        engine = _RealRun(properties | {"recipe": recipe.name}, workdir, console)
        started = time.monotonic()
        try:
            result = engine.run(lambda: loader.run_steps(repo, recipe, engine))
        finally:
            engine.stop_leftovers()
        if result.crash:
            console.record("".join(traceback.format_exception(result.crash)))
            result = Result(result.status, f"The recipe crashed at {describe(result.crash)}")
        took = duration(time.monotonic() - started)
        console.note(f"\n{result.status} after {took}. Full log: {short_path(log_path)}\n")
        console.record(result.summary)
    return result


def _claim(log_path: Path) -> TextIO:
    """Opens the log. Its lock keeps a second run out of the same folder."""
    try:
        log_path.parent.mkdir(parents=True, exist_ok=True)
        log = log_path.open("a", encoding="utf-8", errors="backslashreplace")
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        cause = "another run is using it" if isinstance(error, BlockingIOError) else error.strerror
        raise UsageError(
            f"cannot work in {log_path.parent}: {cause}. Choose another folder with --workdir"
        ) from error
    log.truncate(0)
    return log


class _RealRun(Engine):
    def __init__(self, properties: dict[str, Any], workdir: Path, console: Console) -> None:
        # Python would otherwise hold a step's output back, since it writes to a pipe.
        super().__init__(properties, os.environ | {"PYTHONUNBUFFERED": "1"}, None)
        self.start_dir = str(workdir)
        self._console = console
        self._started: list[float] = []
        self._command_ended: float | None = None
        self._leftovers: list[Job] = []
        self._interrupts = 0
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT:
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, self._interrupted)

    def _interrupted(self, number: int, frame: object) -> None:
        self.shutting_down = True
        self._interrupts += 1
        if self._interrupts > 2:  # The recipe's own code is stuck.
            raise KeyboardInterrupt

    def sleep(self, seconds: float) -> None:
        self._console.note(f"Waiting {duration(seconds)}")
        until = time.monotonic() + seconds
        while not self.shutting_down and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))

    def stop_leftovers(self) -> None:
        """Ends what steps left running in the background, which later steps may have needed."""
        for job in self._leftovers:
            self._stop(job)

    def _stop(self, job: Job) -> None:
        job.stop(_GRACE_S, hurry=lambda: self._interrupts > 1)

    def _opened(self, step: StepData, command: Command | None) -> None:
        self._console.begin(step.name_tokens[-1])
        self._started.append(time.monotonic())

    def _closed(self, step: StepData) -> None:
        shown = step.presentation
        notes = [shown.step_summary_text, shown.step_text]
        if step.exc_result.had_timeout:
            notes.append("timed out")
        elif step.retcode and shown.status != "SUCCESS" and not step.exc_result.was_cancelled:
            notes.append(f"exit code {step.retcode}")
        status = "CANCELED" if step.exc_result.was_cancelled else shown.status or "SUCCESS"
        took_s = (self._command_ended or time.monotonic()) - self._started.pop()
        self._command_ended = None
        self._console.end(status, took_s, "; ".join(filter(None, notes)))
        for name, lines in shown._log_lines():
            self._console.record("\n    ".join([f"log {name}:", *lines]))
        for kind, values in ("link", shown.links), ("property", shown.properties):
            for name, value in values.items():
                self._console.record(f"{kind} {name}: {value}")

    def _execute(
        self, step: StepData, command: Command, argv: list[str], streams: dict[str, str]
    ) -> ExecutionResult:
        if not argv:
            return ExecutionResult(retcode=0)
        if argv[0] == "vpython3":
            if any(argument.startswith("-vpython") for argument in argv[1:2]):
                raise Unsupported(f"vpython3 {argv[1]}")
            argv = [getattr(sys, "_base_executable", sys.executable), *argv[1:]]
        cwd = str(command.context.cwd or self.start_dir)
        self._console.record(f"$ cd {shlex.quote(cwd)} && {shlex.join(argv)}")
        try:
            with contextlib.ExitStack() as stack:
                files = {
                    stream: stack.enter_context(open(path, "rb" if stream == "stdin" else "wb"))
                    for stream, path in streams.items()
                }
                env = self._environment(command.context)
                job = Job(argv, cwd, env, files, self._console.output)
        except OSError as error:
            name = error.filename or argv[0]
            step.presentation.step_text = f"cannot start: {name}: {error.strerror}"
            return ExecutionResult(had_exception=True)
        self._leftovers.append(job)
        outcome = self._supervise(job, command)
        self._command_ended = time.monotonic()
        if not job.finish():
            self._leftovers.remove(job)
        return outcome

    def _supervise(self, job: Job, command: Command) -> ExecutionResult:
        started = time.monotonic()
        deadline = command.context.deadline or float("inf")
        limit_s = min(command.timeout_s or float("inf"), deadline - time.time())
        while job.returncode is None:
            elapsed_s = time.monotonic() - started
            if elapsed_s > _QUIET_S:
                self._console.announce()
            if cancelled := self.shutting_down:
                self._console.note("Stopping. Press Ctrl-C again to kill at once.")
            if cancelled or elapsed_s > limit_s:
                self._stop(job)
                # No exit code, or a step that exits with 0 when told to stop would pass.
                return ExecutionResult(had_timeout=not cancelled, was_cancelled=cancelled)
            job.wait_briefly()
        return ExecutionResult(job.returncode)

    def _environment(self, context: Context) -> dict[str, str]:
        env = dict(self.environ)
        inherited = defaultdict(str, self.environ)
        for name, value in context.env.items():
            if value is None:
                env.pop(name, None)
            else:
                env[name] = value % inherited
        for name in {*context.env_prefixes, *context.env_suffixes}:
            middle = [env[name]] if env.get(name) else []
            parts = [
                *context.env_prefixes.get(name, ()),
                *middle,
                *context.env_suffixes.get(name, ()),
            ]
            env[name] = os.pathsep.join(map(str, parts))
        return env
