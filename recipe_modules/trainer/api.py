from typing import Any

from recipe_engine import recipe_api

from .base import Trainer
from .mlgo import Mlgo
from .mlinline import Mlinline


class TrainerApi(recipe_api.RecipeApi):
    def prepare(self, props: Any, codebase: Any) -> Trainer:
        """The toolchain stage: sets up the trainer that the properties select, and its Clang."""
        kind = {"mlgo": Mlgo, "mlinline": Mlinline}[props.trainer or codebase.default_trainer]
        with self.m.step.nest("toolchain"):
            return kind(self.m, props, codebase)
