"""Builds with no database, MLGO's corpora, and ThinLTO."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from mlinline import MlinlineError, Policy
from mlinline.compile.rollout import Action, Session
from mlinline.corpus import extract, store
from mlinline.linkmodel.link import Linked
from mlinline.model import Place
from mlinline.model.network import NEVER
from mlinline.toolchain import symbols

EMBED = ("-Xclang", "-fembed-bitcode=all")
SOURCE = """
void sink(int);
inline void pair(int x) { sink(x); sink(x + 1); }
static void wide(int x) { for (int i = 0; i < x; ++i) sink(i * NUMBER); pair(x); }
void NAME(int x) { wide(x); wide(x + 2); pair(3); }
"""


def compile_two(tree, clang, *flags):
    for number, folder in enumerate("ab", 3):
        tree.write({f"{folder}/x.cpp": SOURCE})
        names = f"-DNAME={folder}", f"-DNUMBER={number}"
        tree.run(clang, "-Oz", *names, *flags, "-c", f"{folder}/x.cpp", "-o", f"{folder}/x.o")


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "arm64-apple-macos12", "x86_64-pc-windows-msvc"]
)
def test_objects_and_archives_with_embedded_bitcode(
    context, cli, tree, toolchain, compiler, tmp_path, target
):
    compile_two(tree, toolchain.clang, f"--target={target}", *EMBED)
    tree.run(toolchain.clang, f"--target={target}", "-c", "a.c", "-o", "plain.o")
    tree.run(toolchain.tool("llvm-ar"), "qc", "both.a", "a/x.o", "b/x.o")
    (tree.root / "b/x.o").unlink()
    tree.write({"junk.o": "text"})
    before = tree.snapshot()
    corpus, skipped = extract.extract([tree.root], tmp_path / "corpus", context)
    assert tree.snapshot() == before
    assert [module.name for module in corpus.modules] == ["a/x.o", "both.a.members/x.o~2"]
    causes = ["no embedded bitcode", "repeats an earlier object", "unreadable file"]
    assert skipped.counts == dict.fromkeys(causes, 1)

    objects = []
    for module in corpus.modules:
        with Session.open(compiler, module) as session:
            objects.append(session.compile(None, {(0, 2): (Action.KEEP,), (1, 2): (Action.KEEP,)}))
    # The inline function is in both objects, and once in the program.
    size = Linked([each.atoms for each in objects], store.Link()).size
    assert 0.6 < size / sum(each.text_bytes for each in objects) < 0.97
    tuned = cli.json("tune", corpus.root, "--out", tmp_path / "tuned", "--rounds=1")
    assert tuned["rounds"] == 1 and not tuned["set_aside"]


def test_a_thin_archive_gives_its_members(context, tree, toolchain, tmp_path):
    compile_two(tree, toolchain.clang, *EMBED)
    (tree.root / "lib").mkdir()
    tree.run(toolchain.tool("llvm-ar"), "qc", "--thin", "lib/thin.a", "a/x.o", "b/x.o")
    corpus, _ = extract.extract([tree.root / "lib/thin.a"], tmp_path / "corpus", context)
    assert [each.name for each in corpus.modules] == ["thin.a.members/x.o", "thin.a.members/x.o~2"]
    for folder in "ab":
        (tree.root / folder / "x.o").unlink()
    with pytest.raises(MlinlineError, match="unreadable file"):
        extract.extract([tree.root / "lib/thin.a"], tmp_path / "corpus", context)


def test_bare_bitcode_gives_the_object_that_its_source_does(
    context, tree, toolchain, compiler, tmp_path
):
    target = "--target=aarch64-linux-gnu"
    compile_two(tree, toolchain.clang, target)
    for folder, level in (("a", "-Oz"), ("b", "-O0")):
        bitcode = ["-emit-llvm", "-Xclang", "-disable-llvm-passes", "-DNAME=a", "-DNUMBER=3"]
        tree.run(toolchain.clang, target, level, *bitcode, "-c", "a/x.cpp", "-o", f"{folder}.bc")
    inputs = [tree.root / "a.bc", tree.root / "b.bc"]
    corpus, skipped = extract.extract(inputs, tmp_path / "corpus", context)
    assert skipped.counts == {"not optimised": 1}
    with Session.open(compiler, corpus.modules[0]) as session:
        assert session.baseline().text_bytes == symbols.text_bytes(toolchain, tree.root / "a/x.o")


def mlgo_tool(name):
    pytest.importorskip("mlgo", reason="mlgo-utils is not installed")
    return Path(sys.executable).with_name(name)


def test_mlgos_corpora_are_read_as_they_are(cli, tree, toolchain, tmp_path):
    depends = tree.root / "x.d"
    compile_two(tree, toolchain.clang, "--target=aarch64-linux-gnu", *EMBED, "-MD", "-MF", depends)
    depends.unlink()
    options = ["--input_type=directory", f"--llvm_objcopy_path={toolchain.tool('llvm-objcopy')}"]
    tree.run(mlgo_tool("extract_ir"), "--input=.", *options, f"--output_dir={tmp_path}/theirs")
    tree.run(mlgo_tool("make_corpus"), f"--input_dir={tmp_path}/theirs", "--output_dir=bare")
    for corpus in (tmp_path / "theirs", tree.root / "bare"):
        traced = cli.json("trace", corpus, "--out", tmp_path / "trace")
        assert traced["modules"] == 2 and traced["decisions"] >= 8
    assert not depends.exists()


def test_mlgo_combines_our_corpora(cli, tree, demo_corpus, tmp_path):
    shutil.copytree(demo_corpus, tmp_path / "all/demo")
    cli("corpus", tree.database(("a.c", "cc -Oz -c a.c")), "--out", tmp_path / "all/other")
    tree.run(mlgo_tool("combine_training_corpus"), f"--root_dir={tmp_path}/all")
    assert len(store.load(tmp_path / "all").modules) == 7


@pytest.mark.long
def test_thinlto_is_trained_at_link_time(cli, data, tree, toolchain, tmp_path):
    options = ["-DCMAKE_CXX_FLAGS=-flto=thin -Werror", "-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld"]
    build, out = tmp_path / "build", tmp_path / "out"
    cli("build", data / "demo", "--out", build, *(f"--cmake-option={each}" for each in options))
    report = cli.json("run", build, "--out", out, "--rounds=1", "--check=./demo", "--pipeline=own")
    assert report["decisions"] > 0 and report["gain_percent"] > 0
    assert store.load(out / "corpus").objective == Policy.load(report["policy"]).objective_in(
        "thin"
    )
    printed = cli.json("flags", "--policy", report["policy"])
    assert printed["link_flags"] in printed["flags"]
    dry_run = [toolchain.clangxx, "-###", "-flto=thin", "-fuse-ld=lld", *build.rglob("*.cpp.o")]
    dry_run += shlex.split(printed["link_flags"])
    told = subprocess.check_output(dry_run, stderr=subprocess.STDOUT, text=True)
    linker = Path(shlex.split(told.splitlines()[-1])[0])
    assert "--load-pass-plugin=" in linker.read_text()

    # The compiles' network gains by itself, so link its objects under the heuristic. On so small
    # a program one round need not beat that, but training must know what its network changes.
    Policy.shipped().save(tmp_path / "shipped")
    alone = cli.json(
        "evaluate", build, "--policy", tmp_path / "shipped", "--out", tmp_path / "alone"
    )
    new = next(each for each in report["candidates"] if each["name"] == "new")
    estimate, added = report["training"]["estimate"], new["bytes"] - alone["policy_bytes"]
    predicted = estimate["policy_bytes"] - estimate["baseline_bytes"]
    assert added and added == pytest.approx(predicted, abs=0.01 * alone["policy_bytes"])
    start, fitted = (point["estimate"]["policy_bytes"] for point in report["training"]["curve"])
    assert report["training"]["labels"] > 50 and fitted != start

    # With lld's cache, another policy is asked again, and the same one is not.
    Policy.load(report["policy"]).save(tmp_path / "first")
    other = Policy.load(report["policy"])
    replace(other, networks={**other.networks, Place.THIN_LINK: NEVER}).save(tmp_path / "second")
    asked = []
    for name in ("first", "second", "first"):
        flags = shlex.split(cli.json("flags", "--policy", tmp_path / name)["link_flags"])
        audit = tmp_path / f"audit{len(asked)}"
        link = [toolchain.clangxx, "-flto=thin", "-fuse-ld=lld", *flags]
        link.append("-Wl,--thinlto-cache-dir=cache")
        tree.run(*link, *build.rglob("*.cpp.o"), env=cli.env | {"MLINLINE_AUDIT": str(audit)})
        asked.append(audit.exists())
    assert asked == [True, True, False]


def test_full_lto_without_a_recording_is_merged_if_it_is_one_program(
    cli, tree, toolchain, tmp_path
):
    def stage():
        return cli.json("corpus", tree.root, "--out", tmp_path / "out")["stage"]

    tree.write(
        {f"{name}.c": "int f(int); int main(int n, char **v) { return f(n); }" for name in "bc"}
    )
    tree.run(toolchain.clang, "-Oz", "-flto", "-c", "a.c", "b.c")
    assert stage() == "full-link"
    entries = [(f"{name}.c", f"cc -Oz -flto -c {name}.c") for name in "abc"]
    tree.database(*entries[:2])
    assert stage() == "full-link"
    assert cli.json("trace", tmp_path / "out", "--out", tmp_path / "trace")["modules"] == 1
    tree.database(*entries)
    assert stage() == "compile"
