from typing import Any

from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import recipe_api

from .base import Codebase
from .cmake import CMakeProject
from .fuchsia import Fuchsia
from .recorded import RecordedProject
from .several import Several


class CodebaseApi(recipe_api.RecipeApi):
    def kind(self, props: InputProperties) -> Any:
        """The class of the code base that the recipe's properties select. It runs no step."""
        if props.manifest:
            return Fuchsia
        if props.code_bases:
            return Several
        return RecordedProject if props.build_command else CMakeProject

    def checkout(self, props: InputProperties) -> Codebase:
        """The checkout stage: fetches the code base that the recipe's properties select."""
        with self.m.step.nest("checkout") as stage:
            codebase = self.kind(props)(self.m, props)
            stage.step_text = codebase.revision
            stage.properties["got_revision"] = codebase.revision
        return codebase
