"""What it takes to build TFLite, in the order of building."""

from typing import NamedTuple


class Library(NamedTuple):
    # Its key in the table of pins.
    name: str
    # The name that find_package knows it by, and where in its prefix that looks.
    package: str
    config_dir: str
    # Boolean CMake options.
    on: tuple[str, ...] = ()
    off: tuple[str, ...] = ()
    # Libraries above it in the table that it finds.
    needs: tuple[str, ...] = ()
    # Pins that it takes as source, each in the option <NAME>_SOURCE_DIR.
    sources: tuple[str, ...] = ()
    # The folder of its CMakeLists.txt.
    subdir: str = ""


LIBRARIES = (
    Library(
        "cpuinfo",
        "cpuinfo",
        "share/cpuinfo",
        off=("CPUINFO_BUILD_UNIT_TESTS", "CPUINFO_BUILD_MOCK_TESTS", "CPUINFO_BUILD_BENCHMARKS"),
    ),
    Library(
        "ruy",
        "ruy",
        "lib/cmake/ruy",
        on=("RUY_MINIMAL_BUILD", "RUY_ENABLE_INSTALL", "RUY_FIND_CPUINFO"),
        needs=("cpuinfo",),
    ),
    Library(
        "absl", "absl", "lib/cmake/absl", on=("ABSL_ENABLE_INSTALL",), off=("ABSL_BUILD_TESTING",)
    ),
    Library(
        "eigen", "Eigen3", "share/eigen3/cmake", off=("EIGEN_BUILD_DOC", "EIGEN_BUILD_TESTING")
    ),
    Library("neon2sse", "NEON_2_SSE", "lib/cmake/NEON_2_SSE"),
    Library(
        "flatbuffers", "FlatBuffers", "lib/cmake/flatbuffers", off=("FLATBUFFERS_BUILD_TESTS",)
    ),
    Library("gemmlowp", "gemmlowp", "lib/cmake/gemmlowp", subdir="contrib"),
    Library(
        "tensorflow",
        "tensorflow-lite",
        "lib/cmake/tensorflow-lite",
        on=("TFLITE_ENABLE_INSTALL",),
        off=("TFLITE_ENABLE_XNNPACK",),
        needs=("cpuinfo", "ruy", "absl", "eigen", "neon2sse", "flatbuffers", "gemmlowp"),
        sources=("ml_dtypes",),
        subdir="tensorflow/lite",
    ),
)
