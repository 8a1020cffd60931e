"""Serves the three packages that recipes import: `recipe_engine`, `RECIPE_MODULES` and `PB`."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from recipe_lite import public
from recipe_lite.errors import Unsupported, no_attribute
from recipe_lite.protos import Protos
from recipe_lite.repo import ENGINE, Repo


def install(repo: Repo) -> None:
    """Makes the imports work for `repo`. A process serves one repository."""
    sys.modules[ENGINE] = public
    for entry in pkgutil.iter_modules(public.__path__):
        name = f"{ENGINE}.{entry.name}"
        module = sys.modules[name] = importlib.import_module(f"{public.__name__}.{entry.name}")
        vars(module)["__getattr__"] = functools.partial(no_attribute, name)
    vars(public)["__getattr__"] = functools.partial(no_attribute, ENGINE)
    finder: Any = _Finder(repo)
    sys.meta_path.insert(0, finder)


class _Finder:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._protos = Protos(repo)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith((f"{ENGINE}.", f"RECIPE_MODULES.{ENGINE}")):
            raise Unsupported(f"the import {name}")
        if name == "RECIPE_MODULES":
            return _package(name)
        if name == f"RECIPE_MODULES.{self._repo.name}":
            # Python's own finder takes over below this package.
            return _package(name, str(self._repo.root / "recipe_modules"))
        if name in self._protos.modules:
            loader: Any = self
            return ModuleSpec(name, loader, is_package=True)
        if name.partition(".")[0] == "PB":
            if any(module.startswith(f"{name}.") for module in self._protos.modules):
                return _package(name)
            raise Unsupported(f"the proto {name} (nor is it a .proto file of this repository)")
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._protos.populate(module)


def _package(name: str, *folders: str) -> ModuleSpec:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = list(folders)
    return spec
