"""Compilation databases as real tools write them."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlinline import Policy
from mlinline.compile.rollout import Session
from mlinline.corpus import database, driver, extract
from mlinline.corpus.skips import Skip
from mlinline.support import process
from mlinline.toolchain import build_tools

USES_HEADER = "int g(int x) { return helper(x) + helper(x + 1); }\n"
HEADER = "static inline int helper(int x) { return x * 3; }\n"


@pytest.fixture
def extracted(context, tree, toolchain, compiler, tmp_path):
    """Each module's number of decisions, and the skips. The tree must come out untouched."""

    def run(path):
        before = tree.snapshot()
        corpus, skipped = extract.extract([path], tmp_path / "corpus", context)
        assert tree.snapshot() == before
        decisions = {}
        for module in corpus.modules:
            with Session.open(compiler, module) as session:
                decisions[module.name] = len(session.compile(Policy.shipped().bare).decisions)
        return decisions, dict(skipped.counts)

    return run


@pytest.mark.parametrize("which", ["gcc", "clang"])
def test_cmake_with_a_precompiled_header_and_assembly(tree, extracted, program, toolchain, which):
    lists = (
        "cmake_minimum_required(VERSION 3.16)\nproject(p C ASM)\nadd_library(p a.c b.c c.S)\n"
        "target_precompile_headers(p PRIVATE all.h)\n"
        "target_compile_options(p PRIVATE -Os -g -Werror)"
    )
    tree.write({"CMakeLists.txt": lists, "b.c": USES_HEADER, "all.h": HEADER, "c.S": "nop\n"})
    cc = program("gcc") if which == "gcc" else toolchain.clang
    options = [f"-DCMAKE_C_COMPILER={cc}", f"-DCMAKE_MAKE_PROGRAM={build_tools.ensure('ninja')}"]
    cmake = build_tools.ensure("cmake")
    tree.run(cmake, "-Bout", "-GNinja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options)
    expected = {"a.c": 2, "b.c": 2}, {"precompiled header": 1, "not C or C++": 1}
    assert extracted(tree.root / "out") == expected
    tree.run(cmake, "--build", "out")
    assert extracted(tree.root / "out") == expected


def test_meson(tree, extracted, program):
    build = "project('p', 'c')\nlibrary('p', 'a.c', 'b.c', c_pch: 'pch/all.h')"
    tree.write({"meson.build": build, "b.c": USES_HEADER, "pch/all.h": HEADER})
    tree.run(program("meson"), "setup", "out", "--buildtype=minsize", "--werror")
    tree.run(program("ninja"), "-Cout")
    assert extracted(tree.root / "out") == ({"a.c": 2, "b.c": 2}, {"precompiled header": 1})


def test_bear(tree, extracted, program):
    tree.write({"b.c": HEADER + USES_HEADER + "int main(void) { return 0; }"})
    tree.run(program("bear"), "--", program("gcc"), "-Os", "-Wp,-MMD,deps", "a.c", "b.c")
    (tree.root / "deps").unlink()
    assert extracted(tree.root) == ({"a.c": 2, "b.c": 2}, {})


def test_gn(tree, extracted, program):
    rules = """
    toolchain("t") {
      tool("cc") {
        rspfile = "{{output}}.rsp"
        rspfile_content = "{{cflags}}"
        command = "ccache cc -MMD -MF {{output}}.d @$rspfile -c {{source}} -o {{output}}"
        outputs = ["{{source_name_part}}.o"]
      }
      tool("stamp") { command = "touch {{output}}" }
    }
    source_set("p") {
      sources = ["a.c"]
      cflags = ["-Oz"]
    }"""
    config = {".gn": 'buildconfig = "//config.gn"', "config.gn": 'set_default_toolchain("//:t")'}
    tree.write({**config, "BUILD.gn": rules})
    tree.run(program("gn"), "gen", "out", "--export-compile-commands")
    tree.write({"out/a.o.rsp": "-Oz", "out/all.json": tree.run("ninja", "-Cout", "-tcompdb", "-x")})
    assert extracted(tree.root / "out/all.json")[0] == {"a.c": 2}


def test_bazels_extractors(tree, extracted):
    words = ["external/local_config_cc/cc_wrapper.sh", "-U_FORTIFY_SOURCE", "-Os", "-MD", "-MF"]
    words += ["bazel-out/k8-opt/bin/a.d", "-frandom-seed=bazel-out/a.o", "-iquote", "."]
    words += ["-fno-canonical-system-headers", "-Wno-free-nonheap-object", '-D__DATE__="redacted"']
    words += ["-c", "a.c", "-o", "bazel-out/k8-opt/bin/a.o"]
    # Hedron's extractor gives each header the command of a source that includes it.
    rows = [{"directory": str(tree.root), "file": f, "arguments": words} for f in ("a.c", "a.h")]
    tree.write({"a.h": "", "compile_commands.json": json.dumps(rows)})
    assert extracted(tree.root) == ({"a.c": 2}, {"not C or C++": 1})


@pytest.mark.parametrize(
    "line",
    [
        "cc -Oz -c a.c",
        "sccache ccache /opt/none/gcc-12 -Oz -c a.c -o 'o ü.o'",
        "env CCACHE_DIR=/x/cc python3 wrap.py --log=/x/gcc -- clang -Oz -c a.c",
        "cc @outer.rsp a.c",
        "cc -O0 -O3 -Oz -c a.c",
        "cc -Oz -gsplit-dwarf -g3 -fstack-usage -MJ a.json -ftime-trace -c a.c",
        "cc -Oz -fmodules -fmodules-cache-path=cache -fsave-optimization-record -c a.c",
        "cc -Oz -Werror -Wall -Wlogical-op -Wmissing-prototypes -pedantic-errors -c a.c",
        "clang-cl /O1 /c a.c /Foa.obj",
    ],
)
def test_forms_of_command(tree, extracted, line):
    tree.write({"outer.rsp": "-Oz\r\n'@in ner.rsp'", "in ner.rsp": "\ufeff-c"})
    assert extracted(tree.database(("a.c", line))) == ({"a.c": 2}, {})


def test_gcc_only_flags_are_left_out_and_named(cli, tree, tmp_path):
    flags = "-fconserve-stack -fno-tree-loop-distribute-patterns -mindirect-branch=thunk"
    tree.database(("a.c", f"gcc -Os -ffunction-sections {flags} -c a.c"))
    said = cli("corpus", tree.root, "--out", tmp_path / "corpus").stderr
    assert f"does not take: {flags}\n" in said
    assert "-ffunction-sections" in (tmp_path / "corpus/a.c.cmd").read_text()


def test_a_cross_build_with_a_sysroot(tree, extracted, tmp_path):
    source = '#include <board.h>\n_Static_assert(sizeof(void *) == 4, "");' + USES_HEADER
    tree.write({"b.c": source, "root/include/board.h": HEADER})
    line = "arm-none-eabi-gcc --sysroot=root -mcpu=cortex-m4 -mthumb --specs=nano.specs -Os -c b.c"
    assert extracted(tree.database(("b.c", line))) == ({"b.c": 2}, {})
    assert "thumbv7em" in (tmp_path / "corpus/b.c.cmd").read_text()


COROUTINE = """
#include <coroutine>
struct Task {
  struct promise_type {
    int value;
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int v) { value = v; return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> h;
  int next() { h.resume(); return h.promise().value; }
};
static int square(int x) { return x * x; }
Task squares() { for (int i = 1;; ++i) co_yield square(i); }
int main() { Task t = squares(); return t.next() + t.next() + t.next() != 14; }
"""


def test_coroutines_beside_a_module_with_no_calls(cli, tree, toolchain, tmp_path):
    tree.write({"b.cpp": COROUTINE, "c.cpp": "int table[] = {1};"})
    tree.database(*((name, f"c++ -std=c++20 -Oz -c {name}") for name in ("b.cpp", "c.cpp")))
    report = cli.json("run", tree.root, "--out", tmp_path / "out", "--rounds=1", code=None)
    assert report["training"]["labels"] > 0 and not report["training"]["set_aside"]
    tree.run(toolchain.clangxx, "-std=c++20", "-Oz", *shlex.split(report["flags"]), "b.cpp")
    tree.run("./a.out")


def test_response_files_are_bounded(tree):
    tree.write({"loop": "@loop", "wide": "@wide2 " * 100, "wide2": "@wide3 " * 100, "wide3": "-c"})
    for name, cause in (("loop", "unreadable"), ("wide", "unreadable"), ("gone", "file missing")):
        with pytest.raises(Skip) as skip:
            driver.words_of(database.Entry(tree.root, "a.c", f"cc @{name}"))
        assert cause in skip.value.cause


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="@\ufeff"))))
def test_a_response_file_means_what_its_words_do(tmp_path, words):
    (tmp_path / "words").write_bytes(process.response_file(words))
    assert driver.words_of(database.Entry(tmp_path, "a.c", "cc @words")) == ["cc", *words]
