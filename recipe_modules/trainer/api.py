from typing import Any

from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import recipe_api

from .base import Trainer
from .mlgo import Mlgo
from .mlinline import Mlinline


class TrainerApi(recipe_api.RecipeApi):
    def kind(self, props: InputProperties) -> type[Trainer]:
        """The class of the trainer that the recipe's properties select. It runs no step."""
        name = props.trainer or self.m.codebase.kind(props).default_trainer
        return Mlgo if name == Mlgo.name else Mlinline

    def programs(self, props: InputProperties) -> list[str]:
        """The programs that the trainer expects to find on the machine."""
        return self.kind(props).programs(self.m)

    def fetch(self, props: InputProperties) -> None:
        """Downloads what the trainer runs, which `prepare` expects to be there.

        Raises:
            InfraFailure: if it cannot be had.
        """
        # Either trainer's report is written by the toolkit.
        self.m.toolkit.install()
        self.kind(props).fetch(self.m, props)

    def prepare(self, props: InputProperties, codebase: Any) -> Trainer:
        """The toolchain stage: sets up the trainer that the properties select, and its Clang."""
        with self.m.step.nest("toolchain"):
            return self.kind(props)(self.m, props, codebase)
