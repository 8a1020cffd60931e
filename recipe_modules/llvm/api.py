import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from recipe_engine import recipe_api
from recipe_engine.config_types import Path

_REPOSITORY = "https://llvm.googlesource.com/llvm-project"

# CMake cache entries: a name, with its type if it has one, and a value.
Defines = Mapping[str, Any]


@dataclasses.dataclass
class SourceBuilder:
    """Builds with the prebuilt Clang of a Fuchsia checkout."""

    _m: Any
    _fuchsia: Path
    _tools: Path
    llvm_source: Path

    def source(self, pin_name: str) -> Path:
        """Checks out a pinned repository, and returns its folder."""
        folder = self._m.infra.work_dir / pin_name
        self._m.git.checkout(*self._m.pins(pin_name), folder)
        return folder

    def library(self, pin_name: str, defines: Defines, subdir: str = "") -> tuple[Path, Path]:
        """Builds and installs a pinned CMake project. Returns its source and its prefix."""
        build, prefix = (
            self._m.infra.work_dir / f"{pin_name}_{suffix}" for suffix in ("build", "install")
        )
        common = {
            "CMAKE_FIND_PACKAGE_PREFER_CONFIG:BOOL": "ON",
            "CMAKE_INSTALL_LIBDIR": "lib",
            "CMAKE_INSTALL_PREFIX:PATH": prefix,
            "CMAKE_POSITION_INDEPENDENT_CODE:BOOL": "ON",
        }
        with self._m.step.nest(pin_name):
            source = self.source(pin_name)
            self._configure(source / subdir, build, {**common, **defines})
            self._ninja("build", build, "install")
        return source, prefix

    def clang(
        self,
        name: str,
        defines: Defines,
        *,
        install_targets: Sequence[str] = (),
        cache: Path | None = None,
    ) -> Path:
        """Builds Fuchsia's Clang distribution into the folder `name`, and returns that folder.

        `cache` is one more file for CMake's -C.
        """
        prefix, build = self._m.infra.work_dir / name, self._m.infra.work_dir / f"{name}_build"
        common = {
            "CMAKE_INSTALL_PREFIX": "",
            "LLVM_ENABLE_LTO": "OFF",
            "LINUX_x86_64-unknown-linux-gnu_SYSROOT": self.sysroot,
            "LINUX_aarch64-unknown-linux-gnu_SYSROOT": self.sysroot,
            "FUCHSIA_SDK": self._tools / "sdk",
        }
        caches = ["-C", self.llvm_source / "clang/cmake/caches/Fuchsia-stage2.cmake"]
        caches += ["-C", cache] if cache else []
        # A cache file reads the defines, so it comes after them.
        self._configure(self.llvm_source / "llvm", build, {**common, **defines}, *caches)
        self._ninja("build", build, "toolchain-distribution")
        with self._m.context(env={"DESTDIR": prefix}):
            self._ninja("install", build, "install-toolchain-distribution", *install_targets)
        self._m.step(
            "generate runtimes.json",
            [
                "vpython3",
                self._fuchsia / "scripts/clang/generate_runtimes.py",
                f"--clang-prefix={prefix}",
                f"--sdk-dir={self._tools / 'sdk'}",
                f"--build-id-dir={prefix / 'lib/.build-id'}",
            ],
            stdout=self._m.raw_io.output_text(
                leak_to=prefix / "lib/runtime.json", add_output_log=True
            ),
        )
        return prefix

    @property
    def sysroot(self) -> Path:
        return self._tools / "linux"

    def _configure(self, source: Path, build: Path, defines: Defines, *extra: Any) -> None:
        defines = {
            "CMAKE_MAKE_PROGRAM:PATH": self._tools / "ninja",
            "CMAKE_TOOLCHAIN_FILE": self._fuchsia / "scripts/clang/ToolChain.cmake",
            **defines,
        }
        options = [f"-D{name}={value}" for name, value in defines.items()]
        cmake = self._tools / "bin/cmake"
        self._m.step(
            "configure", [cmake, "-S", source, "-B", build, "-G", "Ninja", *options, *extra]
        )

    def _ninja(self, name: str, build: Path, *targets: str) -> None:
        self._m.step(name, [self._tools / "ninja", "-C", build, *targets])


class LlvmApi(recipe_api.RecipeApi):
    def builder(self, fuchsia: Path, revision: str) -> SourceBuilder:
        """Fetches LLVM at `revision`, and what it takes to build it for the checkout `fuchsia`."""
        tools, pin = self.m.infra.work_dir / "cipd", self.m.pins
        packages = {
            "": [pin("cmake"), pin("ninja")],
            "sdk": [pin("sdk")],
            "linux": [pin("sysroot")],
        }
        with self.m.step.nest("prerequisites"):
            self.m.cipd_util.install("install packages", tools, packages)
            source = self.m.infra.work_dir / "llvm-project"
            self.m.git.checkout(_REPOSITORY, revision, source)
        return SourceBuilder(self.m, fuchsia, tools, source)
