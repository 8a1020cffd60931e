"""The lines of docs/using.md, in each real build system, and what `verify` then says."""

import os
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from safety.policies import HEURISTIC, NEVER, placed

from mlinline.compile import following
from mlinline.model import objectives
from mlinline.toolchain import build_tools, plugin, symbols

PAGE = (Path(__file__).parents[2] / "docs/using.md").read_text()
SOURCES = {
    "library.c": "static int twice(int x) { return 2 * x; }\n"
    "int scaled(int x) { return twice(x) + twice(x * x); }\n",
    "app.c": "int scaled(int);\nint main(int n, char **_) { return scaled(n) != 4; }\n",
    "data.c": "const int table[] = {1, 2};\n",
}


def snippet(heading):
    return re.search(rf"(?s)### {heading}\n.*?```\w+\n(.*?)```", PAGE)[1]


def cmake(project, program):
    lists = "cmake_minimum_required(VERSION 3.19)\nproject(app C)\n"
    lists += "add_library(app_library library.c data.c)\nadd_executable(app app.c)\n"
    lists += "target_link_libraries(app app_library)\n"
    project.write({"CMakeLists.txt": lists + snippet("CMake")})
    return "cmake -B out -G Ninja && ninja -C out", "out/app"


def make(project, program):
    program("make")
    rules = "OBJECTS = app.o library.o data.o\napp: $(OBJECTS)\n"
    project.write({"Makefile": rules + snippet("Make")})
    return "make", "app"


def autotools(project, program):
    for name in "autoreconf", "automake", "libtoolize", "make":
        program(name)
    steps = "AC_INIT([app],[1])\nAM_INIT_AUTOMAKE([foreign no-dependencies])\nAC_PROG_CC\n"
    steps += "LT_INIT([disable-static])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    rules = "lib_LTLIBRARIES = libapp.la\nlibapp_la_SOURCES = app.c library.c data.c\n"
    project.write({"configure.ac": steps, "Makefile.am": rules})
    return f"autoreconf -i\n{snippet('Autotools')}make", ".libs/libapp.so"


def meson(project, program):
    program("meson")
    target = "executable('app', 'app.c', 'library.c', 'data.c')\n"
    project.write({"meson.build": f"project('app', 'c')\n{snippet('Meson')}{target}"})
    return "meson setup --buildtype=plain out && ninja -C out", "out/app"


def gn(project, program):
    program("gn")
    tools = """
    toolchain("clang") {
      tool("cc") {
        command = "\\$CC \\$CFLAGS {{cflags}} -c {{source}} -o {{output}}"
        outputs = [ "{{source_name_part}}.o" ]
      }
      tool("link") {
        command = "\\$CC \\$LDFLAGS {{ldflags}} {{inputs}} -o {{output}}"
        outputs = [ "{{target_output_name}}" ]
      }
    }
    executable("app") {
      sources = [ "app.c", "library.c", "data.c" ]
      configs = [ ":mlinline" ]
    }
    """
    project.write(
        {
            ".gn": 'buildconfig = "//CONFIG.gn"\nscript_executable = ""\n',
            "CONFIG.gn": 'set_default_toolchain("//:clang")\n',
            "BUILD.gn": f'mlinline = getenv("MLINLINE")\n{snippet("GN")}{tools}',
        }
    )
    return "gn gen out && ninja -C out", "out/app"


@pytest.fixture
def sources(tree, tmp_path):
    """In a folder without a space, which libtool cannot work in."""
    return type(tree)(tmp_path / "project").write(SOURCES)


@pytest.fixture(scope="module")
def shell_env(cli, toolchain, tmp_path_factory):
    (script := tmp_path_factory.mktemp("bin") / "mlinline").write_text(
        f'#!/bin/sh\nexec {shlex.join(cli.argv)} "$@"\n'
    )
    script.chmod(0o755)
    tools = [build_tools.ensure(name).parent for name in ("cmake", "ninja")]
    path = os.pathsep.join(map(str, [script.parent, os.environ["PATH"], *tools]))
    own = {"CC": toolchain.clang, "MLINLINE": script, "MLINLINE_LLVM": toolchain.prefix}
    return cli.env | {"PATH": path} | {name: str(value) for name, value in own.items()}


@pytest.mark.parametrize(
    "plan", [objectives.COMPILE, objectives.FULL_LINK_OZ], ids=lambda plan: plan.name
)
@pytest.mark.parametrize("system", [cmake, make, autotools, meson, gn])
def test_each_build_system_follows_the_policy(cli, sources, shell_env, program, system, plan):
    placed(NEVER, plan).save(policy := sources.root / "policy.safetensors")
    script, binary = system(sources, program)
    lto = f"-flto={plan.lto}" if plan.lto else ""
    # autoconf's own probes draw warnings.
    strict = "-Werror=unused-command-line-argument" if system is autotools else "-Werror"
    own = {"CFLAGS": f"-Oz {lto} {strict} -std=c2x", "LDFLAGS": f"-Oz {lto} -fuse-ld=lld"}
    sources.run("sh", "-ec", script, env=shell_env | own)
    cli("verify", sources.root / binary, "--policy", policy)


@pytest.fixture
def built(toolchain, sources):
    """Compiles each file and links, each with the flags that are given for it."""

    def build(lto, link=(), linker=(toolchain.clang, "-fuse-ld=lld"), **each):
        for name in "app", "library", "data":
            flags = [*lto.split(), *each.get(name, each.get("every", ()))]
            sources.run(toolchain.clang, "-Oz", "-w", *flags, "-c", f"{name}.c")
        sources.run(*linker, *link, "app.o", "library.o", "data.o", "-o", "app")
        return sources.root / "app"

    return build


def test_verify_names_the_step_that_lost_the_flags(cli, toolchain, built):
    word = cli("flags", "--lto=thin").stdout.split()

    def said(binary, *options, code=1):
        return cli("verify", binary, *options, code=code).stdout

    assert "followed the policy" in said(
        built("-flto=thin", word, every=word), "--lto=thin", code=0
    )
    assert "and not" in said(built("-flto=thin", word, every=word), "--pipeline=own")
    assert "no link followed" in said(built("-flto=thin", word, every=word), "--lto=full")
    assert "no link followed" in said(built("-flto=thin", every=word), "--lto=thin")
    assert "no compile followed" in said(built("-flto=thin", word), "--lto=thin")
    assert "no link followed" in said(built("", word, every=word), "--lto=thin")
    partly = built("-flto=thin", word, every=word, library=())
    assert "some of its files" in said(partly, "--lto=thin")
    assert cli.json("verify", partly, "--lto=thin", "--partly")["passed"]


@pytest.mark.parametrize("lto", ["", "-flto=thin", "-flto"])
def test_plain_flags_and_plain_verify_serve_each_kind_of_lto(cli, built, lto):
    compiles, link = (cli("flags", "--for", step).stdout.split() for step in ("compile", "link"))
    cli("verify", built(lto, link, every=compiles))
    if lto:
        assert "no link followed" in cli("verify", built(lto, every=compiles), code=1).stdout


def test_verify_refuses_what_cannot_have_marks(cli, toolchain, built, sources):
    assert "not an ELF file" in cli.refusal("verify", sources.root / "app.c")
    assert "Check the path" in cli.refusal("verify", sources.root / "absent")
    binary = built("", every=cli("flags").stdout.split())
    sources.run(toolchain.tool("llvm-strip"), "--strip-all-gnu", binary)
    cli("verify", binary)
    sources.run(toolchain.tool("llvm-strip"), "--remove-section=.comment", binary)
    assert "no .comment section" in cli.refusal("verify", binary)


def test_the_words_for_other_ways_to_link(cli, toolchain, built, program, sources):
    found, lld = cli.json("flags", "--lto=full"), toolchain.tool("ld.lld")
    for step, key in {"lld": "lld", "gcc": "other_driver"}.items():
        assert cli("flags", "--for", step).stdout.split() == found[key]
    usual = symbols.text_bytes(toolchain, built("-flto", found["link"]))
    by_path = built("-flto", found["other_driver"], (toolchain.clang, f"--ld-path={lld}"))
    cli("verify", by_path, "--lto=full")
    assert symbols.text_bytes(toolchain, by_path) == usual
    gcc = program("gcc"), "-fuse-ld=lld", f"-B{lld.parent}"
    cli("verify", built("-flto", found["other_driver"], gcc), "--lto=full")
    cli("verify", built("-flto", found["lld"], (lld, "-emain")), "--lto=full")


def test_the_gate_prints_those_words_where_the_build_needs_them(cli, toolchain, sources, tmp_path):
    compiles = f"{toolchain.clang} -Oz -flto -w -c app.c library.c"
    placed(NEVER, objectives.FULL_LINK).save(policy := tmp_path / "policy")

    def printed(link):
        build = ["sh", "-c", f"{compiles} && {link} app.o library.o -o app"]
        cli("record", "--out", tmp_path / "recording", "--", *build, cwd=sources.root)
        options = ["--policy", policy, "--out", tmp_path / "out"]
        return cli("evaluate", tmp_path / "recording", *options, code=None).stdout

    words = " ".join(cli.json("flags", "--policy", policy)["lld"])
    assert words in printed(f"{toolchain.tool('ld.lld')} -emain")
    assert words not in printed(f"{toolchain.clang} -fuse-ld=lld")
    # No word of the command shows that this one names its linker.
    sources.write({"own.cfg": f"--ld-path={toolchain.tool('ld.lld')}"})
    link = f"{toolchain.clang} -fuse-ld=lld --config=./own.cfg"
    flags = re.search("Flags: +(.*)", printed(link))[1]
    sources.run("sh", "-c", f"{link} {flags} app.o library.o -o app")
    gated = symbols.text_bytes(toolchain, tmp_path / "out/policy/app")
    assert symbols.text_bytes(toolchain, sources.root / "app") == gated
    cli("verify", sources.root / "app", "--policy", policy)


def test_pipeline_own_also_applies_to_a_policy_file(cli, toolchain, tmp_path):
    placed(NEVER, objectives.FULL_LINK_OZ).save(tmp_path / "policy")
    own = following(toolchain, placed(NEVER, objectives.FULL_LINK)).text
    assert cli("flags", "--policy", tmp_path / "policy", "--pipeline=own").stdout.strip() == own


def test_verify_fails_where_a_part_of_the_program_missed_the_link(cli, toolchain, sources):
    placed(NEVER, objectives.FULL_LINK).save(policy := sources.root / "policy")
    word = cli("flags", "--policy", policy).stdout.split()
    clang = [toolchain.clang, "-Oz", "-w", "-fuse-ld=lld"]
    sources.run(*clang, "-flto", "-c", "library.c")
    sources.run(*clang, "-r", "-nostdlib", "-no-pie", *word, "library.o", "-o", "part.o")
    for lto, library, flags in [
        ("-fno-lto", "library.o", word),
        ("-flto=thin", "library.o", word),
        ("-flto", "part.o", []),
    ]:
        sources.run(*clang, lto, "app.c", library, *flags, "-o", "app")
        said = cli("verify", sources.root / "app", "--policy", policy, code=1).stdout
        assert "did not meet the policy in a link" in said


def test_the_link_keeps_the_toolchains_own_wrapper(cli, toolchain, built, sources):
    script = f'#!/bin/sh\nexec {toolchain.tool("ld.lld")} "$@" --defsym=by_wrapper=1\n'
    (sources.write({"tools/ld.lld": script}).root / "tools/ld.lld").chmod(0o755)
    sources.write({"words": "-fuse-ld=lld -Btools"})
    word = cli("flags", "--lto=full").stdout.split()
    for linker in (
        [toolchain.clang, "@words"],
        ["env", f"COMPILER_PATH={sources.root}/tools", toolchain.clang, "-fuse-ld=lld"],
    ):
        cli("verify", binary := built("-flto", word, linker), "--lto=full")
        assert "by_wrapper" in sources.run(toolchain.tool("llvm-nm"), binary)
    piped = f"{toolchain.clang} @<(cat words) {word[0]} app.o library.o"
    with pytest.raises(AssertionError, match="arguments came through a pipe"):
        sources.run("bash", "-c", piped)


def test_cmake_reaches_a_linker_that_is_named_by_its_path(cli, toolchain, sources, shell_env):
    placed(NEVER, objectives.FULL_LINK).save(policy := sources.root / "policy.safetensors")
    script, binary = cmake(sources, None)
    own = {"CFLAGS": "-Oz -flto -w", "LDFLAGS": f"--ld-path={toolchain.tool('ld.lld')}"}
    sources.run("sh", "-ec", script, env=shell_env | own)
    cli("verify", sources.root / binary, "--policy", policy)


@pytest.fixture
def flags_in(cli, toolchain, tmp_path):
    """Gives the flags of a user with that home folder, and a cache there."""
    native = plugin.ensure(toolchain)

    def flags(home, *options):
        (cache := tmp_path / home / "cache/native").mkdir(parents=True, exist_ok=True)
        shutil.copytree(native, cache / native.name, dirs_exist_ok=True)
        shutil.copy(native.with_name(f".{native.name}.files"), cache)
        own = {"MLINLINE_CACHE": str(cache.parent), "MLINLINE_LLVM": str(toolchain.prefix)}
        own["XDG_DATA_HOME"] = str(tmp_path / home / "data")
        return cli("flags", *options, env=own).stdout.split()

    return flags


def test_the_flags_outlast_the_cache(cli, built, flags_in, tmp_path):
    word = flags_in("ann", "--lto=thin")
    shutil.rmtree(tmp_path / "ann/cache")
    cli("verify", built("-flto=thin", word, every=word), "--lto=thin")


@pytest.mark.parametrize("ignored", ["", "--config=*"])
def test_ccache_tells_policies_apart_and_not_homes_if_so_told(
    toolchain, sources, program, flags_in, tmp_path, ignored
):
    env = os.environ | {"CCACHE_DIR": str(tmp_path / "ccache"), "CCACHE_IGNOREOPTIONS": ignored}
    env |= {"CCACHE_SLOPPINESS": "random_seed", "CCACHE_COMPILERCHECK": "content"}

    def misses(*words):
        argv = [program("ccache"), toolchain.clang, "-Oz", "-Werror", "-flto=thin", *words]
        sources.run(*argv, "-c", "library.c", env=env)
        rows = subprocess.check_output(["ccache", "--print-stats"], env=env, text=True)
        return int(dict(map(str.split, rows.splitlines()))["cache_miss"])

    word = flags_in("ann", "--lto=thin")
    assert [misses(*word), misses(*word), misses(*flags_in("ann", "--pipeline=own"))] == [1, 1, 2]
    assert misses(*flags_in("josé b", "--lto=thin")) == (2 if ignored else 3)


def test_sccache_caches_each_policys_object(cli, toolchain, sources, program, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    own = {"SCCACHE_DIR": str(tmp_path / "sccache"), "SCCACHE_SERVER_PORT": port}
    own |= {"SCCACHE_CONF": str(tmp_path / "none"), "SCCACHE_IDLE_TIMEOUT": "60"}
    env, sccache = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **own}, program("sccache")
    subprocess.run([sccache, "--start-server"], env=env, check=True, stdout=subprocess.DEVNULL)
    try:
        objects = []
        for policy in (placed(NEVER), placed(HEURISTIC), placed(NEVER)):
            argv = [toolchain.clang, "-Oz", *following(toolchain, policy).line, "-c", "library.c"]
            sources.run(sccache, *argv, "-o", "a.o", env=env)
            objects.append((sources.root / "a.o").read_bytes())
        assert objects[0] == objects[2] != objects[1]
        assert re.search(r"Cache hits +1\n", sources.run(sccache, "--show-stats", env=env))
    finally:
        sources.run(sccache, "--stop-server", env=env)
