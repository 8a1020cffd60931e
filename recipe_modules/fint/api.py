import json
import re
from collections.abc import Mapping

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

    def build(
        self,
        fint: Path,
        checkout: Path,
        params_path: str,
        build_dir: Path,
        clang: Path,
        gn_args: Mapping[str, bool],
    ) -> None:
        """Builds with `clang`, and with `gn_args` in place of the parameters' own values.

        The parameters in the checkout are only read, so no build inherits from an earlier one.

        Raises:
            StepFailure: if GN or Ninja fails.
        """
        params = self.m.file.read_text(
            "read fint params", checkout / params_path, test_data=self.test_api.PARAMS
        )
        for name, value in gn_args.items():
            # fint sorts the arguments, so a second assignment would not reliably win.
            params = re.sub(rf'(?m)^[ \t]*gn_args:\s*"{name}\s*=[^"]*"', "", params).rstrip()
            params += f'\ngn_args: "{name} = {json.dumps(value)}"\n'
        folders = {
            "checkout_dir": checkout,
            "build_dir": build_dir,
            "cache_dir": self.m.path.cache_dir / "fint",
            "clang_toolchain_dir": clang,
        }
        context = "".join(
            f"{key}: {json.dumps(str(path), ensure_ascii=False)}\n" for key, path in folders.items()
        )
        static_file = self.m.infra.work_dir / "fint_static.textproto"
        context_file = self.m.infra.work_dir / "fint_context.textproto"
        self.m.file.write_text("write fint params", static_file, params)
        self.m.file.write_text(
            "write fint context", context_file, f"{context}skip_ninja_noop_check: true\n"
        )
        for command in ("set", "build"):
            self.m.step(
                f"fint {command}", [fint, command, "-static", static_file, "-context", context_file]
            )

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
