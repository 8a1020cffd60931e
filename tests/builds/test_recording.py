"""Builds of every kind, recorded and replayed."""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from safety.policies import HEURISTIC, placed

from mlinline import MlinlineError, Policy
from mlinline.corpus import store
from mlinline.record import archives, recording
from mlinline.sandbox import tracer
from mlinline.toolchain import symbols


@pytest.fixture
def make(user, toolchain, program):
    return [program("make"), "-B", "-j2", f"CC={toolchain.clang}"]


def with_flags(command, flags):
    return [*command, "MORE=" + " ".join(f"'{flag}'" for flag in flags)]


@pytest.mark.parametrize(
    "own",
    [[], ["-fuse-ld=lld", "-g", "-gsplit-dwarf"], ["-fuse-ld=lld", "-flto=thin"], ["-flto"]],
    ids=" ".join,
)
def test_make_gives_the_sizes_of_a_build_by_hand(user, make, own, lto_without_lld):
    own = own + lto_without_lld if own == ["-flto"] else own
    make += ["THIN=T"] if "-g" in own else []
    made = json.loads(user.record(*with_flags(make, own)).stdout)
    assert (made["binaries"], made["warnings"]) == (["libtally.so", "one", "two"], [])
    report = user.judge(user.recording, "--check=sh -c './one && ./two'")
    assert report["check"] == "passed"
    user.agrees_by_hand(report, ".", lambda flags: user.tree.run(*with_flags(make, own + flags)))


def test_a_recording_outlives_its_tree_and_can_be_moved(user, make, cli, tmp_path):
    user.record(*make)
    shutil.rmtree(user.tree.root)
    moved = user.recording.rename(tmp_path / "moved")
    options = ["--rounds=1", "--binary=./two", "--binary=libtally.so", "--check=./two"]
    report = cli.json("run", moved, "--out", user.out, *options, code=None)
    assert [row["name"] for row in report["binaries"]] == ["two", "libtally.so"]
    assert report["check"] == "passed" and not user.tree.root.exists()
    tuned = cli.json("tune", moved, "--out", tmp_path / "tuned", "--rounds=2")
    assert tuned["estimate"]["policy_bytes"] < tuned["estimate"]["baseline_bytes"]


def test_the_check_loads_the_library_that_was_made_again(user, make, cli):
    user.record(*make)
    check = "--check=sh -c 'ldd ./two | grep {build}/libtally.so'"
    report = cli.json("evaluate", user.recording, "--out", user.out, check, code=None)
    assert report["check"] == "passed"


def test_a_corpus_has_each_program_with_what_its_link_took(user, make, cli):
    user.tree.write({"three.c": (user.tree.root / "two.c").read_text()})
    clang = user.toolchain.clang
    link = f"{clang} -Oz -Iinclude three.c libtally.a -o three"
    user.record("sh", "-c", f"make CC={clang} one && {link}")
    cli("corpus", user.recording, "--out", user.out)
    corpus = store.load(user.out)
    assert [[m.name for m in each.modules] for each in corpus.programs] == [
        ["one.c", "count.c"],
        ["three.c", "count.c"],
    ]
    assert len(corpus.modules) == 3
    assert [each.link.gc_sections for each in corpus.programs] == [True, False]


def test_other_compilers_partial_links_headers_and_time_stamps(user, program):
    clang, gcc = user.toolchain.clang, program("gcc")
    # conda-forge's Clang adds linker options of its own, and so would also link a header.
    only = "-c" if (user.toolchain.prefix / "conda-meta").is_dir() else ""
    user.tree.write(
        {
            "stamp.c": "const char stamp[] = __DATE__ __TIME__;\n",
            "nop.S": ".text\nnop\n.section .note.GNU-stack\n",
            "build.sh": f"""set -e
{clang} -Oz -x c-header {only} include/tally.h -o tally.pch
{clang} -Oz -Iinclude -include-pch tally.pch $MORE -c count.c
env -i PATH=/usr/bin {clang} -Oz -Iinclude -fno-integrated-as $MORE -c one.c -o draft.o
mv draft.o one.o
{clang} -Oz -c stamp.c nop.S
{gcc} -Os -Iinclude -c spare.c
ld -r count.o stamp.o nop.o -o part.o
{gcc} -shared spare.o count.o -o libspare.so
{gcc} one.o part.o -Wl,--no-as-needed "$PWD/libspare.so" -o draft && mv draft one && sleep 1
""",
        }
    )
    assert not json.loads(user.record("sh", "build.sh").stdout)["warnings"]
    report = user.judge(user.recording)

    def build(flags):
        user.tree.run("sh", "build.sh", env=os.environ | {"MORE": " ".join(flags)})

    user.agrees_by_hand(report, ".", build)


def documented(language):
    text = (Path(__file__).parents[2] / "docs/your-build.md").read_text()
    return text.partition(f"```{language}\n")[2].partition("```")[0]


GN = """
toolchain("clang") {
  tool("cc") {
    command = "CLANG {{include_dirs}} {{cflags}} -c {{source}} -o {{output}}"
    outputs = [ "{{source_name_part}}.o" ]
  }
  tool("link") {
    command = "CLANG {{ldflags}} @one.rsp -o {{output}}"
    rspfile = "one.rsp"
    rspfile_content = "{{inputs}}"
    outputs = [ "{{target_output_name}}" ]
  }
  tool("stamp") {
    command = "touch {{output}}"
  }
}
config("mlinline") {}
executable("one") {
  sources = [ "one.c", "count.c" ]
  include_dirs = [ "include" ]
  cflags = [ "-Oz" ]
  configs = [ ":mlinline" ]
}
"""
# The command that configures, the one that builds, the build's file, and where the lines go.
SYSTEMS = {
    "make": ("true", "make one", "Makefile", "\nall:"),
    "meson": ("meson setup out --buildtype=plain", "ninja -C out", "meson.build", "\nlibrary ="),
    "gn": ("gn gen out", "ninja -C out", "BUILD.gn", "\nexecutable("),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_documented_lines_follow_a_policy_as_it_changes(user, cli, program, tmp_path, system):
    program(system)
    configure, build, file, place = SYSTEMS[system]
    (command := tmp_path / "mlinline").write_text(f'#!/bin/sh\nexec {shlex.join(cli.argv)} "$@"\n')
    command.chmod(0o755)
    clang, tree = str(user.toolchain.clang), user.tree
    env = cli.env | {"CC": clang, "CFLAGS": "-Oz", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    config = 'buildconfig = "//CONFIG.gn"\nscript_executable = ""\n'
    tree.write({".gn": config, "CONFIG.gn": 'set_default_toolchain("//:clang")\n'})
    tree.write({"BUILD.gn": GN.replace("CLANG", clang)})
    tree.run(*configure.split(), env=env)
    user.record(*build.split(), env=env)
    report = user.judge(user.recording)
    user.agrees(report, "baseline_bytes", ".")

    lines = documented(system).replace("$(OBJECTS)", "one.o count.o spare.o")
    text = (
        (tree.root / file).read_text().replace('config("mlinline") {}', f'mlinline = "{command}"')
    )
    tree.write({file: text.replace(place, f"\n{lines}{place}")})
    for source, key in (
        (Policy.shipped(plugin_features=True), "policy"),
        (placed(HEURISTIC), "baseline"),
    ):
        source.save(tree.root / "policy.safetensors")
        tree.run(*build.split(), env=env)
        user.agrees(report, f"{key}_bytes", ".")


def test_meson_takes_the_line_for_lto_without_a_warning(user, cli, program, toolchain):
    flags = ", ".join(f"'{word}'" for word in shlex.split(cli("flags", "--lto=thin").stdout))
    lines = [f"add_project_{kind}arguments({flags}, language: 'c')" for kind in ("", "link_")]
    text = (user.tree.root / "meson.build").read_text()
    user.tree.write(
        {"meson.build": text.replace("\nlibrary =", "\n".join(["", *lines, "library ="]))}
    )
    env = os.environ | {"CC": str(toolchain.clang)}
    options = ["--werror", "--buildtype=minsize", "-Db_lto=true", "-Db_lto_mode=thin"]
    user.tree.run(program("meson"), "setup", "out", *options, env=env | {"CC_LD": "lld"})
    user.tree.run("ninja", "-C", "out", env=env)
    # This fails unless both the compiles and the link followed the policy.
    cli("verify", user.tree.root / "out/one", "--lto=thin")


def test_it_says_what_it_could_not_see(user, make, program):
    assert "exited with 3" in user.record("sh", "-c", "exit 3", code=2).stderr
    assert "cannot run" in user.record("no-such-build", code=2).stderr
    assert "compiles with GCC" in user.record(*make, f"CC={program('gcc')}", code=2).stderr
    user.tree.run(*make)
    assert "clean it first" in user.record("make", code=2).stderr
    assert not user.recording.exists()
    (user.tree.root / "one.o").unlink()
    said = user.record("make", make[-1]).stdout
    assert "2 linked objects by Clang, such as libtally.a(count.o)" in said
    report = user.cli.json("evaluate", user.recording, "--out", user.out, code=None)
    assert "were not compiled while recording" in report["warnings"][0]


def test_a_warm_ccache_hides_nothing(user, make, program, tmp_path):
    make[-1], env = f"CC={program('ccache')} {user.toolchain.clang}", {"CCACHE_DIR": str(tmp_path)}
    user.tree.run(*make, env=os.environ | env)
    made = json.loads(user.record(*make, env=env).stdout)
    assert (made["compiles"], made["warnings"]) == (6, [])


def test_a_replay_that_differs_gives_no_verdict(user, make, cli):
    user.record(*make, "one")
    index = user.recording / recording.INDEX
    index.write_text(index.read_text().replace('"-Oz"', '"-O1"'))
    said = cli.refusal("evaluate", user.recording, "--out", user.out)
    assert "does not give your one" in said and ".text has" in said and "objects differ" in said
    assert not (user.out / "report.json").exists()


def test_a_build_by_another_clang_is_judged_with_that_one(user, make, cli, llvm19):
    user.record(*make, f"CC={llvm19}/bin/clang", "one")
    arguments = ["evaluate", user.recording, "--out", user.out]
    assert "version 19" in cli.json(*arguments, code=None)["compiler"]
    assert f"--llvm {llvm19}" in cli.refusal(*arguments, "--llvm", user.toolchain.prefix)


def test_format_1_opens(data):
    stored = recording.load(data / "formats/recording-1")
    assert stored.programs == ["board"] and len(stored.compiles) == 2
    assert [part.name for part in stored.parts(stored.links[0])][-2:] == ["board.o", "count.o"]


@given(st.data())
def test_a_damaged_recording_is_named(data, tmp_path_factory, draws):
    root = shutil.copytree(data / "formats/recording-1", tmp_path_factory.mktemp("r") / "r")
    file = draws.draw(st.sampled_from(sorted(p for p in root.rglob("*") if p.is_file())))
    content = file.read_bytes()
    file.write_bytes(content[: draws.draw(st.integers(0, len(content) - 2))])
    with pytest.raises(MlinlineError, match="Record the build again"):
        recording.load(root)


NAMES = st.text("ab. -é", min_size=1, max_size=30).filter(lambda name: name.strip(". ") == name)


@given(st.lists(st.builds(archives.Member, NAMES, st.binary(max_size=9)), max_size=4))
def test_llvm_ar_and_we_read_each_others_archives(toolchain, tmp_path, members):
    (file := tmp_path / "a.a").write_bytes(archives.unindexed(members))
    subprocess.run([toolchain.tool("llvm-ar"), "s", file], check=True)
    assert archives.members(file.read_bytes()) == members


def test_advice_gives_the_sizes_of_builds_by_hand(user, make, cli):
    make += [
        "one",
        "CFLAGS=-O2 -Iinclude $(MORE)",
        "LDFLAGS=$(MORE)",
        f"AR={user.toolchain.tool('llvm-ar')}",
    ]
    user.record(*make)
    advice = cli.json("advise", user.recording)
    rungs = {rung["name"]: rung for rung in advice["rungs"]}
    assert rungs["full LTO"]["bytes"] < rungs["-Oz"]["bytes"] != rungs["as it is"]["bytes"]
    assert all(rung["bytes"] and rung["flags"] and rung["risk"] for rung in advice["rungs"][1:])
    for size, flags in (
        ("baseline", ""),
        ("stock", advice["stock_flags"]),
        ("policy", advice["flags"]),
    ):
        user.tree.run(*make, f"MORE={flags}")
        assert symbols.text_bytes(user.toolchain, user.tree.root / "one") == advice[f"{size}_bytes"]


def test_an_interruption_at_any_event_ends_the_trace(monkeypatch):
    class Quiet:
        executes = uses = hides = exits = lambda *arguments: None

    def interrupting(pid, options):
        found = waitpid(pid, options)
        if next(events) == at:
            raise KeyboardInterrupt
        return found

    waitpid = os.waitpid
    monkeypatch.setattr(tracer.os, "waitpid", interrupting)
    # With another child, a wait for what has already been told would never return.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        at = 0
        while at := at + 1:
            events = itertools.count()
            with contextlib.suppress(KeyboardInterrupt):
                assert tracer.run(["sh", "-c", "/bin/true; exit 3"], {}, 2, Quiet()) == 3
                break
        monkeypatch.undo()
    assert at > 6
