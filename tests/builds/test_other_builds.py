"""The printed flags in builds that are not the release: they break nothing, and change nothing."""

import os
import subprocess

import pytest
from safety import policies
from safety.policies import HEURISTIC, NEVER, placed

from mlinline.compile import following
from mlinline.model import objectives, shipped
from mlinline.model.policy import without_model
from mlinline.toolchain import symbols

SOURCES = {
    "a.c": """
    int sum(const int *, int);
    inline __attribute__((always_inline)) int first(const int *p) { return *p; }
    static int twice(int x) { return 2 * x; }
    __attribute__((cold)) int rare(int x) { return twice(x) + 1; }
    int main(int n, char **words) {
      int values[4] = {n, 2, 3, 4};
      return twice(sum(values, 3 + n)) + first(values) != 21;
    }""",
    "b.c": """
    static int at(const int *p, int i) { return p[i]; }
    int sum(const int *p, int n) { int s = 0; while (n--) s += at(p, n); return s; }""",
}
EACH_LTO = pytest.mark.parametrize(
    "plan",
    [objectives.COMPILE, objectives.THIN_BOTH, objectives.FULL_LINK_OZ],
    ids=lambda plan: plan.name,
)


@pytest.fixture
def build(toolchain, tree):
    tree.write(SOURCES)

    def built(own, policy=None, marked=True):
        ours = following(toolchain, policy).line if policy else []
        argv = [toolchain.clang, "-Werror", "-std=c2x", *own.split(), *ours]
        tree.run(*argv, *([] if marked else ["-fno-ident"]), "-c", *SOURCES)
        tree.run(*argv, "-fuse-ld=lld", *(f"{name[:-2]}.o" for name in SOURCES))
        return (tree.root / "a.out").read_bytes()

    return built


def lto(plan):
    return f"-flto={plan.lto}" if plan.lto else ""


@EACH_LTO
@pytest.mark.parametrize(
    "own",
    [
        *("-O0 -g", "-O1", "-O3"),
        *("-Oz -fsanitize=address", "-Oz -fsanitize=undefined", "-Os --coverage"),
        "-Oz -fprofile-instr-generate -fcoverage-mapping",
        "-Oz -fprofile-generate",
        "-Oz -fsanitize-coverage=trace-pc-guard",
        "-Oz -finstrument-functions-after-inlining",
    ],
)
def test_the_advisor_steps_aside(build, plan, own):
    own = f"{own} {lto(plan)}"
    assert build(own, placed(NEVER, plan)) == build(own)


@EACH_LTO
@pytest.mark.parametrize("own", ["-Os", "-Oz -fsanitize=undefined -fsanitize-trap=all"])
def test_it_acts_in_what_ships(build, tree, plan, own):
    own = f"{own} {lto(plan)}"
    assert build(own, marked=False) != build(own, placed(NEVER, plan), marked=False)
    tree.run("./a.out")


def test_at_os_no_pass_or_option_is_added(build):
    def both(level):
        each = map(without_model, (objectives.FULL_LINK.plan, objectives.FULL_LINK_OZ.plan))
        return [build(f"{level} -flto", policy, marked=False) for policy in each]

    assert len(set(both("-Os"))) == 1 and len(set(both("-Oz"))) == 2


@pytest.mark.parametrize("value", ["0", "", "no"])
def test_only_1_turns_the_rules_off(toolchain, tree, value):
    text = "static int poll(volatile int *p) { return *p; }\n"
    text += '__attribute__((section(".ram"))) int erase(volatile int *p) { return poll(p) + 1; }'
    tree.write({"a.c": text})
    argv = [
        toolchain.clang,
        "-Oz",
        *following(toolchain, placed(NEVER)).line,
        "-S",
        "a.c",
        "-o",
        "-",
    ]
    assert "poll" not in tree.run(*argv, env=os.environ | {"MLINLINE_WITHOUT_RULES": value})
    assert "poll" in tree.run(*argv, env=os.environ | {"MLINLINE_WITHOUT_RULES": "1"})


@pytest.mark.parametrize(
    "plan",
    [objectives.FULL_LINK_OZ, objectives.FULL_LINK, objectives.THIN_LINK],
    ids=lambda plan: plan.name,
)
def test_a_link_invents_no_call_to_a_library(toolchain, tree, plan):
    """Once `say` is inlined, printf could become puts, which this C library lacks."""
    stores = " ".join(f"port = {number};" for number in range(20))
    tree.write(
        {
            "app.c": 'void say(const char *);\nvoid _start(void) { say("a b\\n"); say("c d\\n"); }',
            "say.c": "int printf(const char *, ...);\nextern volatile char port;\n"
            f"void say(const char *text) {{ {stores} printf(text, 0); }}",
            "printf.c": "volatile char port;\n"
            "int printf(const char *text, ...) { while (*text) port = *text++; return 0; }",
        }
    )
    argv = [toolchain.clang, "-Oz", "-w", lto(plan)]
    tree.run(*argv, "-c", "app.c", "say.c")
    tree.run(*argv, "-ffreestanding", "-fno-lto", "-c", "printf.c")
    argv += [
        "-fuse-ld=lld",
        "-static",
        "-nostdlib",
        "-Wl,--gc-sections",
        "app.o",
        "say.o",
        "printf.o",
    ]
    tree.run(*argv)
    tree.run(*argv, *(ours := following(toolchain, placed(policies.ALWAYS, plan)).line))
    assert "say" not in symbols.defined(toolchain, tree.root / "a.out")[0]
    env = os.environ | {"MLINLINE_WITHOUT_RULES": "1"}
    unguarded = subprocess.run([*argv, *ours], cwd=tree.root, env=env, capture_output=True)
    assert b"undefined symbol: puts" in unguarded.stderr


@pytest.mark.parametrize("step", ["-c a.s", "-c b.S", "-E a.c", "-M a.c", "-fsyntax-only a.c"])
def test_no_step_warns_of_the_flags(toolchain, tree, step):
    tree.write({"a.s": ".byte 0\n", "b.S": ".byte 0\n"})
    ours = following(toolchain, placed(NEVER, objectives.THIN_BOTH)).line
    argv = [toolchain.clang, "-Werror", *step.split()]
    assert tree.run(*argv, *ours) == tree.run(*argv)


def test_the_flags_leave_another_linker_alone(toolchain, tree):
    tree.write(SOURCES)
    argv = [toolchain.clang, "-O0", "-Werror", "-std=c2x", *SOURCES]
    tree.run(*argv, "-o", "plain")
    tree.run(
        *argv, *following(toolchain, placed(HEURISTIC, objectives.THIN_BOTH)).line, "-o", "ours"
    )
    assert (tree.root / "ours").read_bytes() == (tree.root / "plain").read_bytes()


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto"])
def test_the_flags_leave_an_lld_of_another_release_alone(toolchain, tree, lto):
    script = f"""#!/bin/sh
    case "$*" in
      --version) exec echo "LLD 14.0.6 (compatible with GNU linkers)";;
      *load-pass-plugin*) exit 1;;
    esac
    exec {toolchain.tool("ld.lld")} "$@"
    """
    (tree.write(SOURCES | {"old/ld.lld": script}).root / "old/ld.lld").chmod(0o755)
    argv = [toolchain.clang, "-Oz", "-std=c2x", lto, "-fuse-ld=lld", *SOURCES]
    argv += [*following(toolchain, shipped()).line, "-Bold"]
    done = subprocess.run(argv, cwd=tree.root, capture_output=True, text=True, check=True)
    assert ("this link follows no policy" in done.stderr) is (lto == "-flto")
    tree.run("./a.out")


def test_cfi_and_devirtualisation_need_no_special_case(toolchain, tree):
    text = """
    struct Shape { virtual int area() = 0; };
    struct Square : Shape { int area() override { return 4; } };
    struct Line : Shape { int area() override { return length; } int length; };
    struct Other { virtual int name() { return 4; } };
    Square square; Other other; Line line;
    Shape *volatile shapes[] = {&square, reinterpret_cast<Shape *>(&other), &line};
    int main(int n, char **) { return shapes[n - 1]->area() != 4; }"""
    tree.write({"a.cpp": text})
    own = "-Oz -flto -fuse-ld=lld -fvisibility=hidden -fwhole-program-vtables -fsanitize=cfi-vcall"
    ours = following(toolchain, placed(NEVER, objectives.FULL_LINK_OZ)).line
    tree.run(toolchain.clangxx, *own.split(), "-fno-sanitize-ignorelist", *ours, "a.cpp")
    assert b"mlinline:full-link:" in (tree.root / "a.out").read_bytes()
    tree.run("./a.out")
    assert subprocess.run(["./a.out", "wrong type"], cwd=tree.root).returncode < 0
