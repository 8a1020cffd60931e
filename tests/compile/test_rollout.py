import json
import shlex
import subprocess

import pytest

from mlinline import Policy
from mlinline.compile.flags import following
from mlinline.compile.rollout import Session
from mlinline.compile.server import CompileError
from mlinline.corpus import store
from mlinline.inlining import flips
from mlinline.linkmodel.atoms import FUNCTION
from mlinline.linkmodel.link import Linked, Shares
from mlinline.model.network import NEVER
from mlinline.toolchain import symbols


def test_training_and_clang_give_the_same_object(
    toolchain, compiler, demo_build, demo_corpus, demo_policy, tmp_path, unmarked
):
    policy = Policy.load(demo_policy)
    rows = json.loads((demo_build / "compile_commands.json").read_text())
    for row, module in list(zip(rows, store.load(demo_corpus).modules, strict=True))[:3]:
        argv = shlex.split(row["command"])
        plain = demo_build / argv[argv.index("-o") + 1]
        argv += [*following(toolchain, policy).line, "-o", tmp_path / "real.o"]
        subprocess.run(argv, cwd=demo_build, check=True)
        with Session.open(compiler, module) as session:
            assert session.baseline().text_bytes == symbols.text_bytes(toolchain, plain)
            assert session.object_file.read_bytes() == plain.read_bytes()
            session.compile(policy.network_for())
            assert unmarked(session.object_file) == unmarked(tmp_path / "real.o")
            assert session.object_file.read_bytes() != plain.read_bytes()


def test_labels_that_the_optimiser_adds_are_numbered_as_from_source(
    cli, toolchain, compiler, tmp_path
):
    (tmp_path / "a.c").write_text(
        "int printf(const char *, ...); "
        'void f(void) { printf("a\\n"); printf("bb\\n"); printf("cc\\n"); }'
    )
    argv = [str(toolchain.clang), "-Oz", "-c", "a.c"]
    rows = [{"directory": str(tmp_path), "file": "a.c", "arguments": argv}]
    (tmp_path / "db.json").write_text(json.dumps(rows))
    cli("corpus", tmp_path / "db.json", "--out", tmp_path / "corpus")
    subprocess.run(argv, cwd=tmp_path, check=True)
    with Session.open(compiler, store.load(tmp_path / "corpus").modules[0]) as session:
        session.baseline()
        assert session.object_file.read_bytes() == (tmp_path / "a.o").read_bytes()


def test_slices_predict_whole_compiles(compiler, demo_corpus):
    """Measured many at a time on slices, each flip gives what a whole compile of it alone does.

    A slice repeats the rules' old answers, so it cannot predict a flip that changes one.
    """

    def size(compiled):
        return sum(atom.size for atom in compiled.atoms if atom.flags & FUNCTION)

    with Session.open(compiler, store.load(demo_corpus).modules[1]) as session:
        base = session.compile(None)
        bench = flips.Bench(session, base, Shares())
        script = bench.script
        batches = list(bench.sweep(bench.candidates()[::-1], 3 * bench.work()))
        outcomes = [outcome for batch in batches for outcome in batch][:20]
        ruled, pairs = flips.script_of(base.fixed), []
        for outcome in outcomes:
            flipped = {(caller, outcome.flip.callee): new for caller, new in outcome.flip.answers}
            whole = session.compile(NEVER, script | flipped)
            if all(
                ruled.get(call, new) == new for call, new in flips.script_of(whole.fixed).items()
            ):
                pairs.append((size(whole) - size(base), outcome.added_bytes))
    assert len(pairs) >= max(10, 0.75 * len(outcomes)) and len(batches[0]) > 1
    errors = sum(abs(real - predicted) for real, predicted in pairs)
    assert errors <= 0.1 * sum(abs(predicted) for _, predicted in pairs) != 0


def test_a_module_that_clang_cannot_read_is_reported_with_its_command(
    compiler, demo_corpus, tmp_path
):
    module = store.load(demo_corpus).modules[0]
    cut = store.add_module(tmp_path, "cut", module.bitcode.read_bytes()[:2000], module.arguments)
    with (
        pytest.raises(CompileError, match=r"(?s)failed on cut.*\$ .*cut\.bc"),
        Session.open(compiler, cut),
    ):
        pass


SHARED = "inline __attribute__((noinline)) int shared(int x) { %s return x; }\n"
BULK = "for (volatile int i = 0; i < x; i = i + 1) x ^= i * 7 + (x >> 3);" * 12
TWIN = f"__attribute__((noinline)) int %s(int x) {{ {BULK} return x; }}\n"


@pytest.mark.parametrize("link", [store.Link(gc_sections=True), store.Link(icf=True)])
def test_the_estimate_saves_what_lld_saves(cli, toolchain, compiler, tmp_path, link):
    if not toolchain.tool("ld.lld").exists():
        pytest.skip("this LLVM has no lld")
    common = SHARED % BULK.replace("7", "9")
    sources = {
        "a.cc": common + TWIN % "left" + f"int unused(int x) {{ {BULK} return shared(x); }}",
        "b.cc": common + TWIN % "right" + "int left(int);"
        "int main(int n, char **) { return shared(n) + left(n) + right(n); }",
    }
    rows = []
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
        argv = [str(toolchain.clangxx), "-Oz", "-ffunction-sections", "-c", name]
        subprocess.run(argv, cwd=tmp_path, check=True)
        rows.append({"directory": str(tmp_path), "file": name, "arguments": argv})
    (tmp_path / "db.json").write_text(json.dumps(rows))
    cli("corpus", tmp_path / "db.json", "--out", tmp_path / "corpus")
    objects = []
    for module in store.load(tmp_path / "corpus").modules:
        with Session.open(compiler, module) as session:
            objects.append(session.baseline())
    atoms = [each.atoms for each in objects]

    def linked(*flags):
        argv = [toolchain.clangxx, "-fuse-ld=lld", "a.o", "b.o", *flags]
        subprocess.run(argv, cwd=tmp_path, check=True)
        return symbols.text_bytes(toolchain, tmp_path / "a.out")

    plain = Linked(atoms, store.Link())
    saved = linked() - linked("-Wl,--icf=all" if link.icf else "-Wl,--gc-sections")
    assert plain.size - Linked(atoms, link).size == pytest.approx(saved, abs=60)
    assert saved > 300
    assert plain.size < sum(each.text_bytes for each in objects) - 300
    assert [shares.functions["_Z6sharedi"] for shares in plain.shares([[], []])] == [0.5, 0.5]


@pytest.mark.parametrize("target", ["aarch64-linux-gnu", "thumbv7em-none-eabi"])
def test_on_arm_a_slice_pays_one_call_for_outlined_code(cli, compiler, tmp_path, target):
    body = "{ p[0] = p[1] + p[2]; p[3] = p[4] ^ p[5]; p[6] = p[7] - p[8]; p[9] = %d; }\n"
    (tmp_path / "a.c").write_text(
        "".join(f"void f{n}(volatile int *p) {body % n}" for n in range(6))
    )
    argv = ["clang", f"--target={target}", "-Oz", "-ffunction-sections", "-c", "a.c"]
    (tmp_path / "db").write_text(json.dumps([{"directory": ".", "file": "a.c", "arguments": argv}]))
    cli("corpus", tmp_path / "db", "--out", tmp_path / "corpus")
    with Session.open(compiler, store.load(tmp_path / "corpus").modules[0]) as session:
        rollout = session.baseline()
        everything = set(range(len(session.functions)))
        sliced = session.slicing({}, everything, rollout.outlined)
    functions, paid = (
        {atom.names[0]: atom.size for atom in atoms if atom.flags & FUNCTION}
        for atoms in (rollout.atoms, sliced)
    )
    assert "OUTLINED_FUNCTION_0" in functions
    # A real call may also need 8 bytes to keep the return address.
    assert len(paid) == 6 and all(abs(functions[name] - paid[name]) <= 8 for name in paid)
