"""The folder and the environment of the steps inside a `with api.context(...)`."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from recipe_lite.errors import no_options
from recipe_lite.modules import BuiltinApi
from recipe_lite.public.config_types import Path

# `%(NAME)s` in a value stands for an inherited variable, so a percent sign must be doubled.
_ENV_VALUE = re.compile(r"(?:[^%]|%%|%\([^)]*\)s)*")


class API(BuiltinApi):
    @contextlib.contextmanager
    def __call__(
        self,
        cwd: Path | None = None,
        env_prefixes: Mapping[str, Sequence[Any]] | None = None,
        env_suffixes: Mapping[str, Sequence[Any]] | None = None,
        env: Mapping[str, Any] | None = None,
        infra_steps: bool | None = None,
        **other: Any,
    ) -> Iterator[None]:
        no_options("api.context", other)
        if not isinstance(cwd, Path | None):
            raise TypeError(f"cwd must be a Path, not {cwd!r}")
        values = {key: None if value is None else str(value) for key, value in (env or {}).items()}
        for key, value in values.items():
            if value and not _ENV_VALUE.fullmatch(value):
                raise ValueError(f"write %% for a percent sign in env[{key!r}]: {value!r}")

        outer = self._engine.context
        prefixes, suffixes = dict(outer.env_prefixes), dict(outer.env_suffixes)
        for key, paths in (env_prefixes or {}).items():
            prefixes[key] = (*paths, *prefixes.get(key, ()))
        for key, paths in (env_suffixes or {}).items():
            suffixes[key] = (*suffixes.get(key, ()), *paths)
        inner = replace(
            outer,
            cwd=cwd or outer.cwd,
            env={**outer.env, **values},
            env_prefixes={key: paths for key, paths in prefixes.items() if paths},
            env_suffixes={key: paths for key, paths in suffixes.items() if paths},
            infra_steps=outer.infra_steps if infra_steps is None else infra_steps,
        )
        with self._engine.within(inner):
            yield

    @property
    def cwd(self) -> Path | None:
        return self._engine.context.cwd

    @property
    def env(self) -> dict[str, str | None]:
        return dict(self._engine.context.env)

    @property
    def infra_step(self) -> bool:
        return self._engine.context.infra_steps
