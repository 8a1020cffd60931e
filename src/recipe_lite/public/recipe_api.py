"""The base class of a module's API, and the exceptions by which steps fail."""

from typing import Any

from recipe_lite.errors import Unsupported
from recipe_lite.public.config_types import Path
from recipe_lite.public.recipe_test_api import Dependencies, ModuleTestData
from recipe_lite.public.step_data import StepData


class CancelledBuild(BaseException):
    """The whole run was interrupted. A recipe must not catch this."""


class StepFailure(Exception):
    """Takes a reason, or a step's name and its result."""

    _KIND = ""

    def __init__(self, name_or_reason: str, result: StepData | None = None) -> None:
        self.result = result
        self.name = name_or_reason if result else None
        self.exc_result = outcome = result.exc_result if result else None
        self.retcode = outcome and outcome.retcode
        self.had_timeout = outcome and outcome.had_timeout
        self.was_cancelled = outcome and outcome.was_cancelled
        self.reason = name_or_reason
        if result:
            notes = " (timeout)" * bool(self.had_timeout) + " (canceled)" * bool(self.was_cancelled)
            self.reason = f"{self._KIND}Step({self.name!r}){notes} (retcode: {self.retcode})"
        super().__init__(self.reason)


class StepWarning(StepFailure):
    _KIND = "Warning: "


class InfraFailure(StepFailure):
    _KIND = "Infra Failure: "


class _HasResources:
    def __init__(self, resources: Path, repo_root: Path) -> None:
        self.__resources = resources
        self.__repo_root = repo_root

    def resource(self, *pieces: str) -> Path:
        return self.__resources.joinpath(*pieces)

    def repo_resource(self, *pieces: str) -> Path:
        return self.__repo_root.joinpath(*pieces)


class RecipeApi(_HasResources):
    def __init__(
        self, *, module: Any, test_data: ModuleTestData, home: Path, repo_root: Path, engine: Any
    ) -> None:
        super().__init__(home / "resources", repo_root)
        self.m = Dependencies(f"module {module.name}")
        self.test_api: Any = None
        self._module = module
        self._test_data = test_data

    def initialize(self) -> None:
        """Called once `self.m` is filled."""

    def set_config(self, *args: Any, **kwargs: Any) -> None:
        raise Unsupported("set_config")


class RecipeScriptApi(_HasResources, Dependencies):
    """The `api` of RunSteps."""

    def __init__(self, resources: Path, repo_root: Path) -> None:
        _HasResources.__init__(self, resources, repo_root)
        Dependencies.__init__(self, "the recipe")
        self.m = self
