"""What a flip is worth in a link that folds and drops functions."""

import json

from mlinline.compile import Session
from mlinline.corpus import store
from mlinline.inlining.flips import Bench
from mlinline.linkmodel.atoms import FUNCTION
from mlinline.linkmodel.link import Shares
from mlinline.model import Policy, objectives
from mlinline.model.features import ALL_FEATURES, PROGRAM_FEATURES
from mlinline.model.network import HEURISTIC, NEVER
from mlinline.toolchain import symbols

TIGHT = ["-Oz", "-Werror", "-fuse-ld=lld", "-Wl,--gc-sections"]


def test_the_link_knows_which_functions_are_twins(
    cli, tree, toolchain, context, compiler, tmp_path
):
    shapes = {"a": 7, "b": 7, "c": 9}
    lines = ["volatile int v;"]
    for name, n in shapes.items():
        lines.append(f"int leaf_{name}(int x) {{ v = x; v = {n}; return v * x; }}")
        top = f"int leaf_{name}(int); int top_{name}(int x) {{ return leaf_{name}(x) + 1; }}"
        tree.write({f"{name}.c": top})
    calls = " + ".join(f"top_{name}(n) + top_{name}(n + 1)" for name in shapes)
    main = (
        f"int top_a(int), top_b(int), top_c(int); int main(int n, char **v) {{ return {calls}; }}"
    )
    tree.write({"leaves.c": "\n".join(lines), "main.c": main})
    argv = [toolchain.clang, *TIGHT, "-flto", "a.c", "b.c", "c.c", "leaves.c", "main.c"]
    cli("record", "--out", tmp_path / "recording", *argv, cwd=tree.root)
    cli("corpus", tmp_path / "recording", "--out", tmp_path / "corpus")
    with Session.open(compiler, store.load(tmp_path / "corpus").modules[0]) as session:
        rows = session.compile(NEVER).decisions
        columns = list(map(ALL_FEATURES.index, PROGRAM_FEATURES))
        found = {session.labels[row["callee"]]: tuple(row["features"][columns]) for row in rows}
    # The callee's twins, its uses after folding, and the caller's twins.
    assert found["leaf_a"] == found["leaf_b"] == (1, 1, 1) and found["leaf_c"] == (0, 1, 0)
    assert found["top_a"] == (1, 4, 0) and found["top_c"] == (0, 2, 0)


def test_exact_twins_are_those_that_the_linker_folds(cli, tree, toolchain, compiler, tmp_path):
    shapes = {
        "first": ("int", "<", "struct { int pad, at; }"),
        "renamed": ("int", "<", "struct { float other; int at; }"),
        "wider": ("long", "<", "struct { long pad, at; }"),
        "greater": ("int", ">", "struct { int pad, at; }"),
    }
    lines = ["volatile int v;"]
    for name, (number, sign, record) in shapes.items():
        lines.append(f"typedef {record} of_{name};")
        body = f"v = p[v].at {sign} x; v = p[v].at {sign} x + x;"
        lines.append(f"void {name}(of_{name} *p, {number} x) {{ {body} }}")
    calls = "".join(
        f"void {name}(void *, long); {name}(w, n); {name}(w + 1, n);" for name in shapes
    )
    calls = calls.replace("long", "int").replace("wider(void *, int)", "wider(void *, long)")
    tree.write({"leaves.c": "\n".join(lines), "main.c": f"int main(int n, char **w) {{ {calls} }}"})
    argv = [toolchain.clang, *TIGHT, "-flto", "-Wl,--icf=all", "leaves.c", "main.c"]
    cli("record", "--out", tmp_path / "recording", *argv, cwd=tree.root)
    cli("corpus", tmp_path / "recording", "--out", tmp_path / "corpus")
    with Session.open(compiler, store.load(tmp_path / "corpus").modules[0]) as session:
        rollout = session.compile(NEVER)
        columns = list(map(ALL_FEATURES.index, ("callee_twins", "callee_exact_twins")))
        found = {
            session.labels[r["callee"]]: tuple(r["features"][columns]) for r in rollout.decisions
        }
    assert found == {"first": (2, 1), "renamed": (2, 1), "wider": (0, 0), "greater": (2, 0)}
    hashes = {atom.names[0]: atom.code_hash for atom in rollout.atoms if atom.flags & FUNCTION}
    assert [name for name in shapes if hashes[name] == hashes["first"]] == ["first", "renamed"]


def test_training_folds_functions_only_if_their_strings_agree(cli, tree, toolchain, compiler):
    words = {"first": "same", "second": "same", "third": "other"}
    body = "puts(WORD); v = x; v = x * x; v = x ^ 9; puts(WORD); v = x + 7; v = -x; v = x * 99;"
    leaves = [
        f"void {name}(int x) {{ {body.replace('WORD', json.dumps(word))} }}"
        for name, word in words.items()
    ]
    tops = "".join(f"void {name}(int); {name}(n);" for name in words)
    tree.write(
        {
            "leaves.c": "int puts(const char *); volatile int v;" + "".join(leaves),
            "main.c": f"int main(int n, char **w) {{ {tops} }}",
        }
    )
    argv = [toolchain.clang, *TIGHT, "-flto", "-Wl,--icf=all", "leaves.c", "main.c"]
    cli("record", "--out", recording := tree.root.with_name("r"), *argv, cwd=tree.root)
    cli("corpus", recording, "--out", corpus := tree.root.with_name("corpus"))
    with Session.open(compiler, store.load(corpus).modules[0]) as session:
        rollout = session.compile(NEVER)
        bench = Bench(session, rollout, Shares(folds=True))
        added = {
            session.labels[f.callee]: bench.measure([f])[0].added_bytes for f in bench.candidates()
        }
    hashes = {atom.names[0]: atom.code_hash for atom in rollout.atoms if atom.flags & FUNCTION}
    assert hashes["first"] == hashes["second"] != hashes["third"]
    # A callee that has a twin stays in the program, whatever becomes of its own call.
    assert added["third"] < 0 < min(added["first"], added["second"])


def test_flips_are_measured_in_a_program_that_llds_passes_leave_alone(
    cli, tree, toolchain, compiler, tmp_path
):
    leaf = "int putchar(int); void leaf(int x) { putchar(x); putchar(x * x); putchar(x ^ 5); }"
    main = """void leaf(int);
    void one(int n) { leaf(n); leaf(n + 1); leaf(n); }
    int main(int n, char **w) { one(n); leaf(n + 2); one(n + 7); }"""
    tree.write({"leaf.c": leaf, "main.c": main})
    argv = [toolchain.clang, *TIGHT, "-flto", "leaf.c", "main.c"]
    cli("record", "--out", tmp_path / "recording", *argv, cwd=tree.root)
    cli("corpus", tmp_path / "recording", "--plan=full-link-oz", "--out", tmp_path / "corpus")
    with Session.open(compiler, store.load(tmp_path / "corpus").modules[0]) as session:
        bench = Bench(session, session.compile(NEVER), Shares())
        outcomes = [bench.measure([flip])[0] for flip in bench.candidates()]
    assert {name for each in outcomes for name in each.moved} == {"leaf", "one"}


def test_tuning_keeps_calls_that_gain_only_when_their_callees_fold(cli, tree, toolchain, tmp_path):
    body, numbers = " ".join(f"v = x * {n};" for n in range(3, 15)), range(4)
    leaves = "".join(f"void leaf{n}(int x) {{ {body} }}" for n in numbers)
    tops = "".join(
        f"void leaf{n}(int); [[gnu::noinline]] void top{n}(int x) {{ leaf{n}(x); v = {n}; }}"
        for n in numbers
    )
    main = f"int main(int x, char **_) {{ {''.join(f'top{n}(x);' for n in numbers)} }}"
    tree.write(
        {"leaves.c": f"extern volatile int v; {leaves}", "main.c": f"volatile int v; {tops}{main}"}
    )
    argv = [toolchain.clang, *TIGHT, "-flto", "-ffunction-sections", "-Wl,--icf=all"]
    cli("record", "--out", tmp_path / "recording", *argv, "leaves.c", "main.c", cwd=tree.root)
    cli("corpus", tmp_path / "recording", "--out", tmp_path / "corpus")
    Policy.of(HEURISTIC, objectives.FULL_LINK).save(start := tmp_path / "start")
    options = ["--policy", start, "--out", tmp_path / "tuned", "--rounds=1"]
    assert cli.json("tune", tmp_path / "corpus", *options)["sites"] == len(numbers)
    options = ["--policy", tmp_path / "tuned", "--out", tmp_path / "gate"]
    report = cli.json("evaluate", tmp_path / "recording", *options)
    assert report["baseline_bytes"] - report["policy_bytes"] > 150


def test_a_global_function_costs_nothing_once_the_link_can_drop_it(cli, tree, toolchain, tmp_path):
    steps = "".join(f"p[{n}] = p[{n + 1}] * k + {n};" for n in range(12))
    body = f"(volatile int *p, int k) {{ {steps} }}\n"
    main = "volatile int *v; void (*volatile kept)(volatile int *, int) = taken;\n"
    main += "int main(void) { once(v, 0); taken(v, 0); return !kept; }"
    tree.write({"a.c": f"void once{body}void taken{body}{main}"})
    argv = [toolchain.clang, *TIGHT, "-ffunction-sections", "a.c"]
    cli("record", "--out", recording := tmp_path / "recording", *argv, cwd=tree.root)
    Policy.of(HEURISTIC).save(start := tmp_path / "start")
    tuned = cli.json(
        "tune", recording, "--policy", start, "--out", tmp_path / "tuned", "--rounds=2"
    )
    report = cli.json(
        "evaluate", recording, "--policy", tuned["policy"], "--out", tmp_path / "gate"
    )
    assert report["policy_bytes"] < report["baseline_bytes"]
    kept, _ = symbols.defined(toolchain, tmp_path / "gate/policy/a.out")
    assert kept & {"once", "taken"} == {"taken"}
