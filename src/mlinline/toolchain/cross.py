"""Installs the libraries with which a CMake project is built for another machine."""

from mlinline.support import SILENT, Progress
from mlinline.toolchain import conda

_PACKAGES = (
    "sysroot_linux-{} 2.28.*",
    "libgcc-devel_linux-{} 15.2.*",
    "libstdcxx-devel_linux-{} 15.2.*",
)


def cmake_options(processor: str, progress: Progress = SILENT) -> list[str]:
    """For Linux on that processor, with conda-forge's C and C++ libraries."""
    packages = [each.format(processor) for each in _PACKAGES]
    prefix = conda.ensure(f"libraries-{processor}", packages, progress)
    triple = f"{processor}-conda-linux-gnu"
    settings = {
        "SYSTEM_NAME": "Linux",
        "SYSTEM_PROCESSOR": processor,
        "SYSROOT": prefix / triple / "sysroot",
    }
    for language in "C", "CXX", "ASM":
        settings[f"{language}_COMPILER_TARGET"] = triple
        settings[f"{language}_COMPILER_EXTERNAL_TOOLCHAIN"] = prefix
    # Here it outlasts the user's own linker flags, and reaches CMake's trial links too.
    for language in "C", "CXX":
        settings[f"{language}_STANDARD_LIBRARIES"] = "-fuse-ld=lld"
    settings["TRY_COMPILE_PLATFORM_VARIABLES"] = (
        "CMAKE_C_STANDARD_LIBRARIES;CMAKE_CXX_STANDARD_LIBRARIES"
    )
    return [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
