from typing import ClassVar, NamedTuple

from recipe_engine import recipe_api

_GITHUB = "https://github.com"


class Pin(NamedTuple):
    """A repository and its commit, a CIPD package and its version, or an image and its tag."""

    name: str
    version: str


class PinsApi(recipe_api.RecipeApi):
    TABLE: ClassVar[dict[str, Pin]] = {
        # TFLite, as buildbot/build_tflite.sh pins it at the commit of ml-compiler-opt below.
        "cpuinfo": Pin(f"{_GITHUB}/pytorch/cpuinfo", "05332fd802d9109a2a151ec32154b107c1e5caf9"),
        "ruy": Pin(f"{_GITHUB}/google/ruy", "c08ec529fc91722bde519628d9449258082eb847"),
        "absl": Pin(f"{_GITHUB}/abseil/abseil-cpp", "1278ee9bd9bd4916181521fac96d6fa1100e38e6"),
        "eigen": Pin(
            "https://gitlab.com/libeigen/eigen", "d791d48859c6fc7850c9fd5270d2b236c818068d"
        ),
        "neon2sse": Pin(
            f"{_GITHUB}/intel/ARM_NEON_2_x86_SSE", "6315d3c5007e6c209eb77abae4deece4978d8dbc"
        ),
        "flatbuffers": Pin(
            f"{_GITHUB}/google/flatbuffers", "fb9afbafc7dfe226b9db54d4923bfb8839635274"
        ),
        "gemmlowp": Pin(f"{_GITHUB}/google/gemmlowp", "16e8662c34917be0065110bfcd9cc27d30f52fdf"),
        "ml_dtypes": Pin(f"{_GITHUB}/jax-ml/ml_dtypes", "f739b2f0256d543e68caf214cd54b367302fbf68"),
        "tensorflow": Pin(
            f"{_GITHUB}/tensorflow/tensorflow", "bbed5f60cd2efbbc3f1032a4e7f9fe393a1760af"
        ),
        # The container.
        "ml-compiler-opt": Pin(
            "us-central1-docker.pkg.dev/fuchsia-artifacts/fuchsia-clang-mlgo/ml-compiler-opt",
            "d57d79b454523b79064ed2b807275a204906c823",
        ),
        # CIPD packages.
        "sdk": Pin("fuchsia/sdk/core/linux-amd64", "latest"),
        "sysroot": Pin("fuchsia/third_party/sysroot/linux", "integration"),
        "cmake": Pin("fuchsia/third_party/cmake/${platform}", "integration"),
        "ninja": Pin("fuchsia/third_party/ninja/${platform}", "integration"),
        "jiri": Pin("fuchsia/tools/jiri/${platform}", "latest"),
        "uv": Pin("infra/3pp/tools/uv/${platform}", "version:3@0.10.9.prebuilt"),
    }

    # The platforms that a model is compiled for, and their triples.
    PLATFORMS: ClassVar[dict[str, str]] = {
        "linux-amd64": "x86_64-unknown-linux-gnu",
        "linux-arm64": "aarch64-unknown-linux-gnu",
        "mac-amd64": "x86_64-apple-darwin",
        "mac-arm64": "arm64-apple-darwin",
        "windows-amd64": "x86_64-pc-windows-msvc",
        "windows-arm64": "aarch64-pc-windows-msvc",
    }

    def __call__(self, key: str) -> Pin:
        return self.TABLE[key]
