from collections.abc import Mapping, Sequence
from typing import Any

from recipe_engine import recipe_api

_INSTALL_TIMEOUT_S = 30 * 60
_GATE_FAILED = 1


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
            start, env = ["-I", self.resource("isolated.py"), source], self._env
        else:
            start, env = ["-m", "mlinline"], {**self._env, "PYTHONPATH": source}
        cmd = [
            self.install(),
            *start,
            *command.split(),
            *inputs,
            *_flags(options),
            "--json",
            *(["--", *wraps] if wraps else []),
        ]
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
