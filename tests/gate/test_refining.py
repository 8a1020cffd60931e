"""What training leaves to real links, and what its estimate must know of them."""

import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest
from safety.policies import ALWAYS, HEURISTIC, NEVER, NO_TABLES, placed

from mlinline.builds import kinds
from mlinline.compile import Session
from mlinline.corpus import extract
from mlinline.gate.code_base import CodeBase
from mlinline.gate.refining import Allowance, Refiner
from mlinline.gate.trial import Gate
from mlinline.inlining.flips import Bench
from mlinline.linkmodel.link import Linked, Pricing
from mlinline.model import Policy, objectives, options
from mlinline.model.plan import key_of
from mlinline.toolchain import symbols

OZ = objectives.FULL_LINK_OZ
TIGHT = ["-Oz", "-flto", "-fuse-ld=lld", "-ffunction-sections", "-Wl,--gc-sections"]
LIBRARY = ["--target=aarch64-linux-gnu", "-shared", "-fPIC", "-nostdlib", *NO_TABLES]
HEAD = "#define APART __attribute__((noinline))\nextern volatile int port[64]; void keep(void *);\n"
BULK = " ".join(f"port[{n}] = port[{n + 1}] * {n + 3};" for n in range(12))


@contextmanager
def opened(cli, context, folder, source, *flags, stack_limit=None):
    (folder / "a.c").write_text(HEAD + source)
    argv = [context.toolchain.clang, *TIGHT, *flags, "a.c"]
    cli("record", "--out", folder / "recording", *argv, cwd=folder)
    with kinds.opened(folder / "recording", None, context) as build:
        yield CodeBase(build, Gate(max_stack_growth_bytes=stack_limit))


def size_with(base, policy):
    return base.build.size(base.programs, base.build.host.route.following(policy))


@pytest.mark.parametrize(("mode", "copies"), [("all", 1), ("safe", 4), ("none", 5)])
def test_the_estimate_folds_what_lld_folds(cli, context, compiler, tmp_path, mode, copies):
    """Two twins are only called, one is exported, and the addresses of two are used."""
    source = "".join(f"APART static void twin{n}(void) {{ {BULK} }}\n" for n in range(4))
    source += f"APART void twin4(void) {{ {BULK} }}\n"
    source += "void entry(void) { twin0(); twin1(); keep(twin2); keep(twin3); port[0] = 1; }"
    flags = *LIBRARY, "-Wl,-Bsymbolic", "-mno-outline", f"-Wl,--icf={mode}"
    with opened(cli, context, tmp_path, source, *flags) as base:
        supply = base.build.supply(base.programs, objectives.FULL_LINK)
        corpus, _ = extract.extract([supply], tmp_path / "corpus", context)
    real = symbols.function_bytes(context.toolchain, tmp_path / "a.out")
    twins = [size for name, size in real.items() if name.startswith("twin")]
    link = corpus.programs[0].link
    assert len(twins) == copies and not any(name.startswith(("$", "OUTL")) for name in link.kept)
    with Session.open(compiler, corpus.modules[0]) as session:
        atoms = [session.baseline().atoms]
    linked, unfolded = Linked(atoms, link), Linked(atoms, replace(link, icf=False))
    assert unfolded.size - linked.size == (5 - copies) * twins[0]
    spared = linked.shares([[]], Pricing.EXACT)[0].spared
    assert {name for name in spared if "twin" in name} == (
        {"twin2", "twin3", "twin4"} if mode == "safe" else set()
    )


@pytest.mark.parametrize("target", ["aarch64-linux-gnu", "armv7a-linux-gnueabihf"])
def test_a_slice_is_priced_as_the_outliner_leaves_it(cli, context, compiler, tmp_path, target):
    repeated = " ".join(f"p[{n}] = p[{n + 1}] * p[{n + 2}];" for n in range(12))
    source = "".join(
        f"int user{n}(volatile int *p) {{ {repeated} keep(0); return {n}; }}\n" for n in range(6)
    )
    with opened(cli, context, tmp_path, source, *LIBRARY, f"--target={target}") as base:
        supply = base.build.supply(base.programs, OZ)
        corpus, _ = extract.extract([supply], tmp_path / "corpus", context)
    with Session.open(compiler, corpus.modules[0]) as session:
        rollout, user = session.base(HEURISTIC), session.labels.index("user3")
        real = symbols.function_bytes(context.toolchain, session.object_file)["user3"]
        shares = Linked([rollout.atoms], corpus.programs[0].link).shares([[]])[0]
        priced, apart = (
            Bench(session, each, shares).size(user)
            for each in (rollout, replace(rollout, outlined=()))
        )
    assert priced == pytest.approx(real, abs=20) and apart > real + 80


SHARED_CALLEE = f"static void work(void) {{ {BULK} }}\n" + "".join(
    f"void user{n}(void) {{ port[40] = {n}; work(); port[41] = {n}; }}\n" for n in range(6)
)


def test_the_real_link_chooses_between_rounds(cli, context, tmp_path):
    always, never = placed(ALWAYS, OZ), placed(NEVER, OZ)
    with opened(cli, context, tmp_path, SHARED_CALLEE, "-shared", "-fPIC") as base:
        refiner = Refiner([base], OZ, always, tmp_path)
        refiner.choose_round([placed(ALWAYS, objectives.FULL_LINK), never])
        assert refiner.policy is never and size_with(base, never) < size_with(base, always)
    assert len([*tmp_path.glob("plugins/*.flags")]) == 3


def test_an_option_that_pays_is_stored_and_serves_by_hand(cli, context, data, tmp_path):
    """The start lacks the options that the shipped plan has for a reason."""
    argv = [context.toolchain.clangxx, *TIGHT, *sorted(data.glob("demo/*.cpp")), "-o", "demo"]
    cli("record", "--out", tmp_path / "recording", *argv, cwd=tmp_path)
    start = replace(placed(HEURISTIC, OZ), plan=replace(OZ.plan, options=()))
    with kinds.opened(tmp_path / "recording", None, context) as build:
        refiner = Refiner([base := CodeBase(build, Gate())], OZ, start, tmp_path)
        refiner.choose_options(Allowance(links=0))
        assert refiner.policy is start
        refiner.choose_options(Allowance())
        with_options = size_with(base, refiner.policy)
        assert with_options < size_with(base, start)
        refiner.choose_for_functions(Allowance())
        wanted = size_with(base, refiner.policy)
    refiner.policy.save(file := tmp_path / "policy")
    assert wanted < with_options and Policy.load(file).plan.choices
    subprocess.run([*argv, cli("flags", "--policy", file).stdout.strip()], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "demo"], check=True, capture_output=True)
    assert symbols.text_bytes(context.toolchain, tmp_path / "demo") == wanted


DEEP = f"""
static void fill(int n) {{ int a = port[1], b = port[2], c = port[3], d = port[4]; keep(0);
  port[60] = a; port[61] = b; port[62] = c; port[63] = d + n; {BULK} }}
APART static void deep(void) {{ char area[200]; keep(area); port[0] = area[5]; }}
void outer(int n) {{ fill(n); fill(n + 1); deep(); port[0] = n; }}
static void flat(int n) {{ port[50] = n; {BULK} }}
void other(int n) {{ flat(n); flat(n + 1); }}
"""


@pytest.mark.parametrize("objective", [OZ, objectives.COMPILE], ids=lambda each: each.name)
def test_only_a_frame_that_is_over_the_limit_goes_back(cli, context, tmp_path, objective):
    flags = "-shared", "-fPIC", *(() if objective.lto else ["-fno-lto"])
    policy = placed(ALWAYS, objective)
    with opened(cli, context, tmp_path, DEEP, *flags, stack_limit=16) as base:
        refiner = Refiner([base], objective, policy, tmp_path)
        refiner.keep_to_stack_limit()
        left = base.build.function_bytes("a.out", base.build.host.route.following(refiner.policy))
        before = base.build.function_bytes("a.out", base.build.host.route.following(policy))
    assert refiner.policy.plan == policy.plan.choosing(options.LEAVE, {key_of("outer")})
    assert "fill" not in before and "fill" in left and "flat" not in left


def test_a_stack_limit_needs_a_build(cli, data, tmp_path):
    options = "--max-stack-growth=0", "--out", tmp_path
    assert "Give --build" in cli.refusal("train", data / "formats/corpus-3", *options)
