"""The plan has functions share code, for the targets and the functions where that is safe."""

import re
import subprocess
from dataclasses import replace

import pytest
from safety.policies import HEURISTIC, NO_TABLES, placed

from mlinline.compile import following
from mlinline.model import objectives, options
from mlinline.model.plan import key_of
from mlinline.toolchain import symbols

AARCH64, ARM, X86 = "aarch64-linux-gnu", "armv7a-linux-gnueabihf", "x86_64-linux-gnu"
THUMB, CORTEX_M = "thumbv7a-linux-gnueabihf", "thumbv7em-linux-gnueabihf"
EMULATORS = {AARCH64: "qemu-aarch64", X86: "qemu-x86_64"}
EMULATORS |= dict.fromkeys((ARM, THUMB, CORTEX_M), "qemu-arm")

# Built apart and without LTO, as a C library is.
SYSTEM = r"""
static long call(long number, long a, long b, long c) {
#if __aarch64__
  register long n asm("x8") = number ? 64 : 93, x asm("x0") = a, y asm("x1") = b, z asm("x2") = c;
  asm volatile("svc 0" : "+r"(x) : "r"(n), "r"(y), "r"(z) : "memory");
#elif __arm__
  register long n asm("r7") = number ? 4 : 1, x asm("r0") = a, y asm("r1") = b, z asm("r2") = c;
  asm volatile("svc 0" : "+r"(x) : "r"(n), "r"(y), "r"(z) : "memory");
#else
  long x = number ? 1 : 60;
  asm volatile("syscall" : "+a"(x) : "D"(a), "S"(b), "d"(c) : "memory", "rcx", "r11");
#endif
  return x;
}
void say(const char *text) { while (*text) call(1, 1, (long)text++, 1); }
void say_both(const char *first, ...) {
  __builtin_va_list rest;
  __builtin_va_start(rest, first);
  say(first), say(__builtin_va_arg(rest, const char *));
}
int next(int n) { return n + 1; }
int main(void);
void _start(void) { call(0, main(), 0, 0); }
"""
HEAD = """
void say(const char *), say_both(const char *, ...);
int next(int);
extern volatile int port[64];
#define APART __attribute__((noinline))
#define WORK(N) int a = next(n), b = next(a), c = next(b), d = next(c), e = next(d); \\
  port[1] = a * b + 77777; port[9] = c ^ d ^ 0x123456; port[20] = e + a * 1234567; \\
  port[30] = b - e; port[3] = port[4] * port[5] + port[6]; port[40] = next(N) + a + b + c + d
"""
COUNT = 12
BUSY = "".join(
    f'APART void busy{n}(int n) {{ say(n ? "one {n}\\n" : "none {n}\\n"); WORK({n}); '
    f'say_both("the same ", "in {n}\\n"); port[0]++; }}\n'
    for n in range(COUNT)
)
MAIN = f"""
volatile int port[64];
void {", ".join(f"busy{n}(int)" for n in range(COUNT))};
APART __attribute__((section(".ram"))) void in_ram(int n) {{ say("ram\\n"); WORK(50); }}
APART void *looks_back(int n) {{ WORK(51); return __builtin_return_address(0); }}
int main(void) {{
  {" ".join(f"busy{n}(port[50] + {n % 2});" for n in range(COUNT))}
  in_ram(port[50]);
  unsigned long offset = (char *)looks_back(port[50]) - (char *)main;
  return offset > 1000 || port[0] != {COUNT};
}}
"""
SAID = "".join(f"{'one' if n % 2 else 'none'} {n}\nthe same in {n}\n" for n in range(COUNT))


class Built:
    def __init__(self, toolchain, folder, target, policy, *flags, fast="", main=MAIN):
        """`fast` is a further file, which is built for speed."""
        self.toolchain, self.binary, self.target = toolchain, folder / "a.out", target
        clang = [toolchain.clang, f"--target={target}", "-ffreestanding", "-fomit-frame-pointer"]
        clang += [*NO_TABLES, "-Oz", *(["-mthumb"] if target.startswith("thumb") else [])]
        files = {"system.c": SYSTEM, "a.c": HEAD + BUSY, "b.c": HEAD + main, "c.c": HEAD + fast}
        for name, text in files.items():
            (folder / name).write_text(text)
        subprocess.run([*clang, "-c", "system.c"], cwd=folder, check=True)
        clang += [*flags, *(following(toolchain, policy).line if policy else ())]
        subprocess.run([*clang, "-c", "c.c", "-O2", "-w"], cwd=folder, check=True)
        link = ["-fuse-ld=lld", "-nostdlib", "-shared" if "-shared" in flags else "-static"]
        inputs = ["a.c", "b.c", "system.o", *(["c.o"] if fast else [])]
        subprocess.run([*clang, *link, *inputs], cwd=folder, check=True)
        self.bytes = symbols.text_bytes(toolchain, self.binary)
        argv = [toolchain.tool("llvm-objdump"), "-d", "--no-show-raw-insn", "--no-leading-addr"]
        listing = subprocess.check_output([*argv, self.binary], text=True)
        self.code = dict(re.findall(r"(?ms)^<([\w.]+)>:\n(.*?)(?:\n\n|\Z)", listing))

    def using(self, pattern):
        """The functions of the source that reach one that matches, maybe through shared code."""

        def reaches(name):
            called = set(re.findall(r"<([\w.]+)>", self.code[name])) - {name}
            shared = filter(symbols.is_made_up, called & self.code.keys())
            return any(re.fullmatch(pattern, each) or reaches(each) for each in shared)

        return {name for name in self.code if not symbols.is_made_up(name) and reaches(name)}

    def runs(self, program):
        argv = [program(EMULATORS[self.target]), self.binary]
        return subprocess.check_output(argv, text=True) == f"{SAID}ram\n"


def with_only(*rewrites, objective=objectives.FULL_LINK_OZ):
    return placed(HEURISTIC, replace(objective, plan=replace(objective.plan, rewrites=rewrites)))


SHARED = {
    "thunks": r"[\w.]+\.at[.\d]*",
    "outliner": r"OUTLINED_FUNCTION_\d+",
    "frame-helpers": r"OUTLINED_FUNCTION_(PRO|EPI)LOG\w+",
}
ALL_BUSY = {f"busy{n}" for n in range(COUNT)}
THIN = objectives.THIN_LINK


def require_frame_helpers(toolchain):
    if toolchain.major < 21:
        pytest.skip("the advisor uses frame helpers from LLVM 21 on")


@pytest.mark.parametrize(
    ("rewrite", "target", "lto"),
    [
        ("thunks", AARCH64, "full"),
        ("thunks", ARM, "full"),
        ("thunks", THUMB, "full"),
        ("thunks", CORTEX_M, "full"),
        ("outliner", ARM, "full"),
        ("outliner", THUMB, "full"),
        ("outliner", ARM, "thin"),
        ("outliner", X86, "full"),
        ("frame-helpers", AARCH64, "full"),
        ("frame-helpers", AARCH64, "thin"),
    ],
)
def test_a_rewrite_saves_bytes_and_spares_the_functions_that_it_could_break(
    toolchain, tmp_path, program, rewrite, target, lto
):
    if rewrite == "frame-helpers":
        require_frame_helpers(toolchain)
    objective = THIN if lto == "thin" else objectives.FULL_LINK_OZ
    without, built = (
        Built(toolchain, tmp_path, target, with_only(*names, objective=objective), f"-flto={lto}")
        for names in ((), (rewrite,))
    )
    assert built.bytes < without.bytes and not without.using(SHARED[rewrite])
    assert built.using(SHARED[rewrite]) - {"main"} == ALL_BUSY
    assert built.runs(program)


def copies(source, count):
    return " ".join(f"port[{n}] = port[{source}];" for n in range(count))


# The outliner first takes each group's copies. A second run would take from those the copies that
# all groups have, and on 32-bit Arm keep its return address in the register that holds `n`.
MEMBERS = [(group, member) for group in range(2) for member in range(10)]
NESTED = "".join(
    f"APART int f{g}{m}(int n) {{ n = next(n); {copies(20 + g, 20)} {copies(30, 8)} "
    f"{copies(25 + g, 20)} return next(n + {g * 10 + m}) + 1; }}\n"
    for g, m in MEMBERS
)
NESTED += "volatile int port[64], zero; int main(void) { return "
NESTED += " || ".join(f"f{g}{m}(zero) != {g * 10 + m + 3}" for g, m in MEMBERS) + "; }"


@pytest.mark.parametrize("target", [AARCH64, ARM, THUMB, CORTEX_M])
def test_a_register_outlasts_shared_code_that_does_not_use_it(toolchain, tmp_path, program, target):
    policy = with_only(*options.REWRITES)
    built = Built(toolchain, tmp_path, target, policy, "-flto", "-mno-red-zone", main=NESTED)
    assert built.using(SHARED["outliner"]) >= {f"f{g}{m}" for g, m in MEMBERS}
    assert subprocess.call([program(EMULATORS[target]), built.binary]) == 0


@pytest.mark.parametrize(
    ("target", "flag"),
    [
        (AARCH64, "-funwind-tables"),
        (AARCH64, "-mbranch-protection=standard"),
        (AARCH64, "-mno-outline"),
        (AARCH64, "-ffixed-x20"),
        (AARCH64, "-Os"),
        (X86, "-funwind-tables"),
        (X86, "-fcf-protection=full"),
        (X86, "-mfunction-return=thunk-extern"),
    ],
)
def test_a_build_that_unwinds_or_is_hardened_shares_no_frames(toolchain, tmp_path, target, flag):
    policy = placed(HEURISTIC, objectives.FULL_LINK_OZ)
    built = Built(toolchain, tmp_path, target, policy, "-flto", flag, "-Wl,--noinhibit-exec", "-w")
    assert built.code.keys() >= ALL_BUSY
    assert not built.using(SHARED["frame-helpers" if target == AARCH64 else "outliner"])


def test_a_shared_library_exports_nothing_new_and_gets_no_unwind_table(toolchain, tmp_path):
    def outside(policy):
        built = Built(toolchain, tmp_path, AARCH64, policy, "-flto", "-fPIC", "-shared")
        sections = {each.name for each in symbols.section_bytes(toolchain, built.binary)}
        return built, (symbols.defined(toolchain, built.binary)[1], sections)

    require_frame_helpers(toolchain)
    built, ours = outside(placed(HEURISTIC, objectives.FULL_LINK_OZ))
    assert built.using(SHARED["frame-helpers"]) and ours == outside(None)[1]


@pytest.mark.parametrize("jobs", [1, 4])
def test_thinlto_leaves_a_module_for_speed_as_it_is(toolchain, tmp_path, jobs):
    fast = BUSY.replace("void busy", "__attribute__((used)) void fast")
    flags = "-flto=thin", f"-Wl,--thinlto-jobs={jobs}", "-Qunused-arguments"
    stock, ours = (
        Built(toolchain, tmp_path, ARM, policy, *flags, fast=fast)
        for policy in (None, placed(HEURISTIC, THIN))
    )
    assert ours.using(SHARED["outliner"]) - {"main"} == ALL_BUSY
    mnemonics = [re.findall(r"(?m)^\s+([a-z.]+)", each.code["fast3"]) for each in (stock, ours)]
    assert mnemonics[0] and mnemonics[0] == mnemonics[1]


def test_a_function_that_is_left_alone_is_not_rewritten(toolchain, tmp_path):
    require_frame_helpers(toolchain)
    policy = with_only(*options.REWRITES)
    policy = replace(policy, plan=policy.plan.choosing(options.LEAVE, {key_of("busy3")}))
    built = Built(toolchain, tmp_path, AARCH64, policy, "-flto")
    assert built.using(SHARED["frame-helpers"]) - {"main"} == ALL_BUSY - {"busy3"}


SWITCHES = "".join(
    f"APART __attribute__((used)) int pick{n}(int n) {{ int m = port[1] * {n + 3}; switch (n) {{ "
    + " ".join(f"case {k}: port[{k}] = {k + n}; break;" for k in range(9))
    + " default: return next(m); }"
    + " while (port[2]) if (port[3]) next(1); else port[4]++; return 0; }\n"
    for n in range(2)
)


def test_a_choice_changes_only_its_own_function(toolchain, tmp_path):
    def sizes(plan):
        (tmp_path / "a.c").write_text(HEAD + SWITCHES)
        ours = following(toolchain, replace(policy, plan=plan)).line
        argv = [toolchain.clang, "-Oz", "-flto", "-fuse-ld=lld", "-shared", "-fPIC", *ours, "a.c"]
        subprocess.run(argv, cwd=tmp_path, check=True)
        return symbols.function_bytes(toolchain, tmp_path / "a.out")

    policy = with_only()
    before, changed = sizes(policy.plan), {}
    for text in options.FOR_FUNCTIONS:
        after = sizes(policy.plan.choosing(text, {key_of("pick1.llvm.7")}))
        changed |= {(text.split()[0], name): text for name in before if before[name] != after[name]}
    assert {name for _, name in changed} == {"pick1"}
    assert {verb for verb, _ in changed} >= {"skip", "mark"}


@pytest.mark.parametrize("text", options.FOR_FUNCTIONS)
def test_a_choice_leaves_a_tail_call_a_jump(toolchain, tmp_path, text):
    source = "int f(int), g(int), k(void);\n"
    source += "int pick(int n) { int m = k(); return m ? f(n) : n > 3 ? g(n + m) : 0; }"
    (tmp_path / "a.c").write_text(source)
    policy = with_only()
    ours = following(toolchain, replace(policy, plan=policy.plan.choosing(text, {key_of("pick")})))
    argv = [toolchain.clang, f"--target={AARCH64}", "-Oz", "-flto", "-fuse-ld=lld", "-nostdlib"]
    subprocess.run([*argv, "-shared", "-fPIC", *ours.line, "a.c"], cwd=tmp_path, check=True)
    listing = subprocess.check_output([toolchain.tool("llvm-objdump"), "-d", tmp_path / "a.out"])
    assert re.findall(rb"\s(bl?)\s+\w+ <[fg]@plt>", listing) == [b"b", b"b"]
