"""CMake folders, as users configure them."""

import json
import os
import shlex
import shutil

import pytest
from safety.policies import NEVER, placed

from mlinline import Policy
from mlinline.compile import Session
from mlinline.corpus import store
from mlinline.linkmodel.link import Linked
from mlinline.toolchain import build_tools, symbols

CORTEX_M = """
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER "{compiler}")
set(CMAKE_C_COMPILER_TARGET thumbv7em-none-eabi)
set(CMAKE_C_FLAGS_INIT "-ffunction-sections -fdata-sections")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_EXE_LINKER_FLAGS_INIT -fuse-ld=lld)
"""


@pytest.fixture
def cmake(user, toolchain, lto_without_lld):
    """Configures and builds afresh, as a user does."""

    def build(*options, flags=(), folder="build", config=()):
        shutil.rmtree(user.tree.root / folder, ignore_errors=True)
        env = os.environ | {"CC": str(toolchain.clang), "CFLAGS": shlex.join(["-Oz", *flags])}
        if "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON" in options:
            env["LDFLAGS"] = shlex.join(lto_without_lld)
        ninja = [f"-DCMAKE_MAKE_PROGRAM={build_tools.ensure('ninja')}", "-GNinja"]
        own = [] if any(each.startswith("-G") for each in options) else ninja
        program, path = build_tools.ensure("cmake"), user.tree.root / folder
        user.tree.run(program, "-S.", "-B", path, *own, *options, env=env)
        user.tree.run(program, "--build", path, *config)
        return path

    return build


CASES = {
    "a shared library, by Make": (["-DBUILD_SHARED_LIBS=ON", "-GUnix Makefiles"], ""),
    "ThinLTO under GNU ld": (["-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON"], ""),
    "a launcher of its own": ([], "set(CMAKE_C_COMPILER_LAUNCHER env)"),
    "its path in a header, precompiled": (
        [],
        'file(WRITE "${PROJECT_BINARY_DIR}/made.h" "__attribute__((used)) static const char '
        'here[] = \\"${PROJECT_BINARY_DIR}\\";")\n'
        'set(PRECOMPILED "${PROJECT_BINARY_DIR}/made.h")',
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_both_sizes_are_those_of_a_build_by_hand(user, cmake, case):
    options, more = CASES[case]
    last = 'if(PRECOMPILED)\ntarget_precompile_headers(one PRIVATE "${PRECOMPILED}")\nendif()'
    user.tree.write({"more.cmake": more, "last.cmake": last})
    ctest = build_tools.ensure("cmake").with_name("ctest")
    report = user.judge(cmake(*options), f"--check={ctest} --no-tests=error")
    assert (report["check"], report["warnings"]) == ("passed", [])
    user.agrees_by_hand(report, "build", lambda flags: cmake(*options, flags=flags))


def test_training_never_exchanges_the_linker(user, cmake, cli):
    options = CASES["ThinLTO under GNU ld"][0]
    report = cli.json("run", cmake(*options), "--out", user.out, "--rounds=0", code=None)
    assert "lld" not in report["flags"] and "did not beat its start" in report["warnings"][0]
    user.agrees_by_hand(report, "build", lambda flags: cmake(*options, flags=flags))


def test_a_link_time_policy_is_refused_under_gnu_ld(user, cmake, cli, data):
    policy = data / "formats/policy-1-thinlto.safetensors"
    build = cmake("-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON")
    assert "needs lld" in cli.refusal("evaluate", build, "--out", user.out, "--policy", policy)


def test_firmware_with_a_toolchain_file(user, cmake, cli, toolchain, compiler, tmp_path):
    user.tree.write({"arm.cmake": CORTEX_M.format(compiler=toolchain.clang)})
    option = f"-DCMAKE_TOOLCHAIN_FILE={user.tree.root}/arm.cmake"
    report = user.judge(build := cmake(option))
    text, data, bss = symbols.memory(toolchain, build / "board")
    (memory,) = report["memory"]
    assert data and bss
    assert (memory["baseline_flash_bytes"], memory["baseline_ram_bytes"]) == (
        text + data,
        data + bss,
    )

    # Only the vector table reaches on_tick, and nothing reaches origin.
    cli("corpus", build, "--out", tmp_path / "corpus")
    (program,) = store.load(tmp_path / "corpus").programs
    atoms = []
    for module in program.modules:
        with Session.open(compiler, module) as session:
            atoms.append(session.baseline().atoms)
    dead = [shares.dead for shares in Linked(atoms, program.link).shares([[], []])]
    assert "on_tick" not in dead[0] and "origin" in dead[1]
    user.agrees_by_hand(report, "build", lambda flags: cmake(option, flags=flags))

    cli("build", user.tree.root, "--out", tmp_path / "ours", f"--cmake-option={option}")
    assert user.judge(tmp_path / "ours")["binaries"][0]["name"] == "board"


def test_another_compiler_is_refused_before_anything_is_built(user, cli, program, tmp_path):
    user.tree.write({"gcc.cmake": f"set(CMAKE_C_COMPILER {program('gcc')})"})
    option = f"--cmake-option=-DCMAKE_TOOLCHAIN_FILE={user.tree.root}/gcc.cmake"
    for command in (
        ["build", user.tree.root, "--out", tmp_path / "build", option],
        ["evaluate", tmp_path / "build", "--out", user.out],
    ):
        assert "compiler is GNU" in cli.refusal(*command)
    assert not list(tmp_path.rglob("count.c.o"))


def test_our_folder_is_judged_as_it_now_is(user, cli, toolchain, tmp_path):
    build = tmp_path / "build"
    cli("build", user.tree.root, "--out", build)
    plain = symbols.text_bytes(toolchain, build / "one")
    cli("build", user.tree.root, "--out", build, env={"CFLAGS": "-fstack-protector-all"})
    assert symbols.text_bytes(toolchain, build / "one") > plain
    user.tree.run(build_tools.ensure("cmake"), build, "-DCMAKE_EXE_LINKER_FLAGS=-static")
    report = user.judge(build)
    user.agrees(report, "baseline_bytes", build)
    assert report["baseline_bytes"] > 100 * plain


def test_a_stale_folder_gets_no_verdict(user, cmake, cli):
    user.tree.run(build_tools.ensure("cmake"), build := cmake(), "-DCMAKE_C_FLAGS=-O1")
    assert "cmake --build" in cli.refusal("evaluate", build, "--out", user.out)


def test_fetched_content_behind_a_symbolic_link_is_left_alone(user, cmake):
    more = """include(FetchContent)
FetchContent_Declare(part URL "${PROJECT_SOURCE_DIR}/part.tar")
FetchContent_MakeAvailable(part)
link_libraries(part)"""
    part = {
        "part/CMakeLists.txt": "add_library(part OBJECT part.c)",
        "part/part.c": user.tree.calls,
    }
    user.tree.write({"more.cmake": more, "real/.keep": "", **part})
    user.tree.run("tar", "cf", "part.tar", "part")
    (user.tree.root / "link").symlink_to("real")
    build = cmake(folder="link/build")
    (user.tree.root / "part.tar").unlink()
    user.agrees(user.judge(build), "baseline_bytes", "real/build")


WRITES_ITS_SOURCES = """
file(MAKE_DIRECTORY "${PROJECT_SOURCE_DIR}/made")
file(WRITE "${PROJECT_SOURCE_DIR}/made/place.h"
     "__attribute__((used)) static const char here[] = \\"${PROJECT_BINARY_DIR}\\";")
file(GLOB headers "${PROJECT_SOURCE_DIR}/made/*.h")
add_compile_options("SHELL:-include \\"${headers}\\"")
file(CREATE_LINK "${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}/latest" SYMBOLIC)
file(TOUCH "${PROJECT_SOURCE_DIR}/count.c")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/bin")
"""


def test_a_project_that_writes_into_its_sources_gets_a_verdict_unharmed(user, cmake):
    user.tree.write({"more.cmake": WRITES_ITS_SOURCES})
    ctest = build_tools.ensure("cmake").with_name("ctest")
    check = f"--check=sh -c '{ctest} -V --no-tests=error | grep -F {{build}}/tmp/'"
    report = user.judge(cmake(), check.replace("/tmp/", f"/{user.tree.root.parts[1]}/"))
    assert (report["check"], report["warnings"]) == ("passed", [])
    user.agrees_by_hand(report, "/", lambda flags: cmake(flags=flags))


def test_our_own_build_leaves_the_sources_alone(user, cli):
    user.tree.write({"more.cmake": WRITES_ITS_SOURCES.partition("set(")[0]})
    before = user.tree.snapshot()
    assert "one" in cli.json("build", user.tree.root, "--out", user.out)["binaries"]
    assert os.fsencode(user.out) in (user.out / "one").read_bytes()
    assert user.tree.snapshot() == before


def test_the_check_gets_what_is_made_after_the_link_from_the_new_program(user, cmake, toolchain):
    strip, objcopy = toolchain.tool("llvm-strip"), toolchain.tool("llvm-objcopy")
    last = f"""add_custom_command(TARGET one POST_BUILD COMMAND {strip} one
    COMMAND {objcopy} -O binary one one.bin COMMAND ${{CMAKE_COMMAND}} -E copy one dist/one)"""
    user.tree.write({"last.cmake": last})
    check = f"--check=sh -c '{objcopy} -O binary one new && cmp new one.bin && cmp one dist/one'"
    report = user.judge(cmake(), check)
    assert (report["check"], report["warnings"]) == ("passed", [])
    assert b".symtab" not in (user.out / "policy/one").read_bytes()
    user.agrees_by_hand(report, "build", lambda flags: cmake(flags=flags))


def test_multi_config_takes_the_configuration_that_was_built(user, cmake):
    build = cmake(
        "-GNinja Multi-Config",
        "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-g",
        config=["--config", "RelWithDebInfo"],
    )
    report = user.judge(build)
    assert report["binaries"][0]["name"] == "RelWithDebInfo/one"
    user.agrees(report, "baseline_bytes", "build")


@pytest.mark.long
def test_the_module_follows_its_policy_and_such_a_build_can_be_trained(user, cmake, cli, tmp_path):
    plain = user.judge(cmake())
    module = cli("flags", "--cmake-module").stdout.strip()
    lines = f'include("{module}")\nmlinline_apply(one tally POLICY "{tmp_path}/my policy")'
    user.tree.write({"last.cmake": lines})
    placed(NEVER).save(tmp_path / "my policy")
    command = ["env", f"PYTHONPATH={cli.env['PYTHONPATH']}", *cli.argv]
    build = cmake(f"-DMLINLINE_COMMAND={';'.join(command)}")
    never = symbols.text_bytes(user.toolchain, build / "one")
    Policy.shipped(plugin_features=True).save(tmp_path / "my policy")
    user.tree.run(build_tools.ensure("cmake"), "--build", build)
    assert never != symbols.text_bytes(user.toolchain, build / "one") == plain["policy_bytes"]

    assert user.judge(build)["binaries"] == plain["binaries"]
    report = cli.json("run", build, "--out", user.out, "--rounds=1", code=None)
    assert report["baseline_bytes"] == plain["baseline_bytes"]
    assert "already uses a policy" in report["warnings"][0]


def test_it_says_how_much_of_a_tuned_policy_still_matches(user, cmake, cli, tmp_path):
    placed(NEVER).save(tmp_path / "never")
    cli("corpus", build := cmake(), "--out", tmp_path / "corpus")
    options = ["--policy", tmp_path / "never", "--out", tmp_path / "tuned", "--rounds=2"]
    total = cli.json("tune", tmp_path / "corpus", *options)["sites"]
    arguments = ["evaluate", build, "--out", user.out, "--policy", tmp_path / "tuned"]
    assert f"{total} of {total} tuned call sites" in cli(*arguments, code=None).stdout
    user.tree.write({"count.c": (user.tree.root / "count.c").read_text().replace("t, 3", "t, 4")})
    cmake()
    cli(*arguments, code=None)
    assert 0 < json.loads((user.out / "report.json").read_text())["sites"]["matched"] < total
