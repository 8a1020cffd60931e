import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from recipe_engine import recipe_api

_INSTALL_TIMEOUT_S = 30 * 60
_GATE_FAILED = 1


class Call(NamedTuple):
    """A command that a Task asks for. The first five are as for calling the module."""

    name: str
    command: str
    inputs: Sequence[Any]
    options: Mapping[str, Any]
    wraps: Sequence[str] = ()
    cwd: Any = None
    env: Mapping[str, str] = {}
    path: Sequence[str] = ()  # Goes in front of PATH.


# Yields each command in turn, and is sent its answer.
Task = Generator[Call, Any, None]


class ToolkitApi(recipe_api.RecipeApi):
    _python = ""

    def __call__(
        self, name: str, command: str, *inputs: Any, wraps: Sequence[str] = (), **options: Any
    ) -> dict[str, Any]:
        """Runs `mlinline COMMAND INPUTS --OPTIONS` as the step `name`, and returns its JSON.

        An option is left out if it is empty or zero, repeated if it is a list, and bare if it is
        True. A failed gate or a difference turns the step red, but is an answer like any other.
        `wraps` is a command for the toolkit to run. It goes last, after `--`.

        Raises:
            StepFailure: with the toolkit's own message, on bad input.
        """
        source = self.repo_resource("src")
        if wraps:
            start, env = self._isolated, self._env
        else:
            start, env = ["-m", "mlinline"], {**self._env, "PYTHONPATH": source}
        cmd = [self.install(), *start, *_words(Call(name, command, inputs, options, wraps))]
        with self.m.context(env=env):
            step = self.m.step(
                name,
                cmd,
                raise_on_failure=False,
                stdout=self.m.json.output(),
                step_test_data=lambda: self.test_api.answer(command),
            )
        answer = step.stdout or {}
        if "error" in answer:
            raise self.m.step.StepFailure(f"mlinline {command}: {answer['error']}")
        if not (answer and step.retcode == _GATE_FAILED):
            self.m.step.raise_on_failure(step)
        return answer

    def perform(self, tasks: Mapping[str, Task]) -> None:
        """Runs tasks to their ends. The next commands of all of them run side by side, as one step.

        Raises:
            StepFailure: with the key of the task that failed, if that is not empty.
        """
        answers: dict[str, Any] = dict.fromkeys(tasks)
        while answers:
            calls = {}
            for key, answer in answers.items():
                with self._naming(key), contextlib.suppress(StopIteration):
                    calls[key] = tasks[key].send(answer)
            answers = (
                self._together(calls)
                if len(calls) > 1
                else {k: self._alone(k, c) for k, c in calls.items()}
            )

    @contextlib.contextmanager
    def _naming(self, key: str) -> Iterator[None]:
        try:
            yield
        except self.m.step.StepFailure as failure:
            failure.reason = f"`{key}`: {failure.reason}" if key else failure.reason
            raise

    def _alone(self, key: str, call: Call) -> dict[str, Any]:
        # The engine expands %(NAME)s in a variable's value.
        env = {name: value.replace("%", "%%") for name, value in call.env.items()}
        prefixes = {"PATH": list(call.path)} if call.path else {}
        with self._naming(key), self.m.context(cwd=call.cwd, env=env, env_prefixes=prefixes):
            return self(call.name, call.command, *call.inputs, wraps=call.wraps, **call.options)

    def _together(self, calls: Mapping[str, Call]) -> dict[str, Any]:
        rows = [
            {
                "label": key,
                "cmd": list(map(str, [self.install(), *self._isolated, *_words(call)])),
                "cwd": call.cwd and str(call.cwd),
                "env": dict(call.env),
                "path": list(call.path),
            }
            for key, call in calls.items()
        ]
        with self.m.context(env=self._env):
            step = self.m.step(
                ", ".join(dict.fromkeys(call.name for call in calls.values())),
                [self.install(), self.resource("together.py"), self.m.json.input(rows)],
                stdout=self.m.json.output(),
                step_test_data=lambda: self.test_api.together(*(c.command for c in calls.values())),
            )
        answers = dict(zip(calls, step.stdout, strict=True))
        for key, answer in answers.items():
            if "error" in answer:
                step.presentation.status = self.m.step.FAILURE
                raise self.m.step.StepFailure(
                    f"`{key}`: mlinline {calls[key].command}: {answer['error']}"
                )
        return answers

    @property
    def _isolated(self) -> list[Any]:
        return ["-I", self.resource("isolated.py"), self.repo_resource("src")]

    def judge(
        self, name: str, candidates: Mapping[str, Mapping[str, Any]], **options: Any
    ) -> dict[str, Any]:
        """Has the toolkit's gate judge sizes that were measured elsewhere, and returns its JSON.

        Args:
            name: The step's.
            candidates: The fields of each, as in a table of docs/formats.md. One is "baseline".
                Of two others with equal sizes, the earlier wins.
            options: Of `mlinline judge`.

        Raises:
            StepFailure: if that is no such table.
        """
        rows = [{"name": each, **fields} for each, fields in candidates.items()]
        table = self.m.json.input({"format_version": 1, "candidates": rows})
        return self(name, "judge", table, **options)

    def install(self) -> str:
        """Makes the toolkit's environment, unless this run already has. Returns its Python.

        Raises:
            InfraFailure: if uv or the pinned packages cannot be had.
        """
        self._python = self._python or self._install()
        return self._python

    @property
    def _env(self) -> dict[str, Any]:
        # A builder keeps a named cache between builds. A user has a cache of their own.
        if self.m.infra.on_builder:
            return {"MLINLINE_CACHE": self.m.path.cache_dir / "mlinline"}
        return {}

    def _install(self) -> str:
        cmd = ["vpython3", self.repo_resource("tools", "bootstrap.py"), "toolkit"]
        if self.m.infra.on_builder:
            folder = self.m.infra.work_dir / "uv"
            self.m.cipd_util.install("install uv", folder, {"": [self.m.pins("uv")]})
            cmd += ["--uv", folder / "uv"]
        with self.m.context(env=self._env):
            return self.m.infra.retry(
                lambda: self.m.step(
                    "install toolkit",
                    cmd,
                    timeout=_INSTALL_TIMEOUT_S,
                    stdout=self.m.raw_io.output_text(),
                    step_test_data=self.test_api.installed,
                )
            ).stdout.strip()


def _words(call: Call) -> list[Any]:
    wrapped = ["--", *call.wraps] if call.wraps else []
    return [*call.command.split(), *call.inputs, *_flags(call.options), "--json", *wrapped]


def _flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for key, value in options.items():
        flag = f"--{key.replace('_', '-')}"
        if value is True:
            flags.append(flag)
        elif isinstance(value, list):
            flags += [f"{flag}={item}" for item in value]
        elif value:
            flags.append(f"{flag}={value}")
    return flags
