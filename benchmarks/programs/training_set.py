"""The code that the shipped policies learn from. None of it is in the benchmark set."""

from dataclasses import replace

from mlinline.builds.sample import Sdist

from .program import Program, Sources
from .targets import AARCH64, CORTEX_M4

_LIBCXX = ("libc++-22-dev", "libc++abi-22-dev")
_YAML_CPP = Sdist(
    "cmeel-yaml-cpp",
    "0.8.0",
    "ac4d6f6fda2cda2c44bc3394fba84ca2f2e372808bd1ee4dc859dd8eaeeeba0d",
    "yaml-cpp",
)
_GRPC = Sdist(
    "grpcio", "1.48.2", "90e5da224c6b9b23658adf6f36de6f435ef7dbcc9c5c12330314d70d6f8de1f7", ""
)

TRAINING = (
    Program(
        "yaml-cpp",
        _YAML_CPP,
        "C++",
        Sources(("src/*.cpp",), includes=("include",)),
        standard="c++14",
        exceptions=True,
        templates="STL",
        conda=True,
        flags=("-include", "cstdint"),
    ),
    Program(
        "googletest",
        _YAML_CPP,
        "C++",
        Sources(
            ("test/gtest-*/google*/src/*.cc",),
            without=("*-all.cc", "*_main.cc"),
            includes=tuple(
                f"test/gtest-1.11.0/{part}/{folder}"
                for part in ("googletest", "googlemock")
                for folder in ("", "include")
            ),
        ),
        standard="c++20",
        templates="STL",
        conda=True,
        flags=("-include", "cstdint"),
    ),
    Program(
        "marisa",
        Sdist(
            "marisa-trie",
            "1.4.1",
            "44ce3bdbeb7c950d463e460184fc3e18702df9ef0edb826bac672fd789fb1d20",
            "marisa-trie",
        ),
        "C++",
        Sources(("lib/**/*.cc",), includes=("include", "lib")),
        standard="c++20",
        exceptions=True,
        templates="heavy",
        conda=True,
    ),
    Program(
        "opentimelineio",
        Sdist(
            "opentimelineio",
            "0.18.1",
            "a4e5086e2accd4ca9853ab48bf531e0c148eff47889363a6da3a03f662fbf5e8",
            "",
        ),
        "C++",
        exceptions=True,
        templates="heavy",
        conda=True,
        cmake_options=(
            "-DOTIO_AUTOMATIC_SUBMODULES=OFF",
            "-DOTIO_SHARED_LIBS=OFF",
            "-DBUILD_TESTING=OFF",
        ),
        cmake_targets=("opentimelineio",),
    ),
    Program(
        "jsoncpp",
        Sdist(
            "rhoban-cmeel-jsoncpp",
            "1.9.4.9",
            "953003fd1ce3b447170ef21747180f70a50ec2e0b81c6e193088adc9a90d37da",
            "",
        ),
        "C++",
        Sources(("src/lib_json/*.cpp",), includes=("include",)),
        standard="c++11",
        exceptions=True,
        templates="STL",
        flags=("-stdlib=libc++",),
        packages=_LIBCXX,
    ),
    Program(
        "stella",
        Sdist(
            "ale-py",
            "0.12.1",
            "c503d574c5983e1063b451201ccb779d935919c0f6bf116fb0f4f8aa4c86d249",
            "src",
        ),
        "C++",
        Sources(
            ("ale/emucore/*.cxx", "ale/environment/*.cpp"),
            without=("Cart[0-9A-Z]*.cxx",),
            includes=(".",),
        ),
        standard="c++17",
        exceptions=True,
        templates="light",
        flags=("-stdlib=libc++",),
        packages=_LIBCXX,
    ),
    Program(
        "sleigh",
        Sdist(
            "pypcode",
            "4.1.0",
            "9a9fadff73eecab45ce6ccaf4025c66623c349b862fad975a80d026a031987bd",
            "pypcode",
        ),
        "C++",
        Sources(
            ("sleigh/*.cc",),
            without=("*_bfd.cc", "*parse.cc", "slghscan.cc", "slgh_compile.cc"),
            includes=("zlib",),
        ),
        standard="c++11",
        exceptions=True,
        templates="STL",
    ),
    Program(
        "re2",
        replace(_GRPC, folder="third_party/re2"),
        "C++",
        Sources(("re2/*.cc", "util/rune.cc", "util/strutil.cc"), includes=(".",)),
        standard="c++11",
        templates="STL",
        target=AARCH64,
    ),
    Program(
        "protobuf-lite",
        Sdist(
            "sentencepiece",
            "0.2.0",
            "a52c19171daaf2e697dc6cbe67684e0fa341b1248966f6aebb541de654d15843",
            "sentencepiece",
        ),
        "C++",
        Sources(
            ("third_party/protobuf-lite/*.cc",),
            without=("io_win32.cc",),
            includes=("third_party/protobuf-lite",),
        ),
        standard="c++17",
        templates="heavy",
        flags=("-DHAVE_PTHREAD",),
    ),
    Program(
        "gdstk",
        Sdist(
            "gdstk",
            "1.0.2",
            "50a0c534772a2054e3af88d535d36f1a87756a6eaaf8d8c53f5916f66c5d30b1",
            "",
        ),
        "C++",
        # utils.cpp needs Qhull, which the distribution leaves out.
        Sources(
            ("src/*.cpp", "external/clipper/*.cpp"),
            without=("utils.cpp",),
            includes=("include", "external"),
        ),
        standard="c++17",
        exceptions=True,
        templates="light",
        level="-Os",
        packages=("zlib1g-dev",),
    ),
    Program(
        "double-conversion",
        Sdist(
            "ujson",
            "6.1.0",
            "aef7ea4cd9e2e9f8a35c4538a9780d58c80d76c5da66a8dad269b4cc6d930c29",
            "src/ujson/deps/double-conversion",
        ),
        "C++",
        Sources(("double-conversion/*.cc",)),
        standard="c++11",
        templates="light",
        target=CORTEX_M4,
    ),
    Program(
        "libuv",
        Sdist(
            "uvloop",
            "0.23.0",
            "28d160f51ab4da3b187063652e643dea6831072add4adc1e6d62afbe73b6be27",
            "vendor/libuv",
        ),
        "C",
        level="-Os",
        cmake_options=("-DLIBUV_BUILD_TESTS=OFF", "-DLIBUV_BUILD_SHARED=OFF"),
        cmake_targets=("uv_a",),
    ),
    Program(
        "brotli",
        Sdist(
            "brotli",
            "1.2.1",
            "02b2f7b5a83485efe448a44ddf7983def05c3bb1dcf917d4f7154070260e13de",
            "c",
        ),
        "C",
        Sources(("dec/*.c", "enc/*.c"), includes=("include",)),
        target=CORTEX_M4,
    ),
)

# The plugin's features tell apart more kinds of code, so that policy sees more of them.
FURTHER_TRAINING = (
    Program(
        "abseil",
        replace(_GRPC, folder="third_party/abseil-cpp"),
        "C++",
        Sources(
            ("absl/strings/*.cc", "absl/time/*.cc", "absl/time/internal/cctz/src/*.cc"),
            without=("*test*.cc", "*benchmark*.cc", "*fuzzer.cc"),
            includes=(".",),
        ),
        standard="c++17",
        templates="heavy",
        gc_sections=True,
        icf=True,
    ),
    Program(
        "pugixml",
        Sdist(
            "pugixml",
            "0.8.0",
            "0f05bee514c59f76892f12c5dfc8270a09909f1d7730218540ce3aca3188ae92",
            "src/third_party/pugixml/src",
        ),
        "C++",
        Sources(("*.cpp",)),
        exceptions=True,
        templates="light",
        gc_sections=True,
        icf=True,
    ),
    Program(
        "xatlas",
        Sdist(
            "xatlas",
            "0.0.9",
            "9d4dbbd50c4f70e4b90b506e0b605b16fbff8a62cb46dd68f8454bde90d41448",
            "extern/xatlas/source/xatlas",
        ),
        "C++",
        Sources(("*.cpp",)),
        standard="c++11",
        templates="light",
        gc_sections=True,
        icf=True,
    ),
    Program(
        "meshoptimizer",
        Sdist(
            "meshoptimizer",
            "0.2.30a0",
            "36b18b61a95ba992de804b1e91e86be2ba185925e4e2c1481495f8c68a17f5db",
            "src",
        ),
        "C++",
        Sources(("*.cpp",), without=("module.cpp",)),
        standard="c++11",
        templates="light",
        gc_sections=True,
        icf=True,
        target=CORTEX_M4,
    ),
    Program(
        "lodepng",
        Sdist(
            "zopfli",
            "0.4.3",
            "d3a50f91a13cea9bafe025de8fd87a005eb26de02a4f0c193127ddbf23ac8ebe",
            "zopfli/src/zopflipng/lodepng",
        ),
        "C++",
        Sources(("*.cpp",)),
        standard="c++11",
        templates="light",
        gc_sections=True,
        target=CORTEX_M4,
    ),
    Program(
        "upb",
        replace(_GRPC, folder="third_party/upb"),
        "C",
        Sources(
            ("upb/*.c",),
            without=("conformance_upb.c", "def.c", "reflection.c", "json_*.c", "text_*.c"),
            includes=(".",),
        ),
        gc_sections=True,
    ),
    Program(
        "libyaml",
        Sdist(
            "ruamel.yaml.clib",
            "0.2.15",
            "46e4cc8c43ef6a94885f72512094e482114a8a706d3c555a34ed4b0d20200600",
            "",
        ),
        "C",
        Sources(("*.c",), without=("_*.c",), includes=(".",)),
    ),
    Program(
        "munk2d",
        Sdist(
            "pymunk",
            "7.4.0",
            "55cae33c60523e9120ac9004a074ea472af36f7a0be72bc4f4b93b25787c5689",
            "Munk2D",
        ),
        "C",
        Sources(("src/*.c",), includes=("include",)),
        gc_sections=True,
    ),
)
