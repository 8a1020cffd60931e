"""Builds the `api` that RunSteps and GenTests are given, from the modules in their DEPS."""

import functools
import importlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from google.protobuf import json_format

from recipe_lite.engine import Engine
from recipe_lite.errors import Unsupported, UsageError, did_you_mean
from recipe_lite.public.config_types import Path
from recipe_lite.public.recipe_api import RecipeApi, RecipeScriptApi
from recipe_lite.public.recipe_test_api import ModuleTestData, RecipeTestApi
from recipe_lite.repo import ENGINE, Recipe, Repo


@dataclass(frozen=True, eq=False)
class Module:
    """A recipe module's classes and settings. Each run makes its own instances."""

    repo_name: str
    name: str
    symbols: Mapping[str, Any]
    deps: Mapping[str, "Module"]
    api: type[RecipeApi]
    test_api: type[RecipeTestApi]

    @property
    def property_key(self) -> str:
        return f"${self.repo_name}/{self.name}"


_being_loaded: list[str] = []


@functools.cache
def load_module(repo: Repo, repo_name: str, name: str) -> Module:
    if repo_name == ENGINE:
        package = f"recipe_lite.modules.{name}"
        if name.startswith("_") or not find_spec(package):
            raise Unsupported(f"the module {ENGINE}/{name}")
    elif repo_name == repo.name and name in repo.modules:
        package = f"RECIPE_MODULES.{repo_name}.{name}"
    else:
        hint = did_you_mean(f"{repo_name}/{name}", (f"{repo.name}/{n}" for n in repo.modules))
        raise UsageError(f"DEPS names {repo_name}/{name}, which does not exist; {hint}")
    if package in _being_loaded:
        cycle = " -> ".join(each.rpartition(".")[2] for each in [*_being_loaded, package])
        raise UsageError(f"modules must not depend on each other in a cycle: {cycle}")

    symbols = vars(importlib.import_module(package))
    _being_loaded.append(package)
    try:
        deps = _deps(repo, repo_name, symbols)
    finally:
        _being_loaded.pop()
    api = symbols.get("API") or _subclass_in(package, "api", RecipeApi)
    if not api:
        raise UsageError(f"module {name} needs an api.py with a subclass of RecipeApi")
    test_api = symbols.get("TEST_API") or _subclass_in(package, "test_api", RecipeTestApi)
    return Module(repo_name, name, symbols, deps, api, test_api or RecipeTestApi)


def _subclass_in(package: str, file: str, base: type) -> Any:
    if not (hasattr(sys.modules[package], "__path__") and find_spec(f"{package}.{file}")):
        return None
    values = vars(importlib.import_module(f"{package}.{file}")).values()
    return next((v for v in values if isinstance(v, type) and base in v.__mro__[1:]), None)


def _deps(repo: Repo, repo_name: str, symbols: Mapping[str, Any]) -> dict[str, Module]:
    declared = symbols.get("DEPS") or ()
    if isinstance(declared, type) or "TEST_DEPS" in symbols:
        raise Unsupported("DEPS as a dataclass, or TEST_DEPS")
    if isinstance(symbols.get("PROPERTIES"), dict):
        raise Unsupported("PROPERTIES as a dict rather than a proto")
    if not isinstance(declared, dict):
        declared = {target.rpartition("/")[2]: target for target in declared}
    return {
        alias: load_module(repo, owner or repo_name, name)
        for alias, target in declared.items()
        for owner, _, name in [target.rpartition("/")]
    }


def direct_deps(repo: Repo, recipe: Recipe) -> dict[str, Module]:
    return _deps(repo, repo.name, recipe.symbols)


def all_deps(deps: Mapping[str, Module]) -> list[Module]:
    """Returns every module that `deps` reach, each after those that it depends on."""
    ordered: dict[Module, None] = {}

    def visit(module: Module) -> None:
        if module not in ordered:
            for dependency in module.deps.values():
                visit(dependency)
            ordered[module] = None

    for module in deps.values():
        visit(module)
    return list(ordered)


def _wire(holder: Any, deps: Mapping[str, Module], instances: Mapping[Module, Any]) -> None:
    vars(holder).update({alias: instances[module] for alias, module in deps.items()})


def _test_apis(deps: Mapping[str, Module]) -> dict[Module, RecipeTestApi]:
    instances: dict[Module, RecipeTestApi] = {}
    for module in all_deps(deps):
        instances[module] = module.test_api(module)
        _wire(instances[module].m, {**module.deps, module.name: module}, instances)
    return instances


def make_test_api(repo: Repo, recipe: Recipe) -> RecipeTestApi:
    deps = direct_deps(repo, recipe)
    api = RecipeTestApi(None)
    _wire(api, deps, _test_apis(deps))
    return api


def run_steps(repo: Repo, recipe: Recipe, engine: Engine) -> Any:
    """Instantiates the recipe's modules, and returns what its RunSteps returns."""
    test = engine.test
    root = Path(f"RECIPE_REPO[{repo.name}]" if test else str(repo.root))
    deps = direct_deps(repo, recipe)
    test_apis = _test_apis(deps)
    instances: dict[Module, RecipeApi] = {}
    for module in test_apis:
        properties = engine.properties.get(module.property_key, {})
        if properties and module.repo_name == ENGINE and "PROPERTIES" not in module.symbols:
            raise Unsupported(f"the property {module.property_key}")
        instance = instances[module] = module.api(
            *_arguments(module.symbols, properties, engine),
            module=module,
            test_data=test.mod_data[module.name] if test else ModuleTestData(enabled=False),
            home=Path(f"RECIPE_MODULE[{module.repo_name}::{module.name}]")
            if test
            else root / "recipe_modules" / module.name,
            repo_root=root,
            engine=engine,
        )
        instance.test_api = test_apis[module]
        _wire(instance.m, {**module.deps, module.name: module}, instances)
        instance.initialize()

    resources = recipe.path.with_suffix(".resources")
    api = RecipeScriptApi(
        Path(f"RECIPE[{repo.name}::{recipe.name}].resources" if test else str(resources)), root
    )
    _wire(api, deps, instances)
    return recipe.symbols["RunSteps"](api, *_arguments(recipe.symbols, _global(engine), engine))


def _global(engine: Engine) -> dict[str, Any]:
    return {key: value for key, value in engine.properties.items() if not key.startswith("$")}


def _arguments(symbols: Mapping[str, Any], own: Any, engine: Engine) -> Iterator[Any]:
    """Yields the property messages that a recipe or a module has declared, in LUCI's order."""
    sources = {
        "PROPERTIES": lambda: own,
        "GLOBAL_PROPERTIES": lambda: _global(engine),
        "ENV_PROPERTIES": lambda: {key.upper(): value for key, value in engine.environ.items()},
    }
    for symbol, values in sources.items():
        if message := symbols.get(symbol):
            yield json_format.ParseDict(values(), message(), ignore_unknown_fields=True)
