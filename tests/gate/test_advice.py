"""A build that follows `advise` is still the program that it was."""

import shlex
import subprocess

import pytest

from mlinline.compile import Flags
from mlinline.gate import steps
from mlinline.gate.advice import FlagSearch
from mlinline.gate.trial import Gate
from mlinline.model import shipped
from mlinline.toolchain import symbols

TWINS = """
int keep_going(void *p) { return p ? *(int *)p * 7 + 3 : 0; }
int not_set(void *p) { return p ? *(int *)p * 7 + 3 : 0; }
int (*volatile hook)(void *) = keep_going, (*volatile unset)(void *) = not_set;
"""
MAIN = "extern int (*volatile hook)(), (*volatile unset)(); int main() { return hook == unset; }"
TIGHT = "-Oz -ffunction-sections -fdata-sections -fuse-ld=lld -Wl,--gc-sections"
STEPS = (*steps.BEFORE_LTO, *steps.IN_LINK, *steps.LTO.values(), steps.SECTIONS, *steps.AFTER_LTO)


def rungs(advice, key="rungs"):
    return {rung["name"]: rung for rung in advice[key]}


def test_folding_that_may_change_behaviour_is_listed_apart(cli, record, tree, toolchain):
    tree.write({"a.c": MAIN, "b.c": TWINS, "c.c": "int old(void) { return 1; }"})
    tree.run(toolchain.clang, "-Oz", "-c", "c.c")
    recording = record(f"cc {TIGHT} -Wl,--icf=safe a.c b.c c.o -o app")
    advice = cli.json("advise", recording)
    assert "--icf" not in advice["flags"] and advice["flags"].count("-flto") == 1
    assert rungs(advice, "apart")["folding of all identical code"]["bytes"] < advice["policy_bytes"]
    assert "c.o" in advice["warnings"][0]
    words = [*shlex.split(TIGHT), *shlex.split(advice["flags"])]
    tree.run(toolchain.clang, *words, "a.c", "b.c", "c.o", "-o", "advised")
    tree.run("./advised")
    assert symbols.text_bytes(toolchain, tree.root / "advised") == advice["policy_bytes"]


def test_a_step_that_fails_the_check_is_left_out(cli, record, tree):
    source = "int puts(const char *);\nint main(void) {\n#ifdef __OPTIMIZE_SIZE__\nreturn 1;\n"
    tree.write({"a.c": source + '#endif\nreturn puts("a long text, for its bytes") < 0; }'})
    recording = record("cc -O2 -fno-lto a.c -o app")
    assert "as it is" in cli.refusal("advise", recording, "--check=false")
    advice = cli.json("advise", recording, "--check=./app")
    assert "-Oz" not in advice["flags"] and advice["check"] == "passed"
    assert "the check exited with 1" in rungs(advice)["-Oz"]["risk"]
    assert "full LTO" not in rungs(advice) and "-flto" not in advice["flags"]


def test_lto_is_refused_where_it_drops_a_vector_table(cli, record, tree):
    source = 'void _start(void) { for (;;); }\n__attribute__((section(".vectors")))'
    script = "ENTRY(_start) SECTIONS { .text : { KEEP(*(.vectors)) *(.text*) } }"
    tree.write({"a.c": source + "void *const vectors[16] = {0, _start};", "link.ld": script})
    recording = record(f"cc {TIGHT} -fno-pic -nostdlib -static -T link.ld a.c -o fw")
    advice = cli.json("advise", recording)
    assert "-flto" not in advice["flags"] and rungs(advice)["full LTO"]["bytes"] is None
    assert "fw loses vectors" in cli("advise", recording, "--lto=thin", code=1).stdout


@pytest.mark.parametrize(
    ("words", "step", "own"),
    [
        ("-Ofast", steps.OZ, "-Ofast"),
        ("-Os -fuse-ld=bfd", steps.SAFE_FOLDING, "-fuse-ld=bfd"),
        ("-Os -fuse-ld=lld -Wl,--icf=none", steps.SAFE_FOLDING, "--icf=none"),
        ("-Os -Wl,--no-gc-sections", steps.SECTIONS, "--no-gc-sections"),
        ("-Os -fuse-ld=bfd -Wl,--wrap=malloc", steps.LTO["full"], "--wrap=malloc"),
        ("-Os -fuse-ld=lld -Wl,--wrap=malloc", steps.LTO["full"], ""),
    ],
)
def test_a_builds_own_choice_stands(record, open_build, tree, words, step, own):
    tree.write({"a.c": "int main(void) { return 0; }"})
    assert steps.Choices(open_build(record(f"cc {words} a.c"))).against(step) == own


@pytest.mark.parametrize(
    ("first", "second", "link", "own"),
    [
        ("-Os", "-Os -O3", "", {"-Oz": "-O3", "ThinLTO": "-O3", "full LTO": "-O3"}),
        ("-O2", "-O0", "-Wl,-O1", {"-Oz": "-O0", "merged string tails": "-Wl,-O1"}),
        ("-Os", "-Os -Oz", "", {}),
        ("-Os -flto", "-Os -flto", "-flto -O3", {"-Oz": "-O3"}),
        ("-O2", "-O2 -flto=thin", "-flto=thin", {"full LTO": "-flto=thin"}),
        ("-Oz", "-Oz -fno-vectorize", "", dict.fromkeys(["ThinLTO", "full LTO"], "-fno-vectorize")),
    ],
)
def test_one_commands_own_choice_stands(record, open_build, tree, first, second, link, own):
    tree.write({"b.c": "int main(void) { return 0; }"})
    lines = f"cc {first} -c a.c", f"cc {second} -c b.c", f"cc -fuse-ld=lld {link} a.o b.o"
    choices = steps.Choices(open_build(record(*lines)))
    assert {step.name: word for step in STEPS if (word := choices.against(step))} == own


@pytest.mark.parametrize(("level", "is_listed"), [("-Oz", True), ("-Os", False)])
def test_thinltos_extra_passes_are_not_credited_to_the_model(
    record, open_build, tree, monkeypatch, level, is_listed
):
    tree.write({"a.c": MAIN, "b.c": TWINS})
    build = open_build(record(f"cc {TIGHT} {level} -flto=thin a.c b.c -o app"))
    monkeypatch.setattr(FlagSearch, "_offer", lambda *given, **how: False)  # As if none had paid.
    names = [each.name for each in FlagSearch(build, Gate()).smallest().rungs]
    assert ("extra passes" in names) == is_listed and names[-1] == "the shipped policy"


@pytest.mark.long
def test_full_lto_that_loses_alone_is_tried_with_the_policy(record, open_build, data, monkeypatch):
    build = open_build(record(f"cxx {TIGHT} '{data}'/demo/*.cpp -o demo"))
    monkeypatch.setattr(FlagSearch, "_offer", lambda *given, **how: False)  # As if none had paid.
    advice = FlagSearch(build, Gate()).smallest()
    without_lto = build.size(["demo"], build.host.route.following(shipped()))
    assert "-flto" in advice.flags.split() and not advice.stock_flags
    assert advice.policy_bytes < without_lto < build.size(["demo"], Flags())


@pytest.mark.parametrize(
    ("words", "skipped"),
    [
        ("-fPIC -shared", []),
        ("-fPIE -pie", [steps.HIDDEN]),
        ("-fno-pic -static -Wl,-E", [steps.PACKED_RELOCATIONS]),
        ("-fPIC -shared -fno-asynchronous-unwind-tables", [steps.FRAME_POINTERS]),
        ("-fPIC -shared --target=aarch64-linux-gnu", [steps.FRAME_POINTERS]),
    ],
)
def test_a_step_that_cannot_apply_is_skipped(record, open_build, words, skipped):
    line = f"cc --target=x86_64-linux-gnu -Oz -nostdlib -fuse-ld=lld -Wl,-ef {words} a.c"
    choices = steps.Choices(open_build(record(line)))
    assert [step for step in STEPS if not choices.can_apply(step)] == skipped


def test_each_step_is_printed_before_the_next_is_measured(cli, record, tree):
    tree.write({"a.c": MAIN, "b.c": TWINS})
    argv = [*cli.argv, "advise", record("cc -Oz a.c b.c"), "--lto=full"]
    env = {name: value for name, value in cli.env.items() if name != "PYTHONUNBUFFERED"}
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": env}
    said = subprocess.run(argv, check=True, **how).stdout
    marks = ["  as it is", "Measuring: full LTO", "  full LTO", "Measuring: sections", "Link flags"]
    assert sorted(marks, key=said.index) == marks


def test_a_direct_lld_gets_lto_and_the_policy(cli, record, tree, toolchain, tmp_path):
    start = "int f(int); volatile int v; void _start(void) { for (;;) v = f(v) + f(v + 1); }"
    tree.write({"b.c": start, "c.c": TWINS})
    compiles = [toolchain.clang, "--target=thumbv7m-none-eabi", "-Os", "-c", "a.c", "b.c", "c.c"]
    link = [toolchain.tool("ld.lld"), "a.o", "b.o", "c.o", "-o", "fw"]
    recording = record(*(shlex.join(map(str, argv)) for argv in (compiles, link)))

    def by_hand(found):
        tree.run(*compiles, "-Werror", *shlex.split(found["compile_flags"]))
        tree.run(*link, *shlex.split(found["lld_flags"]))
        return symbols.text_bytes(toolchain, tree.root / "fw")

    advice = cli.json("advise", recording)
    assert rungs(advice)["full LTO"]["kept"] and "-flto" in advice["compile_flags"].split()
    assert "--load-pass-plugin" not in advice["compile_flags"]
    assert rungs(advice)["the shipped policy"]["bytes"]
    assert not {"frame pointers", "hidden symbols", "ThinLTO"} & rungs(advice).keys()
    assert by_hand(advice) == advice["policy_bytes"] < advice["baseline_bytes"]
    report = cli.json("run", recording, "--advised", "--rounds=0", "--out", tmp_path / "out")
    assert "--load-pass-plugin" in report["lld_flags"] and "--gc-sections" in report["lld_flags"]
    assert by_hand(report) == report["policy_bytes"]


def test_run_takes_the_advised_build(cli, record, tree, toolchain, tmp_path):
    main = "int f(int); int main(int n, char **v) { return !f(n); }"
    tree.write({"a.c": main, "b.c": TWINS + tree.calls})
    recording = record("cc -O2 a.c b.c -o app")
    options = ["--out", tmp_path / "out", "--rounds=0", "--check=./app"]
    assert "for speed" in cli.refusal("run", recording, *options)
    report = cli.json("run", recording, "--advised", *options)
    assert report["baseline_bytes"] == symbols.text_bytes(toolchain, tree.root / "app")
    assert "-Oz" in report["flags"].split() and report["split"]["by_other_flags"] > 0
    tree.run(toolchain.clang, "-O2", *shlex.split(report["flags"]), "a.c", "b.c", "-o", "app")
    assert report["policy_bytes"] == symbols.text_bytes(toolchain, tree.root / "app")
    tree.run(
        toolchain.clang, "-O2", *shlex.split(report["compile_flags"]), "-Werror", "-c", "a.c", "b.c"
    )
    tree.run(toolchain.clang, "-O2", *shlex.split(report["link_flags"]), "-Werror", "a.o", "b.o")
    assert report["policy_bytes"] == symbols.text_bytes(toolchain, tree.root / "a.out")
