from typing import Any

from recipe_engine import recipe_test_api
from recipe_engine.recipe_test_api import TestData

_CHECKOUT = {"manifest": "flower", "remote": "https://fuchsia.googlesource.com/integration"}


class CodebaseTestApi(recipe_test_api.RecipeTestApi):
    def fuchsia(self, *architectures: str, **more: Any) -> TestData:
        """The properties of a Fuchsia builder, by default for x64 alone."""
        wanted = {"architectures": list(architectures or ["x64"])}
        return self.m.properties(**(_CHECKOUT | wanted | more))

    def fuchsia_with_params(self, *architectures: str) -> TestData:
        """The same, with fint parameters from the checkout."""
        paths = {name: f"specs/{name}.textproto" for name in architectures}
        return self.m.properties(**_CHECKOUT, fint_params_paths=paths)

    def model_sizes(self, architecture: str, sizes: dict[str, int], stage: str = "") -> TestData:
        """What Fuchsia's build with the model links. Without it: zircon.elf, of 1,000,000 bytes."""
        step = f"{stage}fuchsia.{architecture}.model.check binary sizes"
        return self.override_step_data(step, self.m.fint.sizes(sizes))
