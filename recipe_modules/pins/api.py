from typing import ClassVar, NamedTuple

from recipe_engine import recipe_api

_FUCHSIA = "https://fuchsia.googlesource.com/third_party"
_GITHUB = f"{_FUCHSIA}/github.com"


class Pin(NamedTuple):
    """A repository and its commit, a CIPD package and its version, or an image and its tag."""

    name: str
    version: str


class PinsApi(recipe_api.RecipeApi):
    TABLE: ClassVar[dict[str, Pin]] = {
        # Repositories.
        "cpuinfo": Pin(f"{_GITHUB}/pytorch/cpuinfo/", "e77879a708ba3cb7e6966a93fbbc0ec044300038"),
        "ruy": Pin(f"{_GITHUB}/google/ruy", "3286a34cc8de6149ac6844107dfdffac91531e72"),
        "absl": Pin(f"{_FUCHSIA}/abseil-cpp", "273292d1cfc0a94a65082ee350509af1d113344d"),
        "eigen": Pin(
            "https://third-party-mirror.googlesource.com/eigen",
            "cefe4a0684b2d4165e775e1a4e8f0eaee8311cfe",
        ),
        "neon2sse": Pin(
            f"{_GITHUB}/intel/ARM_NEON_2_x86_SSE", "a15b489e1222b2087007546b4912e21293ea86ff"
        ),
        "flatbuffers": Pin(f"{_FUCHSIA}/flatbuffers", "615616cb5549a34bdf288c04bc1b94bd7a65c396"),
        "tensorflow": Pin(
            f"{_GITHUB}/tensorflow/tensorflow", "d74d591e8f9e42be640dd93cfa0584914e25e98e"
        ),
        "protobuf": Pin(f"{_FUCHSIA}/protobuf", "c9869dc7803eb0a21d7e589c40ff4f9288cd34ae"),
        # Repositories that TFLite's own build fetches.
        "gemmlowp": Pin(f"{_GITHUB}/google/gemmlowp", "08e4bb339e34017a0835269d4a37c4ea04d15a69"),
        "fft2d": Pin(f"{_GITHUB}/petewarden/OouraFFT", "c6fd2dd6d21397baa6653139d31d84540d5449a2"),
        "farmhash": Pin(f"{_GITHUB}/google/farmhash", "f5996d61e7d7352c06cc0598b7ae98b6e1adc75a"),
        # The container.
        "ml-compiler-opt": Pin(
            "us-central1-docker.pkg.dev/fuchsia-artifacts/fuchsia-clang-mlgo/ml-compiler-opt",
            "4120b973b3843a2b604533a40a0febcfba8e85ee",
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
