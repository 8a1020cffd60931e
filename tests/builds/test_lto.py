"""Training at the link, against the real link."""

import os
import re
import shlex
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from mlinline import FEATURES, Policy
from mlinline.builds import kinds
from mlinline.compile import Flags, Session, following
from mlinline.compile.flags import for_size_in_link, without_ours
from mlinline.compile.local import LocalPool
from mlinline.compile.pool import WHOLE
from mlinline.corpus import extract, store
from mlinline.flows.training import start_for_link
from mlinline.gate import advice as advising
from mlinline.gate import steps
from mlinline.gate.trial import Gate
from mlinline.inlining.flips import Bench
from mlinline.inlining.screen import Screen
from mlinline.linkmodel.atoms import FUNCTION
from mlinline.linkmodel.link import Shares
from mlinline.model import Place, objectives, shipped
from mlinline.model.network import HEURISTIC
from mlinline.model.plan import SIZE_OPTIONS
from mlinline.model.policy import thin_link_after, without_model
from mlinline.support import SILENT
from mlinline.toolchain import llvm, llvm_options, symbols
from mlinline.train import counterfactual, imitation, scoreboard, tune
from mlinline.train.clock import Clock
from mlinline.train.rounds import Job, Search
from mlinline.train.settings import Imitation, Labelling

TIGHT = ["-Oz", "-Werror", "-fuse-ld=lld", "-Wl,--gc-sections"]
FULL = [objectives.FULL_LINK, objectives.FULL_LINK_OZ]
BARE = Policy.of(shipped().bare, objectives.FULL_LINK_OZ)


@pytest.fixture(scope="module")
def demo(cli, data, toolchain, tmp_path_factory):
    """The command that builds the demo under full LTO, and its recording."""
    folder = tmp_path_factory.mktemp("lto")
    argv = [toolchain.clangxx, *TIGHT, "-flto", *sorted(data.glob("demo/*.cpp")), "-o", "demo"]
    cli("record", "--out", folder / "recording", *argv, cwd=folder)
    return argv, folder / "recording"


@pytest.fixture(scope="module")
def build(demo, context):
    with kinds.opened(demo[1], None, context) as opened:
        yield opened


@pytest.mark.parametrize("objective", FULL, ids=lambda each: each.name)
def test_training_and_the_real_link_give_the_same_code(
    build, objective, compiler, toolchain, tmp_path
):
    corpus, _ = extract.extract(
        [build.supply(["demo"], objective)], tmp_path / "corpus", build.context
    )
    policy = Policy.of(network := shipped().network_for(objective), objective)
    with Session.open(compiler, corpus.modules[0]) as session:
        rollout = session.compile(network)
        ours = symbols.function_bytes(toolchain, session.object_file)
    made = build.remake(following(toolchain, policy))
    real = symbols.function_bytes(toolchain, made.folder / "demo")
    assert len(rollout.decisions) > 50 and len(real) > 20
    assert made.audit == [f"{policy.digest} {len(rollout.decisions)}"]
    names = {n for atom in rollout.atoms if atom.flags & FUNCTION for n in atom.names} & real.keys()
    assert len(names) > 0.9 * len(real) - 8
    assert sum(ours.values()) and {n: ours[n] for n in names} == {n: real[n] for n in names}


def test_run_chooses_a_pipeline_and_its_flags_serve_by_hand(cli, demo, toolchain, tmp_path):
    options = ["--rounds=1", "--check=./demo"]
    report = cli.json("run", demo[1], "--out", tmp_path / "out", *options)
    assert report["stage"].startswith("full-link") and report["gain_percent"] > 1
    split = report["split"]
    assert split["by_policy"] > 0
    assert cli("flags", "--policy", report["policy"], "--lto=full").stdout == report["flags"] + "\n"
    assert "made for -flto=full" in cli.refusal("flags", "--policy", report["policy"], "--lto=thin")
    done = subprocess.run(
        [*demo[0], *shlex.split(report["flags"])], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert symbols.text_bytes(toolchain, tmp_path / "demo") == report["policy_bytes"]

    # The split of the gain is that of a link by hand, with the same plan and no model.
    unaided = following(toolchain, without_model(Policy.load(report["policy"]).plan))
    subprocess.run([*demo[0], *unaided.line, "-o", "unaided"], cwd=tmp_path, check=True)
    between = symbols.text_bytes(toolchain, tmp_path / "unaided")
    assert split["by_other_flags"] == report["baseline_bytes"] - between
    assert split["by_policy"] == between - report["policy_bytes"]

    def code_bytes(binary):
        table = subprocess.check_output([toolchain.tool("llvm-size"), "-A", binary], text=True)
        return sum(map(int, re.findall(r"(?m)^\.(?:text|init|fini|plt) +(\d+)", table)))

    before = code_bytes(tmp_path / "out/before/demo")
    assert split["in_code"] == before - code_bytes(tmp_path / "demo")
    explained = cli.json(
        "explain", tmp_path / "out/corpus", "--policy", report["policy"], "--function=main"
    )
    assert any(call["flip_bytes"] for call in explained["calls"])


@pytest.fixture
def no_stock_rungs(monkeypatch):
    monkeypatch.setattr(steps, "BEFORE_LTO", ())
    monkeypatch.setattr(steps, "AFTER_LTO", ())
    monkeypatch.setattr(steps, "IN_LINK", ())


@pytest.mark.usefixtures("no_stock_rungs")
def test_advice_has_the_shipped_policy_in_its_best_pipeline(build, toolchain, monkeypatch):
    monkeypatch.setattr(advising, "for_size_in_link", lambda _: Flags())
    ways = [build.host.route.following(each) for each in (shipped(), shipped().without_plan())]
    sizes = {way.text: build.size(["demo"], way) for way in ways}
    rung = advising.FlagSearch(build, Gate()).smallest().rungs[-1]
    assert rung.bytes == sizes[rung.flags] == min(sizes.values()) < max(sizes.values())


@pytest.mark.usefixtures("no_stock_rungs")
def test_advice_does_not_credit_the_policy_with_its_passes(build, toolchain, monkeypatch):
    monkeypatch.setattr(advising, "for_size_in_link", lambda _: Flags())
    unaided = build.size(
        ["demo"], following(toolchain, without_model(objectives.FULL_LINK_OZ.plan))
    )
    advice = advising.FlagSearch(build, Gate()).smallest()
    assert advice.rungs[-2].bytes == unaided < advice.baseline_bytes == advice.stock_bytes


@pytest.mark.usefixtures("no_stock_rungs")
def test_advice_leaves_frame_pointers_to_the_extra_passes(cli, tree, context, monkeypatch):
    pairs = [
        f"APART void leaf{n}(int a, int b) {{ v = a + b * {n}; }}\n"
        f"APART void busy{n}(void) {{ leaf{n}(v, 3); leaf{n}(4, 5); leaf{n}(6, 7); v++; }}"
        for n in range(2, 12)
    ]
    head = "#define APART __attribute__((noinline, used, retain))\nvolatile int v; int main() {}\n"
    tree.write({"a.c": head + "\n".join(pairs)})
    argv, recording = [context.toolchain.clang, *TIGHT, "-flto", "a.c"], tree.root.with_name("r")
    cli("record", "--out", recording, *argv, cwd=tree.root)
    monkeypatch.setattr(steps, "AFTER_LTO", (steps.FRAME_POINTERS,))
    with kinds.opened(recording, None, context) as build:
        advice = advising.FlagSearch(build, Gate()).smallest()
    assert "-fno-omit-frame-pointer" in advice.stock_flags
    assert "-fno-omit-frame-pointer" not in advice.flags
    assert advice.policy_bytes < advice.stock_bytes


@pytest.mark.parametrize(
    ("compiles", "name"),
    [
        (shipped().networks[Place.THIN_COMPILE], "thin-link-after-shipped"),
        (HEURISTIC, "thin-link-after-trained"),
    ],
    ids=["kept", "changed"],
)
def test_thinlto_goes_on_from_its_own_link_whether_or_not_the_compiles_changed(compiles, name):
    first = Policy.of(compiles, objectives.THIN_BOTH)
    objective = thin_link_after(first.networks)
    trained = Policy.of(replace(shipped().bare, sites={1: 1}), objective)
    assert objective.name == trained.objective_in("thin").name == name
    assert start_for_link(trained, first).networks == trained.networks
    assert all(start_for_link(each, first) is first for each in (None, shipped(), first))


@pytest.mark.long
def test_each_thinlto_step_gets_its_network(cli, data, toolchain, tmp_path):
    argv = [toolchain.clangxx, *TIGHT, "-flto=thin", *sorted(data.glob("demo/*.cpp")), "-o", "demo"]
    recording, out, tuned = (tmp_path / name for name in ("recording", "out", "tuned"))
    cli("record", "--out", recording, *argv, cwd=tmp_path)
    report = cli.json("run", recording, "--out", out, "--rounds=1")
    trained, corpus = Policy.load(report["training"]["policy"]), store.load(out / "corpus")
    first = Policy.load(out / "compiles/policy.safetensors").networks[Place.THIN_COMPILE]
    assert corpus.objective.follows_compiles and corpus.objective == trained.objective_in("thin")
    assert trained.networks[Place.THIN_COMPILE].digest == first.digest
    assert first.digest != trained.networks[Place.THIN_LINK].digest and trained.bare.is_bare
    compiles = store.load(out / "compiles/corpus")
    assert compiles.objective == objectives.THIN_BOTH
    assert not any(module.pipeline for module in compiles.modules)

    options = ["--out", tmp_path / "staged", "--rounds=1"]
    staged = cli.json("train", compiles.root, "--build", recording, *options)
    assert staged["policy_digest"] == trained.digest
    alone = cli("train", compiles.root, "--out", tmp_path / "alone", "--rounds=0")
    assert "for a link without LTO" in alone.stdout + alone.stderr

    env = os.environ | {"MLINLINE_AUDIT": str(tmp_path / "audit")}
    by_hand = [*argv, *shlex.split(report["flags"])]
    done = subprocess.run(by_hand, cwd=tmp_path, env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert symbols.text_bytes(toolchain, tmp_path / "demo") == report["policy_bytes"]
    assert report["policy_bytes"] < report["baseline_bytes"]
    asked = [line.split()[0] for line in (tmp_path / "audit").read_text().splitlines()]
    assert asked == [Policy.load(report["policy"]).digest] * 2 * len(corpus.modules)

    cli("corpus", out / "corpus", "--out", tmp_path / "copy")
    for source in (recording, tmp_path / "copy"):
        options = ["--policy", staged["policy"], "--out", tuned, "--rounds=0"]
        summary = cli.json("tune", source, *options)
        assert summary["corpus_digest"] == corpus.digest
        assert Policy.load(tuned).networks[Place.THIN_COMPILE].digest == first.digest


@pytest.mark.parametrize("lto", ["", "thin", "full"])
def test_the_shipped_policy_serves_each_kind_of_build_with_its_rows(data, toolchain, tmp_path, lto):
    whole = shipped()
    rows = Policy.shipped(lto=lto) if lto else Policy.of(whole.networks[Place.COMPILE])
    sources = sorted(data.glob("demo/*.cpp"))

    def size(policy):
        kind = f"-flto={lto}" if lto else "-fno-lto"
        argv = [toolchain.clangxx, *TIGHT, kind, *following(toolchain, policy).line, *sources]
        env = os.environ | {"MLINLINE_AUDIT": str(tmp_path / policy.digest)}
        done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        audit = (tmp_path / policy.digest).read_text().splitlines()
        assert any(int(line.split()[1]) for line in audit)
        return symbols.text_bytes(toolchain, tmp_path / "a.out")

    assert len(rows.networks) < len(whole.networks) and size(whole) == size(rows)


@pytest.fixture(scope="module")
def merged(build, tmp_path_factory):
    supply = build.supply(["demo"], objectives.FULL_LINK_OZ)
    return extract.extract([supply], tmp_path_factory.mktemp("merged") / "corpus", build.context)[0]


@pytest.fixture
def search(merged, compiler, monkeypatch, tmp_path):
    """Runs a search on the merged module, which it divides into shards."""
    monkeypatch.setattr(scoreboard, "_LEAST_SHARD_BYTES", 4000)

    def run(method, *more, jobs=2, rounds=1, name="policy"):
        with closing(LocalPool(compiler, jobs)) as pool:
            job = Job(merged, BARE, tmp_path / f"{name}{jobs}", pool, None, rounds, 0, SILENT)
            return method(job, *more)

    return run


@pytest.mark.long
def test_a_network_learns_what_the_shards_find_on_any_number_of_workers(build, search):
    tuned = search(tune.tune, name="tuned")
    one, two = (search(imitation.train, Imitation(), jobs=jobs) for jobs in (1, 2))
    assert one.policy_digest == two.policy_digest and one.labels > 10
    start, found = tuned.curve[0].estimate.policy_bytes, tuned.estimate.policy_bytes
    assert found < 0.998 * start
    assert start - one.estimate.policy_bytes > 0.6 * (start - found)
    trained = Policy.load(one.policy)
    assert not trained.sites and trained.features == FEATURES
    untrained, *searched = (
        build.size(["demo"], following(build.context.toolchain, each))
        for each in (BARE, trained, Policy.load(tuned.policy))
    )
    assert max(searched) < untrained


def test_the_short_cuts_of_a_round_agree_with_the_long_way(merged, compiler):
    with Session.open(compiler, merged.modules[0]) as session:
        rollout = session.base(network := BARE.bare)
        assert session.inline(network, {}).logged.tobytes() == rollout.logged.tobytes()
        benches = [Bench(session, rollout, Shares(), trusts_object=each) for each in (True, False)]
        trusting, careful = (list(map(b.size, range(len(session.functions)))) for b in benches)
    differing = sum(one != other for one, other in zip(trusting, careful, strict=True))
    assert differing < 0.1 * sum(map(bool, careful))


def stop_clock(monkeypatch, left_s):
    """Each round starts, and then finds this much time left, at 1000 s for a pass."""
    monkeypatch.setattr(Clock, "holds_round", lambda *_: True)
    monkeypatch.setattr(Search, "has_time_for_shards", lambda *_: True)
    monkeypatch.setattr(Clock, "left_s", left_s)
    monkeypatch.setattr(Clock, "pass_s", property(lambda _: 1000, lambda *_: None))


def test_the_last_round_that_fits_takes_the_time_that_is_left(search, monkeypatch):
    trusting = Imitation(least_trusted_bytes=0)
    usual = search(imitation.train, trusting, name="usual").labels
    stop_clock(monkeypatch, left_s=2900)
    assert 0 < search(imitation.train, trusting, name="short").labels < usual
    stop_clock(monkeypatch, left_s=12_000)
    assert search(imitation.train, trusting, name="long").labels > usual


@pytest.mark.long
def test_imitation_resumes_to_the_same_policy(search):
    search(imitation.train, Imitation())
    resumed = search(imitation.train, Imitation(), rounds=2)
    assert (
        resumed.curve[2].estimate
        == search(imitation.train, Imitation(), rounds=2, name="new").curve[2].estimate
    )


def test_shards_give_the_same_labels_on_any_number_of_workers(search):
    settings = Labelling(first_effort=1, effort=1, least_steps=100)
    one, two = (search(counterfactual.train, settings, jobs=jobs) for jobs in (1, 2))
    assert one.labels == two.labels > 10 and one.curve[1].estimate == two.curve[1].estimate


def test_a_round_that_the_time_cuts_short_keeps_the_start(search, monkeypatch):
    stop_clock(monkeypatch, left_s=0)
    before, after = search(tune.tune).curve
    assert before.estimate == after.estimate


def test_the_screen_tries_one_call_to_a_callee_first_and_nothing_twice(merged, compiler):
    network = BARE.bare
    with Session.open(compiler, merged.modules[0]) as session:
        rollout = session.base(network)
        bench = Bench(session, rollout, Shares())
        screen = Screen(bench, rollout, network, {}, WHOLE)
        ranked = screen.ranked()
        outcomes = bench.measure(bench.batch(ranked)[0])
        for outcome in outcomes:
            screen.note(outcome)
        again = Screen(bench, rollout, network, screen.learned, WHOLE).ranked()
    ways = [(flip.callee, flip.answers[0][1]) for flip in ranked]
    assert len(set(ways[:20])) == 20 and len(set(ways)) < len(ways)
    losses = {each.flip for each in outcomes if each.added_bytes >= 0}
    assert losses and set(again) == set(ranked) - losses


@pytest.mark.parametrize("lto", ["full", "thin"])
def test_one_line_serves_both_steps_and_a_missing_network_is_named(
    cli, project, toolchain, lto, tmp_path
):
    def build(kind, flags):
        argv = [toolchain.clang, "-Oz", "-Werror", f"-flto={kind}", *shlex.split(flags)]
        steps = [["-Iinclude", "-c", "one.c", "count.c"], ["one.o", "count.o", "-fuse-ld=lld"]]
        options = {"cwd": project.root, "capture_output": True, "text": True, "check": True}
        return "".join(subprocess.run([*argv, *step], **options).stderr for step in steps)

    assert build(lto, cli("flags").stdout) == ""
    Policy.shipped(lto={"full": "thin", "thin": "full"}[lto]).save(tmp_path / "other")
    other = cli("flags", "--policy", tmp_path / "other").stdout
    assert "this policy has no network for" in build(lto, other)


@pytest.mark.parametrize(
    "own",
    [
        "-flto -ffat-lto-objects",
        "-flto -fsanitize=cfi-icall -fsanitize-trap=all -fno-sanitize-ignorelist",
    ],
)
def test_fat_objects_native_objects_and_cfi(user, cli, context, toolchain, own):
    clang = f"{toolchain.clang} -Oz -Iinclude -fvisibility=hidden -fuse-ld=lld -w"
    user.tree.write(
        {"two.c": "int count(int), (*volatile f)(int) = count;\nint main(void) { return !f(2); }"}
    )
    user.record(
        "sh",
        "-c",
        f"{clang} {own} -c two.c count.c && {clang} -c spare.c && {clang} {own} *.o",
    )
    with kinds.opened(user.recording, None, context) as build:
        assert build.objectives(["a.out"]) == FULL
    report = cli.json("run", user.recording, "--out", user.out, "--rounds=1", "--check=./a.out")
    assert report["policy_bytes"] <= report["baseline_bytes"] and report["decisions"]
    assert store.load(user.out / "corpus").objective in FULL


@pytest.mark.usefixtures("no_stock_rungs")
def test_advice_names_each_option_for_size_once(build):
    advice = advising.FlagSearch(build, Gate()).smallest()
    assert advice.stock_bytes < advice.baseline_bytes
    for line in (advice.stock_flags, advice.flags):
        assert [line.count(f",{option}") for option in SIZE_OPTIONS] == [1] * 6


def test_an_older_lld_gets_only_the_options_that_it_has(llvm19, program, tmp_path):
    older = llvm.inspect(llvm19)
    program(older.tool("ld.lld"))
    assert llvm_options.known_to(older.clang, SIZE_OPTIONS) == SIZE_OPTIONS[1:]
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    for flags in (
        for_size_in_link(older),
        following(older, shipped()),
    ):
        argv = [older.clang, *TIGHT, "-flto", *flags.line, "a.c"]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
    assert b"mlinline:full-link:" in (tmp_path / "a.out").read_bytes()


def test_a_recorded_command_loses_our_flags_and_keeps_the_users(toolchain):
    own = ["clang", "a.o", *for_size_in_link(toolchain).link, "--config", "/my/clang.cfg"]
    ours = following(toolchain, Policy.of(HEURISTIC, objectives.FULL_LINK_OZ))
    expanded = Path(ours.link[0][1:]).read_text().split()
    for words in ours.link, ours.lld, ours.for_other_driver, expanded:
        assert without_ours([*own, *words]) == own
    # As a recording of version 1 can have them.
    earlier = ["-Xclang", "-disable-llvm-passes", "--for-linker=--lto-newpm-passes=default<Oz>"]
    earlier += ["-Wl,-mllvm,-disable-lsr", "--for-linker=--load-pass-plugin=/cache/mlinline.so"]
    assert without_ours(["clang", *earlier, "a.o"]) == ["clang", "a.o"]


def test_a_link_keeps_the_vector_library_for_code_that_is_built_for_speed(cli, tree, toolchain):
    tree.write(
        {
            "fast.c": "double sin(double); void all(double *restrict to, double *from, int n)"
            "{ for (int i = 0; i < n; ++i) to[i] = sin(from[i]); }",
            "small.c": tree.calls,
        }
    )
    argv = [toolchain.clang, "--target=x86_64-linux-gnu", "-flto", "-fPIC", "-fveclib=libmvec"]
    # Only the link is to learn of the library.
    tree.run(*argv[:-1], "-O2", "-ffast-math", "-Xclang", "-disable-llvm-passes", "-c", "fast.c")
    tree.run(*argv[:-1], "-Oz", "-c", "small.c")
    for flags in [], cli("flags").stdout.split():
        tree.run(*argv, "-O2", "-fuse-ld=lld", "-shared", "-nostdlib", "fast.o", "small.o", *flags)
        assert "_ZGVbN2v_sin" in tree.run(toolchain.tool("llvm-nm"), "a.out")
