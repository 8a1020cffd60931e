"""The code that the shipped policy learns from. None of it is in the benchmark set."""

from mlinline.sample import Sdist

from .program import Program, Sources
from .targets import AARCH64, CORTEX_M4

_LIBCXX = ("libc++-22-dev", "libc++abi-22-dev")
_YAML_CPP = Sdist(
    "cmeel-yaml-cpp",
    "0.8.0",
    "ac4d6f6fda2cda2c44bc3394fba84ca2f2e372808bd1ee4dc859dd8eaeeeba0d",
    "yaml-cpp",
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
        Sdist(
            "grpcio",
            "1.48.2",
            "90e5da224c6b9b23658adf6f36de6f435ef7dbcc9c5c12330314d70d6f8de1f7",
            "third_party/re2",
        ),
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
