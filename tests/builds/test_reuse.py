"""A second command compiles nothing again, unless something that decides an object has changed."""

import os
import stat

import pytest
from safety.policies import NEVER, placed

from mlinline import MlinlineError
from mlinline.builds import kinds
from mlinline.compile import Flags
from mlinline.record import recorder
from mlinline.replay import cache
from mlinline.replay.recompile import Job
from mlinline.toolchain import build_tools

MAIN = "#include <limit.h>\nint f(int); int main(int n, char **v) { return f(n) + LIMIT; }"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def compiled(monkeypatch):
    """The name of the source of each compile that really runs."""
    names, make = [], Job.make

    def counting(job, *given):
        names.append(os.path.basename(job.arguments[-1]))
        return make(job, *given)

    monkeypatch.setattr(Job, "make", counting)
    return names


@pytest.fixture
def command(cli, tree, toolchain, context, tmp_path):
    """Opens a recording, as each command does. Like a system header, limit.h is not in it."""
    system = tmp_path / "plugins/system-0123456789abcdef"
    (system / "first").mkdir(parents=True)
    (system / "limit.h").write_text("#define LIMIT 1")
    tree.write({"main.c": MAIN})
    argv = [toolchain.clang, "-Oz", f"-isystem{system}/first", f"-isystem{system}", "a.c", "main.c"]
    cli("record", "--out", tmp_path / "recording", *argv, cwd=tree.root)
    assert "limit.h" not in (tmp_path / "recording/mlinline-recording.json").read_text()

    def opened():
        return kinds.opened(tmp_path / "recording", None, context)

    opened.system = system
    return opened


def outcome(command):
    with command() as build:
        sides = build.baseline(["a.out"]), build.remake(build.host.route.following(placed(NEVER)))
        return [((s.folder / "a.out").read_bytes(), s.frames, sorted(s.audit)) for s in sides]


def test_a_second_command_gets_the_same_without_compiling(command, compiled, folder):
    first = outcome(command)
    assert len(compiled) == 4 and first[0][0] != first[1][0]
    assert first[1][1]["a.out"]["f"] and first[1][2]
    assert outcome(command) == first and len(compiled) == 4
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes == {0o700, 0o600}

    for entry in folder.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1] + b"x")
    assert outcome(command) == first and len(compiled) == 8


@pytest.mark.parametrize("header", ["limit.h", "first/limit.h"], ids=["changed", "shadowed"])
def test_another_system_header_still_fails_the_proof(command, compiled, header):
    with command() as build:
        build.baseline(["a.out"])
    (command.system / header).write_text("#define LIMIT 2")
    with command() as build, pytest.raises(MlinlineError, match="does not give your"):
        build.baseline(["a.out"])
    assert sorted(compiled) == ["a.c", "main.c", "main.c"]


def test_a_variant_compiles_only_for_other_flags_or_other_files(command, compiled, tmp_path):
    (ignored := tmp_path / "ignored").write_text("fun:f\n")
    checked = Flags(
        ("-fsanitize=undefined", "-fsanitize-trap=all", f"-fsanitize-ignorelist={ignored}")
    )
    with command() as build:
        size = build.size(["a.out"], checked)
        assert build.adding(checked).size(["a.out"], Flags()) == size and len(compiled) == 2
        assert build.size(["a.out"], Flags()) < size and len(compiled) == 4
    ignored.write_text("fun:g\n")
    with command() as build:
        assert build.size(["a.out"], checked) > size


def test_a_file_that_the_assembler_reads_is_read_again(command, tree, tmp_path):
    blob = command.system / "blob"
    tree.write({"blob.h": f'asm(".section .rodata\\n.incbin \\"{blob}\\"\\n.text");'})
    sizes = []
    for count in (64, 128):
        blob.write_bytes(bytes(count))
        with command() as build:
            sizes.append(build.size(["a.out"], Flags((f"-include{tree.root}/blob.h",))))
    assert sizes[1] - sizes[0] == 2 * 64


def test_a_cache_that_cannot_be_written_costs_only_time(command, compiled, folder):
    folder.touch()
    assert outcome(command) == outcome(command) and len(compiled) == 8


def test_the_entries_used_least_recently_go(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 4000)
    store = cache.Cache()
    for age, key in enumerate("cba"):
        store.put(key, bytes(1000))
        os.utime(folder / key, (1000 - age, 1000 - age))
    assert store.get("a") == bytes(1000)
    store.put("d", bytes(1000))
    assert sorted(os.listdir(folder)) == ["a", "c", "d"]


CALLER = "int f(int); int main(int n, char **v) { return f(n); }"
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(tiny C)
add_library(part a.c)
add_executable(tiny main.c)
target_link_libraries(tiny part)
"""


@pytest.fixture
def recorded(monkeypatch):
    """The command of each build that is recorded."""
    commands, record = [], recorder.record

    def counting(argv, *given):
        commands.append(argv)
        return record(argv, *given)

    monkeypatch.setattr(recorder, "record", counting)
    return commands


def test_a_cmake_folder_is_recorded_again_only_after_a_change(
    tree, toolchain, context, tmp_path, recorded, compiled
):
    tree.write({"CMakeLists.txt": PROJECT, "main.c": CALLER})
    cmake, build = build_tools.ensure("cmake"), tmp_path / "build"
    options = [f"-DCMAKE_MAKE_PROGRAM={build_tools.ensure('ninja')}", "-DCMAKE_C_FLAGS=-Oz"]
    options += [f"-DCMAKE_C_COMPILER={toolchain.clang}", "-DCMAKE_C_COMPILER_WORKS=ON"]
    tree.run(cmake, "-S.", "-B", build, "-GNinja", *options)
    tree.run(cmake, "--build", build)

    def baseline():
        with kinds.opened(build, None, context) as opened:
            return (opened.baseline(["tiny"]).folder / "tiny").read_bytes()

    assert baseline() == baseline() == (build / "tiny").read_bytes()
    assert (len(recorded), len(compiled)) == (1, 2)
    for change in (
        {"main.c": CALLER.replace("f(n)", "f(n) + 1")},
        {"main.c": CALLER, "CMakeLists.txt": f"{PROJECT}target_compile_options(part PRIVATE -O0)"},
    ):
        tree.write(change)
        with pytest.raises(MlinlineError, match="cmake --build"):
            baseline()


def test_a_generated_file_is_kept_only_while_it_is_the_same(cli, tree, context, tmp_path, recorded):
    copying = """add_custom_command(OUTPUT notes DEPENDS notes.in
      COMMAND ${CMAKE_COMMAND} -E copy "${PROJECT_SOURCE_DIR}/notes.in" notes)
    add_custom_target(all_notes ALL DEPENDS notes)"""
    tree.write({"CMakeLists.txt": PROJECT + copying, "main.c": CALLER, "notes.in": "old"})
    cli(
        "build",
        tree.root,
        "--out",
        tmp_path / "build",
        "--cmake-option=-DCMAKE_C_COMPILER_WORKS=ON",
    )

    def notes(out):
        with kinds.opened(tmp_path / "build", tmp_path / out, context):
            return (tmp_path / out / "policy/notes").read_text()

    assert notes("one") == notes("two") == "old" and len(recorded) == 1
    tree.write({"notes.in": "new"})
    assert notes("three") == "new"


def test_a_second_command_records_no_copy_of_a_cmake_folder(cli, data, tmp_path):
    cli("build", data / "tally", "--out", build := tmp_path / "build")
    first, second = (cli("corpus", build, "--out", tmp_path / name).stderr for name in "ab")
    assert "Recording a copy" in first and "Recording a copy" not in second
