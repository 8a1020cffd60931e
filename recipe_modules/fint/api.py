import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from recipe_engine import recipe_api
from recipe_engine.config_types import Path

_BOOTSTRAP_TIMEOUT_S = 30 * 60


class FintApi(recipe_api.RecipeApi):
    def bootstrap(self, checkout: Path) -> Path:
        """Builds the checkout's own fint, and returns it."""
        fint = self.m.infra.work_dir / "fint"
        self.m.step(
            "bootstrap fint",
            [checkout / "tools/integration/bootstrap.sh", "-o", fint],
            infra_step=True,
            timeout=_BOOTSTRAP_TIMEOUT_S,
        )
        return fint

    def own_params(self, architecture: str) -> str:
        """Parameters for a release build of the product `core`, without remote execution."""
        return (
            "compilation_mode: COMPILATION_MODE_RELEASE\n"
            'product: "products/core.gni"\n'
            f'board: "boards/{architecture}.gni"\n'
            f"target_arch: {architecture.upper()}\n"
            "include_default_ninja_target: true\n"
        )

    def read_params(self, checkout: Path, path: str) -> str:
        """Returns the parameters in a file of the checkout.

        Raises:
            StepFailure: if there is no such file.
        """
        try:
            return self.m.file.read_text(
                "read fint params", checkout / path, test_data=self.test_api.PARAMS
            )
        except self.m.file.Error as error:
            raise self.m.step.StepFailure(
                f"Cannot read `{path}` in the checkout. Correct `fint_params_paths`, or set "
                "`architectures` in its place to use the recipe's own parameters."
            ) from error

    def build(
        self,
        fint: Path,
        checkout: Path,
        params: str,
        build_dir: Path,
        clang: Path,
        gn_args: Mapping[str, bool | str],
        run: Callable[[str, Sequence[Any]], object] | None = None,
    ) -> None:
        """Builds with `clang`, and with `gn_args` in place of the values in the text `params`.

        A value that is text is written as it is, as an expression of GN. `run` takes the name
        and the command of the step that builds, in the place of `step`.

        Raises:
            StepFailure: if GN or Ninja fails.
        """
        for name in gn_args:
            # fint sorts the arguments, so a second assignment would not reliably win.
            params = re.sub(
                rf'(?m)^[ \t]*gn_args:\s*"{name}\s*=(\\.|[^"\\])*"', "", params
            ).rstrip()
        for name, value in gn_args.items():
            expression = value if isinstance(value, str) else json.dumps(value)
            params += f"\ngn_args: {json.dumps(f'{name} = {expression}')}"
        folders = {
            "checkout_dir": checkout,
            "build_dir": build_dir,
            "clang_toolchain_dir": clang,
        }
        context = "".join(
            f"{key}: {json.dumps(str(path), ensure_ascii=False)}\n" for key, path in folders.items()
        )
        static_file = self.m.infra.work_dir / "fint_static.textproto"
        context_file = self.m.infra.work_dir / "fint_context.textproto"
        self.m.file.write_text("write fint params", static_file, f"{params}\n")
        self.m.file.write_text(
            "write fint context", context_file, f"{context}skip_ninja_noop_check: true\n"
        )
        files = ["-static", static_file, "-context", context_file]
        self.m.step("fint set", [fint, "set", *files])
        (run or self.m.step)("fint build", [fint, "build", *files])

    def binary_sizes(
        self, build_dir: Path, clang: Path, *, test_sizes: Mapping[str, int] | None = None
    ) -> dict[str, int]:
        """The text size of each binary that the build linked for Fuchsia, by path."""
        return self.m.step(
            "check binary sizes",
            ["vpython3", self.resource("binary_sizes.py"), clang / "bin/llvm-size", build_dir],
            stdout=self.m.json.output(),
            step_test_data=lambda: self.test_api.sizes(test_sizes or {"zircon.elf": 1_000_000}),
        ).stdout
