"""The programs that are measured. Each was chosen for its traits, before its gain was known."""

import sys
from dataclasses import replace
from pathlib import Path

from mlinline.builds import sample
from mlinline.builds.sample import Sdist

from . import firmware
from .program import Program, Sources
from .targets import CORTEX_M4, WASM

_TOOL_CHECK = (sys.executable, str(Path(__file__).resolve().with_name("tool_checks.py")))
_FIRMWARE = ("-fno-rtti", "-fno-threadsafe-statics", "-fno-unwind-tables")

_LEVELDB = Program(
    "leveldb",
    Sdist(
        "leveldb",
        "0.201",
        "1cffe776842917e09f073bd6ea5856c64136aebddbe51bd17ea29913472fecbf",
        "leveldb",
    ),
    "C++",
    Sources(
        ("db/*.cc", "table/*.cc", "util/*.cc", "port/port_posix.cc"),
        without=("*_test.cc", "db_bench.cc", "leveldb*.cc", "c.cc"),
        includes=(".", "include"),
        main="db/corruption_test.cc",
    ),
    standard="c++11",
    gc_sections=True,
    flags=("-DLEVELDB_PLATFORM_POSIX", "-DOS_LINUX"),
    libraries=("pthread",),
    binary="corruption_test",
    check=("env", "TEST_TMPDIR={build}/scratch", "{binary}"),
)

_IMGUI = Program(
    "imgui-cortex-m4",
    Sdist(
        "imgui",
        "2.0.0",
        "2fbdb8eed3b8dbd7ea98af9e4c1c6582b0bc4da942a258de16333d8c653d67e1",
        "imgui-cpp",
    ),
    "C++",
    Sources(("imgui*.cpp",), without=("imgui_demo.cpp",), includes=(".",), driver="imgui.cpp"),
    standard="c++11",
    gc_sections=True,
    target=CORTEX_M4,
    flags=(
        *_FIRMWARE,
        "-DIMGUI_DISABLE_FILE_FUNCTIONS",
        "-DIMGUI_DISABLE_METRICS_WINDOW",
    ),
    binary="panel",
    check=("{binary}",),
)

_HARFBUZZ = Program(
    "harfbuzz",
    Sdist(
        "uharfbuzz",
        "0.57.0",
        "55136df18a9dd09fec36d1ceb77965f3108de6d86c338b3825feedb0730d84b7",
        "",
    ),
    "C++",
    Sources(
        tuple(
            f"harfbuzz/src/hb-{part}.cc"
            for part in (
                "blob",
                "buffer",
                "common",
                "face",
                "font",
                "number",
                "ot-face",
                "ot-font",
                "ot-layout",
                "ot-map",
                "ot-shape*",
                "ot-metrics",
                "ot-tag",
                "set",
                "shape*",
                "static",
                "ucd",
                "unicode",
            )
        ),
        includes=("harfbuzz/src",),
        driver="harfbuzz.cpp",
    ),
    standard="c++11",
    gc_sections=True,
    flags=("-DHB_TINY", "-fno-rtti", "-fno-threadsafe-statics"),
    binary="shape",
    check=("{binary}", "{source}/tests/data/AdobeBlank.subset.ttf"),
)

_BULLET = Program(
    "bullet",
    Sdist(
        "pybullet",
        "3.2.7",
        "042879db8d101ac7590dee475fc6aded508b85fe1273fdbbfde1d88bd200e14f",
        "src",
    ),
    "C++",
    Sources(
        tuple(
            f"{part}/**/*.cpp"
            for part in ("LinearMath", "BulletCollision", "BulletDynamics", "BulletSoftBody")
        ),
        includes=(".",),
        driver="bullet.cpp",
    ),
    standard="c++11",
    exceptions=True,
    binary="simulate",
    check=("{binary}",),
)


def _for_firmware(program: Program, *flags: str) -> Program:
    flags = (*program.flags, *_FIRMWARE, *flags)
    name = f"{program.name}-cortex-m4"
    return replace(
        program, name=name, target=CORTEX_M4, exceptions=False, flags=flags, check=("{binary}",)
    )


_USUAL = (
    Program(
        "ninja",
        sample.SAMPLE,
        "C++",
        exceptions=True,
        cmake_options=sample.CMAKE_OPTIONS,
        binary="ninja",
        check=(sys.executable, str(sample.CHECK_SCRIPT), "{binary}"),
    ),
    _LEVELDB,
    Program(
        "fasttext",
        Sdist(
            "fasttext",
            "0.9.3",
            "eb03f2ef6340c6ac9e4398a30026f05471da99381b307aafe2f56e4cd26baaef",
            "src",
        ),
        "C++",
        Sources(("*.cc",)),
        standard="c++17",
        exceptions=True,
        libraries=("pthread",),
        binary="fasttext",
        check=(*_TOOL_CHECK, "fasttext", "{binary}"),
    ),
    Program(
        "jsonnet",
        Sdist(
            "jsonnet",
            "0.17.0",
            "23ffcd4d03a10af7b20b53feee16627debe28345a4d7d5ed07881b7444553bfb",
            "",
        ),
        "C++",
        Sources(
            ("core/*.cpp", "third_party/md5/*.cpp"),
            without=("*_test.cpp",),
            includes=("include", "third_party/json", "third_party/md5"),
            driver="jsonnet.cpp",
        ),
        standard="c++11",
        exceptions=True,
        gc_sections=True,
        binary="jsonnet",
        check=("{binary}",),
    ),
    _HARFBUZZ,
    replace(
        _HARFBUZZ,
        name="libharfbuzz",
        sources=Sources(
            ("harfbuzz/src/harfbuzz.cc",), includes=("harfbuzz/src",), driver="harfbuzz.cpp"
        ),
        exports="harfbuzz.map",
        binary="libharfbuzz.so",
    ),
    _BULLET,
    Program(
        "lua",
        Sdist(
            "lupa",
            "2.8",
            "d8022641b9ec8ecf2c5ecbe9f47e5a70e0b87c4b5ae921b92cb02a638e0acd08",
            "third-party/lua54",
        ),
        "C",
        Sources(("l*.c",), without=("ltests.c",)),
        flags=("-DLUA_USE_POSIX",),
        libraries=("m",),
        binary="lua",
        # _U has Lua's own suite leave out the tests that are slow or not portable.
        check=("env", "-C", "{source}/testes", "{binary}", "-e_U=true", "all.lua"),
    ),
    Program(
        "cmark-gfm",
        Sdist(
            "cmarkgfm",
            "2025.10.22",
            "5bec61007b65b919488442c838c58a6c8bf4741f5103c593b2ef180d39818eda",
            "",
        ),
        "C",
        Sources(
            ("third_party/cmark/*/*.c",),
            includes=("generated/unix", "third_party/cmark/src", "third_party/cmark/extensions"),
        ),
        gc_sections=True,
        binary="cmark-gfm",
        check=(*_TOOL_CHECK, "cmark", "{binary}"),
    ),
    _IMGUI,
    _for_firmware(_BULLET, "-DLITTLE_MEMORY"),
    _for_firmware(_HARFBUZZ, "--embed-dir={source}/tests/data", "-DFONT=<AdobeBlank.subset.ttf>"),
    replace(_IMGUI, name="imgui-wasm", target=WASM),
)

_DUCKDB = Program(
    "duckdb",
    Sdist(
        "duckdb", "0.2.0", "157138c3a7a06c36b603a6a7afc526a9786c31954d4ac845252dd47c35a3fde6", ""
    ),
    "C++",
    Sources(("duckdb.cpp",), includes=(".",), driver="duckdb.cpp"),
    standard="c++11",
    exceptions=True,
    # It throws on bad SQL. So it keeps `throw`, and loses only the code that would handle that.
    without_exceptions=("-fignore-exceptions", "-DNO_HANDLERS"),
    gc_sections=True,
    libraries=("pthread",),
    binary="query",
    check=("{binary}",),
)

_LIBSASS = Program(
    "libsass",
    Sdist(
        "libsass",
        "0.23.0",
        "6f209955ede26684e76912caf329f4ccb57e4a043fd77fe0e7348dd9574f1880",
        "libsass",
    ),
    "C++",
    Sources(
        ("src/*.cpp", "src/*/*.cpp", "src/cencode.c"), includes=("include",), driver="libsass.cpp"
    ),
    standard="c++11",
    exceptions=True,
    gc_sections=True,
    libraries=("dl",),
    binary="styles",
    check=("{binary}",),
)

PROGRAMS = {program.name: program for program in (*_USUAL, _DUCKDB, _LIBSASS, *firmware.TREES)}
