"""Installing packages with the `cipd` client."""

import hashlib
from typing import Any, NamedTuple

from recipe_lite.errors import Unsupported, no_attribute
from recipe_lite.modules import BuiltinApi
from recipe_lite.public.config_types import Path
from recipe_lite.public.recipe_api import InfraFailure, StepFailure
from recipe_lite.public.recipe_test_api import RecipeTestApi, StepTestData

DEPS = ["context", "file", "json", "path", "platform", "raw_io", "step"]

_ARCHITECTURES = {
    ("intel", 32): "386",
    ("intel", 64): "amd64",
    ("arm", 32): "armv6l",
    ("arm", 64): "arm64",
}


class Pin(NamedTuple):
    package: str
    instance_id: str


class EnsureFile:
    def __init__(self) -> None:
        self.packages: dict[str, list[tuple[str, str]]] = {}

    def add_package(self, name: str, version: str, subdir: str = "") -> "EnsureFile":
        self.packages.setdefault(subdir, []).append((name, version))
        return self

    def render(self) -> str:
        lines = []
        for subdir, packages in sorted(self.packages.items()):
            lines += [f"@Subdir {subdir}"] if subdir else []
            lines += map(" ".join, packages)
        return "\n".join(lines)

    def __getattr__(self, name: str) -> Any:
        no_attribute("EnsureFile", name)


class API(BuiltinApi):
    EnsureFile = EnsureFile
    Pin = Pin
    executable = "cipd"

    class Error(InfraFailure):
        def __init__(self, step_name: str, message: str) -> None:
            super().__init__(f"CIPD({step_name!r}) failed with: {message}")

    def initialize(self) -> None:
        self._installed: dict[tuple[str, str], StepFailure | None] = {}

    @property
    def platform(self) -> str:
        host = self.m.platform
        return f"{host.name}-{_ARCHITECTURES[host.arch, host.bits]}"

    def make_link(self, package: str, version: str) -> str:
        return f"https://chrome-infra-packages.appspot.com/p/{package}/+/{version}"

    def ensure(self, root: Path, ensure_file: Any, name: str = "ensure_installed") -> Any:
        """Installs the packages under `root`, and returns their pins for each subfolder."""
        if not isinstance(ensure_file, EnsureFile):
            raise Unsupported("api.cipd.ensure with a path for its ensure file")
        argv = [self.executable, "ensure", "-root", root]
        argv += ["-ensure-file", self.m.raw_io.input(ensure_file.render()), "-max-threads", "0"]
        step = self.m.step(
            name,
            [*argv, "-json-output", self.m.json.output()],
            infra_step=True,
            raise_on_failure=False,
            step_test_data=lambda: self.test_api.example_ensure(ensure_file),
        )
        reply = step.json.output or {}
        if step.presentation.status != "SUCCESS" and "error" in reply:
            raise self.Error(name, reply["error"])
        self.m.step.raise_on_failure(step)
        return {subdir: [Pin(**pin) for pin in pins] for subdir, pins in reply["result"].items()}

    def ensure_tool(self, package: str, version: str, executable_path: str | None = None) -> Path:
        """Installs a package once in a run, and returns the path of its program."""
        names = [name for name in package.split("/") if "${" not in name]
        version_hash = hashlib.sha256(version.encode()).hexdigest()
        folder = self.m.path.start_dir.joinpath("cipd_tool", *names, version_hash)
        if (package, version) not in self._installed:
            try:
                with self.m.step.nest(f"install {'/'.join(names)}"):
                    self.m.file.ensure_directory("ensure package directory", folder)
                    self.ensure(folder, EnsureFile().add_package(package, version))
                self._installed[package, version] = None
            except StepFailure as failure:
                # LUCI's engine never tries a failed installation again.
                self._installed[package, version] = failure
        if remembered := self._installed[package, version]:
            raise remembered
        return folder / (executable_path or names[-1])


class TEST_API(RecipeTestApi):
    def make_pin(self, package_name: str, version: str | None = None) -> dict[str, str]:
        if not version:
            version = "40-chars-fake-of-the-package-instance_id"
        elif len(version) != 40:
            version = f"resolved-instance_id-of-{version}".ljust(40, "-")[:40]
        package = package_name.replace("${platform}", "resolved-platform")
        return {"package": package, "instance_id": version}

    def example_ensure(self, ensure_file: EnsureFile) -> StepTestData:
        pins = {
            subdir: [self.make_pin(*package) for package in sorted(packages)]
            for subdir, packages in ensure_file.packages.items()
        }
        return self.m.json.output({"result": pins})

    def example_error(self, error: str, retcode: int = 1) -> StepTestData:
        return self.m.json.output({"result": None, "error": error}, retcode=retcode)
