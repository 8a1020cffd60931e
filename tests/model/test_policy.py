import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from mlinline import FEATURES, MlinlineError, Policy
from mlinline.compile.rollout import Session
from mlinline.corpus import store
from mlinline.model import objectives
from mlinline.model.features import ALL_FEATURES
from mlinline.model.policy import Layer, never, planned
from mlinline.toolchain import plugin

INT64 = np.iinfo(np.int64)
EDGES = np.array([INT64.min, INT64.min + 1, -1, 0, 1, 7, INT64.max - 1, INT64.max])


@st.composite
def policies(draw):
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
    return Policy(
        rng.choice(used, widths[0]),
        rng.choice(EDGES, widths[0]),
        layers,
        {"note": draw(st.text(max_size=20))},
        draw(sites),
    )


@pytest.fixture(scope="module")
def session(compiler, demo_corpus):
    with Session.open(compiler, store.load(demo_corpus).modules[-1]) as opened:
        yield opened


@given(policies())
def test_a_policy_survives_its_file(tmp_path, policy):
    policy.save(tmp_path / "policy")
    loaded = Policy.load(tmp_path / "policy")
    assert loaded.to_bytes() == policy.to_bytes()
    assert (loaded.provenance, loaded.sites) == (policy.provenance, policy.sites)


@given(policies())
def test_the_plugin_decides_as_python_does(session, policy):
    rows = np.random.default_rng(0).choice(EDGES, (200, len(ALL_FEATURES)))
    assert session.decide(policy, rows).tolist() == policy.decide(rows).tolist()


@given(policies(), st.data())
def test_a_changed_byte_is_refused_or_changes_no_decision(tmp_path, policy, data):
    content = bytearray(policy.to_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (tmp_path / "policy").write_bytes(content)
    try:
        assert Policy.load(tmp_path / "policy").digest == policy.digest
    except MlinlineError as error:
        assert str(tmp_path / "policy") in str(error)


def test_the_digest_ignores_provenance_and_covers_sites():
    policy = Policy.shipped()
    assert replace(policy, provenance={}).digest == policy.digest
    assert replace(policy, sites={1: 1}).digest != policy.digest


def test_format_1_still_opens_and_decides(data, session):
    policy = Policy.load(data / "formats/policy-1.safetensors")
    rows = np.zeros((4, len(FEATURES)), np.int64)
    rows[:, FEATURES.index("cost_estimate")] = [0, 50, 50, 50]
    rows[:, FEATURES.index("callee_users")] = [5, 5, 1, 2]
    assert policy.decide(rows).tolist() == [True, False, True, False]
    assert session.decide(policy, rows).tolist() == [True, False, True, False]
    assert (policy.sites, policy.provenance) == ({-5: 1, 9: -1}, {"stage": "sample"})


@pytest.mark.parametrize("plan", objectives.ALL, ids=lambda plan: plan.name)
def test_the_plan_is_under_the_digest_and_provenance_cannot_change_it(plan, session, tmp_path):
    policy = planned(Policy.shipped(), plan)
    assert policy.digest not in {
        planned(policy, each).digest for each in objectives.ALL if each != plan
    }
    replace(policy, provenance={"thin_lto": True, "after_shipped": True}).save(tmp_path / "policy")
    loaded = Policy.load(tmp_path / "policy")
    assert (loaded.plan, loaded.digest) == (plan, policy.digest)
    rows = np.zeros((1, len(FEATURES)), np.int64)
    assert session.decide(loaded, rows) == policy.decide(rows)


@pytest.mark.parametrize(
    "plan", [objectives.THIN_LINK_AFTER_SHIPPED, objectives.THIN_LINK_AFTER_TRAINED]
)
def test_a_policy_holds_every_network_that_it_uses(plan, tmp_path):
    second = Policy.shipped(plugin_features=True)
    (policy := planned(never(), plan.carrying(second))).save(tmp_path / "policy")
    assert Policy.load(tmp_path / "policy").plan.carried.digest == second.digest
    assert policy.digest != planned(never(), plan.carrying(never())).digest


def test_a_file_cannot_bring_passes_or_options_of_its_own(tmp_path):
    for change in {"options": ("-print-after-all",)}, {"passes": "asan"}, {"name": "later"}:
        planned(never(), replace(objectives.FULL_LINK_OZ, **change)).save(tmp_path / "policy")
        with pytest.raises(MlinlineError, match="its plan"):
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
    "newer": (lambda _: _with_header(format_version=4), "Upgrade mlinline"),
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
