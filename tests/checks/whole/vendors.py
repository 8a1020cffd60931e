"""What a toolchain's build gives CMake about models, with the change of docs/toolchains.md."""

from pathlib import Path

from mlinline.aot import package

from .llvm import defined


def _joining(root: Path) -> dict[str, object]:
    return {"CMAKE_PROJECT_LLVM_INCLUDE": root / "advisor/Join.cmake"}


def fuchsia(root: Path, source: Path) -> list[str | Path]:
    """Its cache file has two stages."""
    return ["-C", root / package.CMAKE, "-C", source / "clang/cmake/caches/Fuchsia.cmake"]


def chromium(root: Path, tools: Path) -> list[str]:
    """It has an external project of its own, in the folder `tools`."""
    own = {"LLVM_EXTERNAL_PROJECTS": "chrometools", "LLVM_EXTERNAL_CHROMETOOLS_SOURCE_DIR": tools}
    return defined(own | _joining(root))


def android(root: Path, tensorflow_python: Path) -> list[str]:
    """LLVM's script makes a model for register allocation, in the place of Android's."""
    (tensorflow,) = tensorflow_python.parents[1].glob("lib/*/site-packages/tensorflow")
    own = {
        "Python3_EXECUTABLE": tensorflow_python,
        "TENSORFLOW_AOT_PATH": tensorflow,
        "LLVM_RAEVICT_MODEL_PATH": "autogenerate",
    }
    return defined(own | {"LLVM_INLINER_MODEL_PATH": "none"} | _joining(root))
