import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from mlinline import FEATURES, MlinlineError, Policy
from mlinline.compile import following
from mlinline.compile.rollout import Session
from mlinline.corpus import store
from mlinline.model import Network, Place, Plan, objectives, shipped
from mlinline.model.features import ALL_FEATURES
from mlinline.model.network import HEURISTIC, NEVER, Layer
from mlinline.model.plan import FOR_SIZE, FramePointers, Option
from mlinline.toolchain import plugin

INT64 = np.iinfo(np.int64)
EDGES = np.array([INT64.min, INT64.min + 1, -1, 0, 1, 7, INT64.max - 1, INT64.max])


@st.composite
def networks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1 << 32)))
    widths = [*draw(st.lists(st.integers(1, 40), min_size=1, max_size=4)), 1]
    bias_limit = draw(st.sampled_from([1 << 10, 1 << 31]))
    layers = tuple(
        Layer(
            rng.integers(-(1 << 15), 1 << 15, (rows, columns), np.int16),
            rng.integers(-bias_limit, bias_limit, columns, np.int32),
            draw(st.integers(0, 20)),
        )
        for rows, columns in zip(widths, widths[1:], strict=False)  # noqa: RUF007
    )
    sites = st.dictionaries(*[st.integers(INT64.min, INT64.max)] * 2, max_size=4)
    known = len(draw(st.sampled_from([FEATURES, ALL_FEATURES])))
    # With few features, many neighbouring inputs are cuts of the same one.
    used = rng.integers(known, size=draw(st.sampled_from([2, known])), dtype=np.int32)
    return Network(rng.choice(used, widths[0]), rng.choice(EDGES, widths[0]), layers, draw(sites))


@st.composite
def policies(draw):
    pool = st.sampled_from(draw(st.lists(networks(), min_size=1, max_size=3)))
    rows = draw(st.dictionaries(st.sampled_from(Place), pool, min_size=1))
    if Place.SLOT in rows and not rows[Place.SLOT].is_bare:
        rows[Place.SLOT] = NEVER
    plan = draw(st.sampled_from([Plan(), FOR_SIZE]))
    architectures = draw(st.sampled_from([(), ("arm", "x86_64")]))
    return Policy(rows, plan, architectures, {"note": draw(st.text(max_size=20))})


def table(policy):
    return {place: network.digest for place, network in policy.networks.items()}


@pytest.fixture(scope="module")
def session(compiler, demo_corpus):
    with Session.open(compiler, store.load(demo_corpus).modules[-1]) as opened:
        yield opened


@given(policies())
def test_a_policy_survives_its_file(tmp_path, policy):
    policy.save(tmp_path / "policy")
    loaded = Policy.load(tmp_path / "policy")
    assert loaded.to_bytes() == policy.to_bytes()
    assert (loaded.provenance, table(loaded)) == (policy.provenance, table(policy))
    assert (loaded.plan, loaded.architectures) == (policy.plan, policy.architectures)


@given(networks())
def test_the_plugin_decides_as_python_does(session, network):
    rows = np.random.default_rng(0).choice(EDGES, (200, len(ALL_FEATURES)))
    assert session.decide(network, rows).tolist() == network.decide(rows).tolist()


@given(policies(), st.data())
def test_a_changed_byte_is_refused_or_changes_no_decision(tmp_path, policy, data):
    content = bytearray(policy.to_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (tmp_path / "policy").write_bytes(content)
    try:
        assert Policy.load(tmp_path / "policy").digest == policy.digest
    except MlinlineError as error:
        assert str(tmp_path / "policy") in str(error)


def test_the_digest_covers_all_but_the_provenance():
    policy = shipped()
    assert replace(policy, provenance={}).digest == policy.digest
    tuned = replace(policy.networks[Place.THIN_LINK], sites={1: 1})
    others = [
        replace(policy, networks={**policy.networks, Place.THIN_LINK: tuned}),
        replace(policy, architectures=()),
        *(policy.without(place) for place in Place),
        *(
            replace(policy, plan=replace(FOR_SIZE, **{part: ()}))
            for part in ("skipped", "options", "frame_pointers")
        ),
    ]
    assert len({each.digest for each in (policy, *others)}) == 1 + len(others)


def test_format_1_still_opens_and_decides(data, session):
    policy = Policy.load(data / "formats/policy-1.safetensors")
    rows = np.zeros((4, len(FEATURES)), np.int64)
    rows[:, FEATURES.index("cost_estimate")] = [0, 50, 50, 50]
    rows[:, FEATURES.index("callee_users")] = [5, 5, 1, 2]
    assert policy.decide(rows).tolist() == [True, False, True, False]
    assert session.decide(policy.network_for(), rows).tolist() == [True, False, True, False]
    assert (policy.sites, policy.provenance) == ({-5: 1, 9: -1}, {"stage": "sample"})


@pytest.mark.parametrize("lto", ["", "thin", "full"])
def test_the_advisor_takes_the_row_of_its_step(toolchain, tree, lto):
    """Only the rows of this kind of build keep calls, so each call that stays shows its row."""
    tree.write(
        {
            "a.c": "int across(int); static int first(int x) { return x + 1; }\n"
            "int main(int n) { return across(first(n)) + first(n * n); }",
            "b.c": "int across(int n) { return n ^ 5; }",
        }
    )

    def kept(places):
        rows = {place: NEVER if place in places else HEURISTIC for place in list(Place)[:-1]}
        argv = [toolchain.clang, "-Oz", "-w", "-fuse-ld=lld", f"-flto={lto}" if lto else "-fno-lto"]
        tree.run(*argv, *following(toolchain, Policy(rows)).line, "-Wl,--gc-sections", "a.c", "b.c")
        names = {
            name.partition(".")[0]
            for name in tree.run(toolchain.tool("llvm-nm"), "-j", "a.out").split()
        }
        return names & {"first", "across"}

    own = {
        "": {Place.COMPILE},
        "thin": {Place.THIN_COMPILE, Place.THIN_LINK},
        "full": {Place.FULL_LINK},
    }[lto]
    expected = {"": {"first", "across"}, "thin": {"first", "across"}, "full": {"across"}}[lto]
    assert kept(own) == expected
    assert kept({*Place} - own) == (set() if lto else {"across"})


def test_rows_of_llvms_features_go_to_the_bare_network():
    rows = np.random.default_rng(0).integers(0, 60, (200, len(ALL_FEATURES)))
    whole, bare = shipped(), Policy.shipped()
    assert bare.features == FEATURES and len(whole.features) > len(FEATURES)
    assert whole.decide(rows[:, : len(FEATURES)]).tolist() == bare.decide(rows).tolist()
    assert whole.decide(rows).tolist() != bare.decide(rows).tolist()
    assert (
        Policy.shipped(lto="full", plugin_features=True).objective_in() == objectives.FULL_LINK_OZ
    )


@pytest.mark.parametrize(
    "change",
    [
        {"options": (Option("-print-after-all"),)},
        {"passes": "asan"},
        {"skipped": ("LowerTypeTestsPass",)},
        {"frame_pointers": (FramePointers("avr", 0),)},
    ],
    ids=lambda change: min(change),
)
def test_a_file_cannot_bring_passes_or_options_of_its_own(tmp_path, change):
    Policy({Place.FULL_LINK: NEVER}, replace(FOR_SIZE, **change)).save(tmp_path / "policy")
    with pytest.raises(MlinlineError, match="its plan has"):
        Policy.load(tmp_path / "policy")


def _with_header(plugin_features=False, **changes):
    content = Policy.shipped(plugin_features=plugin_features).to_bytes()
    size = int.from_bytes(content[:8], "little")
    header = json.loads(json.loads(content[8 : 8 + size])["__metadata__"]["mlinline"])
    metadata = {"mlinline": json.dumps(header | changes)}
    return safetensors.numpy.save(safetensors.numpy.load(content), metadata)


DAMAGE = {
    "empty": (lambda good: b"", "damaged"),
    "truncated": (lambda good: good[:-100], "damaged"),
    "flipped": (lambda good: good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
    "foreign": (lambda _: safetensors.numpy.save({"w": np.ones(3)}), "not an mlinline policy"),
    "nested": (lambda _: (10**6).to_bytes(8, "little") + b"[" * 10**6, "damaged"),
    "newer": (lambda _: _with_header(format_version=6), "Upgrade mlinline"),
    "missing": (lambda _: _with_header(features=FEATURES[1:]), "missing feature sroa_savings"),
    "extra": (lambda _: _with_header(features=[*FEATURES, "mood"]), "or mlinline (unknown"),
    "future": (lambda _: _with_header(features=[*ALL_FEATURES, "mood"]), "unknown feature mood"),
    "unnamed": (lambda _: _with_header(True, features=FEATURES), "damaged"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_both_readers_name_the_fault(kind, cli, toolchain, tmp_path):
    damage, cause = DAMAGE[kind]
    (tmp_path / "policy.safetensors").write_bytes(damage(Policy.shipped().to_bytes()))
    assert cause in cli.refusal("flags", "--policy", tmp_path / "policy.safetensors")

    for name in (plugin.LOADER, plugin.CORE):
        (tmp_path / name).symlink_to(plugin.ensure(toolchain) / name)
    (tmp_path / "a.c").write_text("int f(void) { return 1; }")
    argv = [toolchain.clang, "-Oz", f"-fpass-plugin={tmp_path / plugin.LOADER}", "-c", "a.c"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert cause in done.stderr and "PLEASE submit" not in done.stderr
    assert not (tmp_path / "a.o").exists()
