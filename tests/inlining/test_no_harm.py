"""Programs that work without a policy are linked and run with one, in each kind of LTO."""

import re
import subprocess
from dataclasses import replace

import pytest
from safety import policies
from safety.policies import NEVER, placed

from mlinline import Policy
from mlinline.compile import Flags, following
from mlinline.model import objectives

PLANS = pytest.mark.parametrize(
    "plan",
    [objectives.COMPILE, objectives.THIN_BOTH, objectives.FULL_LINK_OZ],
    ids=lambda plan: plan.name,
)

FIBERS = """
#include <pthread.h>
#include <ucontext.h>
static __thread int worker;
static ucontext_t fiber, home;
static char stack[1 << 16];
int *seen[2]; volatile int asked;
void note(int **at, int n) { *at = &worker; asked += n; asked ^= 5; asked += 7; asked *= 3; }
void (*volatile yield)(void);
static void leave(void) { swapcontext(&fiber, &home); }
static void job(void) { note(seen, 1); yield(); note(seen + 1, 2); yield(); }
static void *resume(void *id) { worker = (long)id; swapcontext(&home, &fiber); return 0; }
int main(void) {
  yield = leave;
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){stack, 0, sizeof stack};
  makecontext(&fiber, job, 0);
  resume((void *)1);
  pthread_t other;
  pthread_create(&other, 0, resume, (void *)2);
  pthread_join(other, 0);
  return seen[0] == seen[1];
}
"""
ROUNDING = """
#include <fenv.h>
volatile double result;
static double quotient(double a, double b, int mode) {
  fesetround(mode); result = a / b; fesetround(FE_TONEAREST); return result;
}
int main(void) { return quotient(1, 3, FE_UPWARD) == quotient(2, 6, FE_DOWNWARD); }
"""
WIPE = """
#include <string.h>
volatile unsigned char secret = 0x5C, count;
void *(*volatile fill)(void *, int, unsigned long) = memset;
__attribute__((noinline)) void use(int n) {
  struct { volatile char key[40]; } state;
  for (int i = 0; i < 40; i++) state.key[i] = secret;
  count += n; count *= 5;
}
static void burn(void) { char area[400]; fill(area, 0, sizeof area); count++; count *= 3; }
__attribute__((noinline)) void sign(int n) { use(n); use(n + 1); burn(); }
__attribute__((noinline)) void open(int n) { use(n); burn(); }
int main(int n, char **v) {
  volatile unsigned char *top = __builtin_frame_address(0);
  open(n); sign(n);
  int left = 0;
  for (int i = 64; i < 1024; i++) left += top[-i] == 0x5C;
  return left > 12;
}
"""
DEEP = """
#include <pthread.h>
void (*volatile look)(void *);
static void ignore(void *p) {}
static int weigh(int n) { long parts[7] = {n}; look(parts); return parts[0]; }
__attribute__((noinline)) int depth(int n) {
  if (!n) return 0;
  int below = depth(n - 1);
  return n & 1 ? below ^ weigh(n) : below * 3 + weigh(-n);
}
static void *job(void *p) { return (void *)(long)(depth(16000) + weigh(0)); }
int main(void) {
  look = ignore;
  pthread_attr_t how; pthread_attr_init(&how); pthread_attr_setstacksize(&how, 1 << 20);
  pthread_t thread; pthread_create(&thread, &how, job, 0); return pthread_join(thread, 0);
}
"""


def command(toolchain, plan, *more):
    lto = [f"-flto={plan.lto}"] if plan.lto else []
    return [toolchain.clang, "-Oz", "-w", "-fuse-ld=lld", *lto, *more]


def ours(toolchain, policy, plan):
    return following(toolchain, placed(policy, plan)).line


@PLANS
@pytest.mark.parametrize(
    "source", [FIBERS, ROUNDING, WIPE, DEEP], ids=["fibers", "rounding", "wipe", "recursion"]
)
def test_code_that_needs_a_call_to_stay_one_still_works(toolchain, tree, plan, source):
    def works(flags, without_rules=False):
        env = Flags(without_rules=without_rules).env
        tree.run(*command(toolchain, plan, "a.c", "-pthread", "-lm", *flags), env=env)
        return not subprocess.run([tree.root / "a.out"]).returncode

    tree.write({"a.c": source})
    always = ours(toolchain, policies.ALWAYS, plan)
    assert works([]) and not works(always, without_rules=True)
    assert works(always)


HELPERS = {
    "clock.c": "unsigned clock_hz(void) { return 48000000; }\n"
    "unsigned divisor(unsigned hz, unsigned baud) { return hz / baud; }\n",
    "board.c": "unsigned clock_hz(void), divisor(unsigned, unsigned);\n"
    "static unsigned rate(int fast) { return fast ? 115200 : 9600; }\n"
    "void _start(void) {\n"
    "  *(volatile int *)64 = divisor(clock_hz(), rate(0));\n"
    "  *(volatile int *)68 = divisor(clock_hz() / 2, rate(1));\n"
    "}\n",
}


@PLANS
def test_firmware_links_without_the_compilers_helpers(toolchain, tree, plan):
    # Without LTO, only one file lets the heuristic fold the division.
    tree.write(HELPERS | {"all.c": "".join(HELPERS.values())})
    board = ["--target=thumbv6m-none-eabi", "-nostdlib", "-ffunction-sections", "-Wl,--gc-sections"]
    argv = command(toolchain, plan, *board, *(HELPERS if plan.lto else ["all.c"]))
    never = ours(toolchain, policies.NEVER, plan)
    tree.run(*argv)
    tree.run(*argv, *never)
    with pytest.raises(AssertionError, match="__aeabi_uidiv"):
        tree.run(*argv, *never, env=Flags(without_rules=True).env)


WORK = " ".join(f"port[{number}] = n + {number};" for number in range(12))
EXEMPT = {
    "delay.c": f"MARK void delay(volatile int *port, int n) {{ {WORK} }}\n",
    "other.c": f"void other(volatile int *port, int n) {{ {WORK} *port = 1; }}\n",
    "main.c": "void delay(volatile int *, int), other(volatile int *, int);\n"
    "volatile int port[20];\n"
    "int main(int n, char **v) { delay(port, n); other(port, n); delay(port + n, 3); "
    "other(port + n, 4); }\n",
}


@pytest.mark.parametrize(
    "plan", [objectives.THIN_LINK, objectives.FULL_LINK_OZ], ids=lambda plan: plan.name
)
@pytest.mark.parametrize(
    "marking",
    [
        ['-DMARK=__attribute__((annotate("mlinline-exempt")))'],
        ["-DMARK=", "-Xclang", "-default-function-attr", "-Xclang", "mlinline-exempt"],
    ],
    ids=["function", "file"],
)
def test_an_exemption_holds_in_a_link(toolchain, tree, plan, marking):
    tree.write(EXEMPT)
    argv = command(toolchain, plan, *ours(toolchain, policies.ALWAYS, plan))
    tree.run(*argv, *marking, "-c", "delay.c")
    tree.run(*argv, "delay.o", "other.c", "main.c")
    code = tree.run(toolchain.tool("llvm-objdump"), "--disassemble-symbols=main", "a.out")
    assert re.findall(r"<(delay|other)>", code) == ["delay", "delay"]


def test_one_inline_function_of_the_c_library_holds_no_call(toolchain, tree):
    text = "long strtol(const char *, char **, int);\n"
    text += "extern inline __attribute__((gnu_inline)) int atoi(const char *s) "
    text += "{ return strtol(s, 0, 10); }\n"
    text += "inline int own(int n) { return n + 1; }\n"
    text += f"{tree.calls}int g(const char *s, int n) {{ return twice(atoi(s)) * own(n); }}"
    tree.write({"a.c": text})
    never = ours(toolchain, policies.NEVER, objectives.COMPILE)
    made = tree.run(
        *command(toolchain, objectives.COMPILE, "-S", "-emit-llvm", "a.c", "-o-"), *never
    )
    assert len(re.findall(r"call .*@twice", made)) == 3 and "@own" not in made


@pytest.mark.parametrize(
    ("target", "decides"),
    [("thumbv7m-none-eabi", True), ("riscv32-none-elf", False), ("wasm32", False)],
)
def test_a_policy_steps_aside_on_a_target_that_it_has_not_seen(
    cli, toolchain, tree, target, decides
):
    assert Policy.shipped().architectures == ("aarch64", "arm", "x86_64")
    seen = replace(placed(NEVER), architectures=Policy.shipped().architectures)
    seen.save(tree.root / "policy")
    argv = [toolchain.clang, f"--target={target}", "-Oz", "-S", "a.c", "-o", "-"]
    assert ("twice" in tree.run(*argv, *following(toolchain, seen).line)) is decides
    assert ("twice" in cli("launch", "--policy=policy", *argv, cwd=tree.root).stdout) is decides
    assert "twice" in tree.run(*argv, *following(toolchain, placed(policies.NEVER)).line)


def test_training_adds_its_target_to_those_of_its_start(cli, tree, tmp_path):
    tree.database(("a.c", "clang --target=riscv32-none-elf -Oz -c a.c"))
    cli("corpus", tree.root, "--out", tmp_path / "corpus")
    made = cli.json("train", tmp_path / "corpus", "--rounds=1", "--out", tmp_path / "model")
    assert Policy.load(made["policy"]).architectures == ("aarch64", "arm", "riscv32", "x86_64")
