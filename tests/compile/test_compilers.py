"""Other releases of LLVM, the launcher, and compiler caches."""

import shlex
import subprocess

import pytest
from safety import policies

from mlinline import Policy
from mlinline.compile.flags import following
from mlinline.toolchain import build_tools


@pytest.mark.long
def test_llvm_19_trains_and_passes_the_gate(cli, data, llvm19, tmp_path):
    env = {"MLINLINE_LLVM": str(llvm19)}
    cli("build", data / "demo", "--out", tmp_path / "build", env=env)
    options = ["--out", tmp_path / "out", "--rounds=1", "--check=./demo"]
    report = cli.json("run", tmp_path / "build", *options, env=env)
    assert "version 19" in report["compiler"] and report["gain_percent"] > 3
    assert report["training"]["labels"] > 50 and not report["training"]["set_aside"]


def test_newer_bitcode_is_refused_and_older_is_read(cli, tree, llvm19, demo_corpus, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert "newer LLVM" in cli.refusal("train", demo_corpus, *out, "--llvm", llvm19)
    assert "newer LLVM" in cli.refusal(
        "corpus", demo_corpus / "main.cpp.bc", *out, "--llvm", llvm19
    )
    tree.run(llvm19 / "bin/clang", "-Oz", "-Xclang", "-fembed-bitcode=all", "-c", "a.c")
    cli("corpus", tree.root, *out)
    assert cli.json("trace", tmp_path / "out", "--out", tmp_path / "trace")["decisions"] == 2


def test_the_launcher_gives_the_plugins_object(cli, data, tree, toolchain):
    launcher = shlex.split(cli("flags", "--launcher").stdout)
    compile_ = [
        toolchain.clangxx,
        "-Oz",
        "-Werror",
        "-fno-ident",
        "-c",
        data / "demo/route.cpp",
        "-o",
    ]
    tree.run(*launcher, *compile_, "launched.o", env=cli.env)
    tree.run(*compile_, "plugin.o", *following(toolchain, Policy.shipped()).line)
    assert (tree.root / "launched.o").read_bytes() == (tree.root / "plugin.o").read_bytes()


STORES = " ".join(f"port[{number}] = n + {number};" for number in range(12))


@pytest.mark.parametrize(
    ("options", "caller", "in_callee", "follows"),
    [
        ("-Oz", "", "", True),
        ("-Os -fstack-protector-strong", "", "long small; keep(&small);", True),
        ("-Oz", "", "char key[32]; keep(key);", False),
        ("-O1", "", "", False),
        ("-Oz -fsanitize=address", "", "", False),
        ("-Oz --coverage", "", "", False),
        ("-Oz -Wframe-larger-than=4096", "", "", False),
        ("-Oz -fstack-protector", "__attribute__((no_stack_protector))", "", False),
        ("-Oz", '__attribute__((section(".ram")))', "", False),
        ("-Oz", "", "keep(__builtin_return_address(0));", False),
        ("-Oz", "", "*port = __builtin_readcyclecounter();", False),
        ("-Oz", '__attribute__((zero_call_used_regs("all")))', "", False),
        ("-Oz", "", "struct { int a; char b[4][300]; } large; keep(&large);", False),
    ],
)
def test_the_launcher_leaves_a_file_that_a_rule_touches_to_the_heuristic(
    cli, tree, toolchain, options, caller, in_callee, follows
):
    text = (
        f"void keep(void *);\nvoid callee(volatile int *port, int n) {{ {in_callee} {STORES} }}\n"
    )
    tree.write({"a.c": f"{text}{caller} void top(volatile int *p, int n) {{ callee(p, n); }}"})
    Policy.of(policies.ALWAYS).save(tree.root / "policy")
    argv = [toolchain.clang, *options.split(), "-S", "a.c", "-o", "-"]
    assert (
        cli("launch", "--policy=policy", *argv, cwd=tree.root).stdout != tree.run(*argv)
    ) is follows


def test_the_launcher_passes_everything_else_through(cli, tree, toolchain):
    launch = [*cli.argv, "launch", toolchain.clang, "-Werror", "-Oz"]
    assert "\n42\n" in tree.run(*launch, "-DX=42", "-E", "-", input="X\n", env=cli.env)
    tree.write({"main.c": "int f(int); int main(void) { return f(0); }"})
    tree.run(*launch, "a.c", "main.c", "-o", "program", env=cli.env)
    tree.run("./program")
    failed = subprocess.run([*launch, "absent.c"], capture_output=True, text=True, env=cli.env)
    assert failed.returncode == 1 and "absent.c" in failed.stderr
    assert "mlinline: " in cli("launch", "no-such-compiler", code=2).stderr


@pytest.mark.parametrize("route", ["plugin", "launcher"])
def test_a_changed_policy_never_reuses_an_object(cli, tree, toolchain, program, route):
    env = cli.env | {"CCACHE_DIR": str(tree.root / "ccache")}
    objects = []
    for policy in (Policy.of(policies.NEVER), Policy.shipped(), Policy.of(policies.NEVER)):
        policy.save(tree.root / "policy")
        words = [program("ccache"), toolchain.clang, "-Oz", "-MD", "-c", "a.c", "-o", "a.o"]
        if route == "plugin":
            words += shlex.split(cli("flags", "--policy", tree.root / "policy").stdout)
        else:
            words = [*cli.argv, "launch", "--policy=policy", *words]
        rule = f"rule cc\n  command = {shlex.join(map(str, words))}\n  depfile = a.d\n"
        tree.write({"build.ninja": f"{rule}build a.o: cc a.c\n"})
        tree.run(build_tools.ensure("ninja"), env=env)
        objects.append((tree.root / "a.o").read_bytes())
    assert objects[0] == objects[2] != objects[1]
