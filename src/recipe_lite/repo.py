"""Finds the recipes and modules of a repository, and loads a recipe's source."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from recipe_lite.errors import Unsupported, UsageError, did_you_mean

ENGINE = "recipe_engine"


@dataclass
class Recipe:
    name: str
    path: Path
    module: str | None = None
    """The module that this recipe is a test or an example of."""

    @property
    def expectation_dir(self) -> Path:
        return self.path.with_suffix(".expected")

    @cached_property
    def symbols(self) -> dict[str, Any]:
        symbols: dict[str, Any] = {"__file__": str(self.path)}
        exec(compile(self.path.read_bytes(), self.path, "exec", dont_inherit=True), symbols)
        for required in ("RunSteps", "GenTests"):
            if required not in symbols:
                raise UsageError(f"{self.path} must define a function {required}")
        return symbols


class Repo:
    """The repository that holds `config_path`, its infra/config/recipes.cfg."""

    def __init__(self, config_path: Path) -> None:
        try:
            self.config: dict[str, Any] = json.loads(config_path.read_bytes())
            self.name: str = self.config["repo_name"]
        except OSError as error:
            raise UsageError(f"cannot read {config_path}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{config_path} must be JSON with a repo_name: {error}") from error
        for dependency in sorted(set(self.config.get("deps", ())) - {ENGINE}):
            raise Unsupported(f"dependencies on other repositories ({dependency})")
        if self.config.get("recipes_path"):
            raise Unsupported("recipes_path in recipes.cfg")

        self.root = Path(os.path.abspath(config_path)).parent.parent.parent
        self.modules = {
            marker.parent.name: marker.parent
            for marker in sorted(self.root.glob("recipe_modules/*/__init__.py"))
        }
        self.recipes = {
            recipe_name: Recipe(recipe_name, path, module)
            for folder, prefix, module in self.recipe_folders()
            for path in files_under(folder, ".py")
            for recipe_name in [prefix + path.relative_to(folder).as_posix()[: -len(".py")]]
        }

    def recipe_folders(self) -> Iterator[tuple[Path, str, str | None]]:
        """Yields each folder of recipes, the prefix of their names, and their module."""
        yield self.root / "recipes", "", None
        for module, folder in self.modules.items():
            for kind in ("examples", "run", "tests"):
                yield folder / kind, f"{module}:{kind}/", module

    def recipe(self, name: str) -> Recipe:
        if name not in self.recipes:
            raise UsageError(f"no recipe is named {name!r}; {did_you_mean(name, self.recipes)}")
        return self.recipes[name]


def files_under(
    folder: Path, suffix: str | tuple[str, ...], skip: tuple[str, ...] = (".expected", ".resources")
) -> Iterator[Path]:
    """Yields files in a fixed order, leaving out the folders whose names end in `skip`."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.endswith(skip))
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(suffix))
