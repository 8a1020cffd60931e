"""References and packages as stored formats. The samples in tests/data/formats never change."""

import contextlib
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mlinline import FEATURES, MlinlineError
from mlinline.aot import package, platforms, verify
from mlinline.aot.loaded import LoadedPackage
from mlinline.aot.reference import Reference
from mlinline.toolchain import companions

ROW = np.zeros((1, len(FEATURES)), np.int64)


@pytest.fixture
def sample(data, tmp_path):
    """A package for linux-amd64 that inlines if cost_estimate is below 5."""
    return shutil.copytree(data / "formats/package-1", tmp_path / "package")


def test_a_version_1_reference_reads_and_is_written_the_same(sample):
    stored = Reference.load(sample / package.REFERENCE)
    assert stored.features[:, FEATURES.index("cost_estimate")].tolist() == [
        -(2**63),
        4,
        5,
        2**63 - 1,
    ]
    assert stored.outputs.tolist() == [[1], [1], [0], [0]]
    assert stored.to_bytes() == (sample / package.REFERENCE).read_bytes()


def test_a_version_1_package_still_works(sample, host, toolchain):
    assert package.read_provenance(sample)["platform"] == "linux-amd64"
    platform = platforms.PLATFORMS["linux-amd64"]
    assert (
        verify.verify(sample, platform, toolchain, companions.lld(toolchain)).verified != "failed"
    )
    if host == "linux-amd64":
        decide = LoadedPackage(sample, toolchain).bind(["unheard_of", "cost_estimate"])
        assert [decide(np.array([0, cost]).tobytes()) for cost in (4, 5)] == [True, False]


def test_a_version_2_package_gives_its_policy(data):
    followed = package.followed(data / "formats/package-2")
    assert followed.stage == "full-link-oz" and followed.policy.sites == {7: 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mlinline_package_format": 3}, "package format 3"),
        ({"sha256": []}, "damaged"),
        ({"sha256": {package.HEADER: "0"}}, "checksum of InlinerSizeModel.h"),
        ({"platform": "mac-riscv"}, "is for mac-riscv"),
    ],
)
def test_a_package_that_cannot_be_used_is_refused(sample, toolchain, change, message):
    path = sample / package.PROVENANCE
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(MlinlineError, match=message):
        LoadedPackage(sample, toolchain)


@given(arrays(np.int64, st.tuples(st.integers(1, 5), st.integers(39, 41))))
def test_a_reference_survives_storage(tmp_path, table):
    (tmp_path / "r.npz").write_bytes(Reference(table[:, :38], table[:, 38:]).to_bytes())
    stored = Reference.load(tmp_path / "r.npz")
    assert np.array_equal(np.hstack([stored.features, stored.outputs]), table)


@given(st.data())
def test_a_damaged_reference_is_refused_or_reads_the_same(tmp_path, draws):
    damaged = bytearray(Reference(ROW, ROW[:, :1]).to_bytes())
    damaged[draws.draw(st.integers(0, len(damaged) - 1))] ^= draws.draw(st.integers(1, 255))
    (tmp_path / "r.npz").write_bytes(damaged)
    with contextlib.suppress(MlinlineError):
        assert np.array_equal(Reference.load(tmp_path / "r.npz").features, ROW)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "reference format 2"),
        ({"feature_names": FEATURES[::-1]}, "in LLVM's order"),
        ({"features": ROW[:, 1:]}, r"shape \(1, 37\)"),
        ({"features": ROW[:0], "outputs": ROW[:0]}, r"shape \(0, 38\)"),
        ({"outputs": [1, 0]}, r"outputs has the shape \(2,\)"),
        ({"outputs": [0.7]}, "float64"),
        ({"outputs": np.array([None])}, "pickle"),
    ],
)
def test_a_reference_that_does_not_fit_is_refused(tmp_path, change, message):
    np.savez(tmp_path / "r.npz", **{"features": ROW, "outputs": [1]} | change)
    with pytest.raises(MlinlineError, match=message):
        Reference.load(tmp_path / "r.npz")
