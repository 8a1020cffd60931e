import subprocess

import pytest
from safety import fragile, policies
from safety.policies import placed

from mlinline import Policy
from mlinline.compile import Flags, following, workers
from mlinline.compile.rollout import Session
from mlinline.corpus import store
from mlinline.inlining import flips, risks
from mlinline.linkmodel.link import Shares
from mlinline.model import objectives
from mlinline.toolchain import loading

EXTREMES = (policies.NEVER, policies.ALWAYS)


def cases():
    """The kinds take turns with the targets. A benchmark tries them all."""
    kinds = enumerate(fragile.KINDS.items())
    return [(name, kind.targets[turn % len(kind.targets)]) for turn, (name, kind) in kinds]


def first_two_that_break(toolchain, file, kind, target):
    """Writes each program that a policy breaks without the rules, and yields its plain build."""
    bare = [following(toolchain, placed(each)) + Flags(without_rules=True) for each in EXTREMES]
    found = 0
    for seed in range(60):
        file.write_text(fragile.source(kind, seed))
        plain = fragile.build(toolchain, file, target)
        if not isinstance(plain, str) and any(
            fragile.faults(plain, fragile.build(toolchain, file, target, "", each)) for each in bare
        ):
            yield plain
            if (found := found + 1) == 2:
                return
    pytest.fail("too few of these programs are fragile")


@pytest.mark.parametrize(("kind", "target"), cases())
def test_what_builds_at_oz_builds_with_any_policy(toolchain, tmp_path, kind, target):
    for plain in first_two_that_break(toolchain, file := tmp_path / "a.c", kind, target):
        for name, policy in policies.on_trial().items():
            built = fragile.build(toolchain, file, target, "", following(toolchain, policy))
            assert not fragile.faults(plain, built), name
        linked = fragile.build(toolchain, file, target, "full")
        for policy in () if isinstance(linked, str) else EXTREMES:
            flags = following(toolchain, placed(policy, objectives.FULL_LINK_OZ))
            assert not fragile.faults(linked, fragile.build(toolchain, file, target, "full", flags))


@pytest.mark.parametrize(("kind", "target"), cases())
def test_the_launcher_breaks_none_of_them(cli, toolchain, tmp_path, kind, target):
    plain = next(first_two_that_break(toolchain, file := tmp_path / "a.c", kind, target))
    argv = [toolchain.clang, f"--target={target}", "-Oz", "-ffunction-sections", "-w", "-c", file]
    for policy in EXTREMES:
        placed(policy).save(stored := tmp_path / "policy")
        cli("launch", "--policy", stored, *argv, "-o", made := tmp_path / "launched.o")
        assert not fragile.faults(plain, fragile.reliances(toolchain, made))


def test_a_last_call_that_the_policy_has_caused_frees_no_exempt_callee(toolchain, tmp_path):
    """This program's second entry gets its wrapper by the heuristic, and with it a constant."""
    (file := tmp_path / "a.c").write_text(fragile.source("exempt", 5))
    plain, ours = (
        fragile.build(toolchain, file, "thumbv7em-none-eabi", "", each)
        for each in (Flags(), following(toolchain, placed(policies.ALWAYS)))
    )
    assert "code of the core in another function" not in plain | ours


@pytest.mark.parametrize("kind", ["recursive-frame", "exempt"])
def test_a_link_knows_what_the_policy_did_in_the_compile(toolchain, tmp_path, kind):
    (file := tmp_path / "a.c").write_text(fragile.source(kind, 5))
    flags = following(toolchain, placed(policies.ALWAYS, objectives.THIN_BOTH))
    plain, bare, ours = (
        fragile.build(toolchain, file, "thumbv7em-none-eabi", "thin", each)
        for each in (Flags(), flags + Flags(without_rules=True), flags)
    )
    assert fragile.faults(plain, bare) and not fragile.faults(plain, ours)


STORES = "port[1] = n; port[5] = n + 2; port[3] = n + 7; port[9] = n ^ 3;"
EXAMPLES = f"""
#define HELPER(name, code) \\
  static inline int name(volatile int *port, int n) {{ code; {STORES} return *port; }}
#define USER(how, name, code) how int name(volatile int *port, int n) {{ \\
  code; return name##_callee(port, 2) + name##_callee(port + n, 4); }}
#define PAIR(name, how, in_caller, in_callee) \\
  HELPER(name##_callee, in_callee) USER(how, name, in_caller)
void absent(void), keep(void *);
int setjmp(void *) __attribute__((returns_twice));
PAIR(section, __attribute__((section(".ram"))),,)
PAIR(build_check,,, if (!__builtin_constant_p(n)) absent())
PAIR(assembly,,, __asm__ volatile("cpsid i"))
PAIR(frame,,, keep(__builtin_return_address(0)))
PAIR(setjmp_,, setjmp(0),)
PAIR(stack,,, char buffer[2000]; keep(buffer))
PAIR(instrumentation, __attribute__((no_stack_protector)),,)
PAIR(ordinary,,,)
PAIR(barrier,,, __asm__ volatile("" ::: "memory"))
PAIR(unknown,,, __asm__("1: nop; again%=: nop" : "+r"(n)))
PAIR(runtime_helper,,, *port = 1.5 * n)
PAIR(thread_local,,, extern __thread int mine; keep(&mine))
PAIR(constant_time,,, port[2] ^= -n & port[4])
PAIR(exempt, __attribute__((annotate("mlinline-exempt"))),,)
PAIR(recursion,, if (*port) port[1] = recursion(port + 2, n),)
inline int no_definition_callee(volatile int *port, int n) {{ {STORES} return *port; }}
USER(, no_definition,)
HELPER(asm_label_callee, __asm__ volatile("1: here: nop"))
int asm_label(volatile int *port, int n) {{ return asm_label_callee(port, n); }}
HELPER(interrupt_callee,)
__attribute__((interrupt)) void interrupt(void) {{ interrupt_callee((int *)64, 1); }}
"""
COMPILE = "clang --target=thumbv7em-none-eabi -Oz -w -fstack-protector -c a.c"


@pytest.fixture
def examples(cli, tree):
    tree.write({"a.c": EXAMPLES}).database(("a.c", COMPILE))
    cli("corpus", tree.root, "--out", tree.root.with_name("corpus"))
    return tree.root.with_name("corpus")


def test_explain_names_the_rule(cli, examples):
    calls = cli.json("explain", examples, "--file=a.c")["calls"]
    free = {"ordinary", "barrier"}
    assert len({call["caller"] for call in calls}) == 18
    for call in calls:
        if call["caller"] in free:
            assert not call["rule"] and call["flip_bytes"] is not None
        else:
            assert call["rule"] == call["caller"].strip("_").replace("_", "-")
            assert call["policy"] == call["heuristic"] and call["flip_bytes"] is None
    assert "(rule: build-check)" in cli("explain", examples, "--function=build_check").stdout


def test_training_flips_only_the_calls_that_no_rule_decides(compiler, examples):
    with Session.open(compiler, store.load(examples).modules[0]) as session:
        rollout = session.compile(policies.ALWAYS)
        made = session.object_file.read_bytes()
        bench = flips.Bench(session, rollout, Shares())
        flipped = {session.labels[flip.callee] for flip in bench.candidates()}
        assert flipped == {"ordinary_callee", "barrier_callee"}

        against = {pair: (old[0].opposite,) for pair, old in flips.script_of(rollout.fixed).items()}
        session.compile(policies.NEVER, bench.script | against)
        assert session.object_file.read_bytes() == made


def test_a_rule_takes_one_call_and_leaves_the_callers_others(cli, compiler, tree):
    text = (
        'static inline void mask(void) { __asm__ volatile("cpsid i"); }\n'
        f"{tree.calls}int g(int x) {{ mask(); return twice(x); }}"
    )
    tree.write({"a.c": text}).database(("a.c", COMPILE))
    cli("corpus", tree.root, "--out", tree.root.with_name("corpus"))
    with Session.open(compiler, store.load(tree.root.with_name("corpus")).modules[0]) as session:
        bench = flips.Bench(session, session.compile(policies.NEVER), Shares())
        pairs = {(each.callers[0], each.callee) for each in bench.candidates()}
        named = {(session.labels[caller], session.labels[callee]) for caller, callee in pairs}
    assert named == {("f", "twice"), ("g", "twice")}


def test_the_calls_at_risk_are_those_where_a_rule_overrules(context, examples):
    corpus = store.load(examples)
    with workers.start(context) as pool:
        never, always, same = (
            risks.calls_at_risk(corpus, policy, pool)
            for policy in (policies.NEVER, policies.ALWAYS, policies.HEURISTIC)
        )
    assert ("section", "section_callee", "section") in {(r.caller, r.callee, r.rule) for r in never}
    assert all(risk.rule_inlines for risk in never)
    assert always and not any(risk.rule_inlines for risk in always)
    assert not same


LINKED = {
    "flash.c": f"int helper(volatile int *port, int n) {{ {STORES} return *port; }}\n"
    "int plain(volatile int *port, int n) { return port[n] + 1; }",
    "ram.c": "int helper(volatile int *, int), plain(volatile int *, int);\n"
    '__attribute__((section(".ram"), noinline))\n'
    "int busy(volatile int *port, int n) { return helper(port, n); }\n"
    "int start(volatile int *port, int n) { return busy(port, n) + plain(port, n); }",
}


@pytest.mark.parametrize("lto", ["full", "thin"])
def test_the_rules_hold_inside_lld(toolchain, tree, lto):
    def functions(*flags):
        argv = [toolchain.clang, "-Os", f"-flto={lto}", "-nostdlib", "-static", "-fuse-ld=lld"]
        tree.run(*argv, "-Wl,-estart,--gc-sections", *flags, *LINKED)
        names = tree.run(toolchain.tool("llvm-nm"), "--format=just-symbols", "a.out").split()
        return {"helper", "plain"} & set(names)

    tree.write(LINKED)
    assert functions() == set()
    never = placed(policies.NEVER, objectives.named(f"{lto}-link"))
    assert functions(loading.of(toolchain, never).word) == {"plain"}


UNASKED = """
void sink(int);
__attribute__((noreturn)) void stop(void);
int digits(int n, int signs) { if (signs) return 1 + digits(-n, 0); return n * 3; }
static void fail(int n) { sink(n); stop(); }
static void twice(int n) { sink(n); sink(n + 1); sink(n * 5); sink(n ^ 9); sink(n - 4); sink(7); }
void dies(int n) { if (n > 3) { fail(n); twice(n); } }
void lives(int n) { twice(n + 2); }
static int odd(int n);
static int even(int n) { return n ? odd(n - 1) * 2 : 1; }
static int odd(int n) { return n ? even(n - 1) + 3 : 0; }
int parity(int n) { return even(n); }
"""


@pytest.mark.parametrize("level", ["-Oz", "-Os", "-O2"])
@pytest.mark.parametrize("limit", ["20", "0.1"])
def test_a_policy_that_answers_as_the_heuristic_gives_the_plain_object(
    toolchain, data, tree, level, limit
):
    tree.write({"a.c": UNASKED})
    flags = following(toolchain, placed(policies.HEURISTIC)).line
    flags += ["-mllvm", f"-ml-advisor-size-increase-threshold={limit}"]
    for file in ["a.c", data / "demo/words.cpp"]:
        argv = [toolchain.clang, level, "-fno-ident", "-c", file, "-o", "-"]
        plain, ours = (subprocess.check_output(argv + more, cwd=tree.root) for more in ([], flags))
        assert ours == plain


def test_past_the_growth_limit_the_rules_still_hold(toolchain, tree):
    tree.write({"a.c": EXAMPLES})
    target = "thumbv7em-none-eabi"
    flags = following(toolchain, Policy.shipped())
    flags += Flags(("-mllvm", "-ml-advisor-size-increase-threshold=0.1"))
    file = tree.root / "a.c"
    plain, ours = (fragile.build(toolchain, file, target, "", each) for each in (Flags(), flags))
    assert not fragile.faults(plain, ours)
