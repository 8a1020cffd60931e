"""A policy's packages: what they hold, that they decide as trained, and that LLVM takes them."""

import dataclasses
import hashlib
import json
import shutil
import subprocess

import numpy as np
import pytest

from mlinline import FEATURES, Policy
from mlinline.aot import generate, package, platforms, sources, verify
from mlinline.aot.reference import Reference
from mlinline.compile.rollout import Session
from mlinline.corpus import store
from mlinline.model.network import Layer, Network
from mlinline.toolchain import companions
from mlinline.train.trace import Trace


def contents(root):
    return {p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def verdict(root, name, toolchain):
    return verify.verify(root, platforms.PLATFORMS[name], toolchain, companions.lld(toolchain))


def corrupted(generated, name, policy, tmp_path):
    """A copy of a package in which one weight is off by one."""
    root = shutil.copytree(generated[0] / name, tmp_path / name)
    code = bytearray((root / package.OBJECT).read_bytes())
    weights = Policy.load(policy).bare.layers[0].weight.tobytes()
    code[code.index(weights) + 2 * (len(weights) // 6)] ^= 1
    (root / package.OBJECT).write_bytes(code)
    return root


def test_there_are_six_small_packages_with_provenance(generated, demo_policy):
    out, report = generated
    assert [row["platform"] for row in report["packages"]] == list(platforms.PLATFORMS)
    for row in report["packages"]:
        root = out / row["platform"]
        stored = json.loads((root / "provenance.json").read_text())
        files = {str(name): data for name, data in contents(root).items()}
        assert row["path"] == str(root)
        assert row["bytes"] == sum(map(len, files.values())) - len(files[package.REFERENCE])
        assert row["bytes"] < 1_500_000
        assert stored["model"]["digest"] == Policy.load(demo_policy).digest
        del files["provenance.json"]
        assert stored["sha256"] == {n: hashlib.sha256(d).hexdigest() for n, d in files.items()}
        if not row["platform"].startswith("linux"):
            assert row["verified"] == "linked"


def test_python_the_plugin_and_both_linux_objects_agree_on_50000_inputs(
    generated, host, other_linux, demo_policy, demo_corpus, compiler
):
    out, report = generated
    rows = {row["platform"]: row for row in report["packages"]}
    assert rows[host]["detail"] == "0 mismatches in 50000 rows, natively"
    assert rows[other_linux]["detail"] == "0 mismatches in 50000 rows, under QEMU"

    policy, reference = Policy.load(demo_policy), Reference.load(out / host / package.REFERENCE)
    decisions = reference.outputs[:, 0]
    assert len(np.unique(reference.features, axis=0)) == 50_000
    assert min(decisions.sum(), (1 - decisions).sum()) > 500
    assert (policy.decide(reference.features) == decisions).all()
    with Session.open(compiler, store.load(demo_corpus).modules[0]) as session:
        assert (session.decide(policy.bare, reference.features) == decisions).all()


def test_the_reference_holds_real_call_sites_and_the_extremes(generated, host, demo_trace):
    features = Reference.load(generated[0] / host / package.REFERENCE).features
    assert {*map(bytes, Trace.load(demo_trace).features)} <= {*map(bytes, features)}
    assert (features.min(axis=0) == -(2**63)).all()
    assert (features.max(axis=0) == 2**63 - 1).all()


def test_the_shipped_test_passes_and_fails_on_one_corrupted_weight(
    generated, host, demo_policy, cmake, tmp_path
):
    root = shutil.copytree(generated[0] / host, tmp_path / "the package")
    program = cmake(root / "test", tmp_path / "build")
    ctest = [program.with_name("ctest"), "-V", "--test-dir", tmp_path / "build"]
    assert "0 mismatches in 50000 rows" in subprocess.check_output(ctest, text=True)

    shutil.copy(corrupted(generated, host, demo_policy, tmp_path) / package.OBJECT, root)
    subprocess.run([program, "--build", tmp_path / "build"], check=True)
    failed = subprocess.run(ctest, capture_output=True, text=True)
    assert failed.returncode and ", expected " in failed.stdout
    assert "2 tests failed out of 2" in failed.stdout

    cut = tmp_path / "cut.npz"
    cut.write_bytes((root / package.REFERENCE).read_bytes()[:100_000])
    done = subprocess.run([tmp_path / "build/model_test", cut], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "error: the reference is cut short\n")


def test_a_corrupted_weight_fails_under_qemu(
    generated, other_linux, demo_policy, toolchain, tmp_path
):
    root = corrupted(generated, other_linux, demo_policy, tmp_path)
    whole = Reference.load(root / package.REFERENCE)
    (root / package.REFERENCE).write_bytes(
        Reference(whole.features[-999:], whole.outputs[-999:]).to_bytes()
    )
    found = verdict(root, other_linux, toolchain)
    assert found.verified == "failed" and ", expected " in found.detail


def test_without_qemu_the_other_linux_is_only_linked(
    generated, other_linux, toolchain, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    found = verdict(generated[0] / other_linux, other_linux, toolchain)
    assert found.verified == "linked" and "is not on PATH" in found.detail


@pytest.mark.parametrize(
    ("name", "other"), [("mac-arm64", "mac-amd64"), ("windows-amd64", "linux-amd64")]
)
def test_another_platforms_object_fails(generated, name, other, toolchain):
    found = verdict(generated[0] / other, name, toolchain)
    assert found.verified == "failed"
    assert found.detail.endswith(f"not {platforms.PLATFORMS[name].file_format}")


@pytest.mark.parametrize("name", ["mac-amd64", "windows-arm64"])
def test_a_header_that_does_not_fit_its_object_fails_the_link(generated, name, toolchain, tmp_path):
    header = shutil.copytree(generated[0] / name, tmp_path / name) / package.HEADER
    header.write_text(header.read_text().replace("mlinline_inliner", "another"))
    found = verdict(header.parent, name, toolchain)
    assert found.verified == "failed" and "undefined symbol" in found.detail


def test_llvms_own_slot_takes_the_package_with_and_without_a_selector(
    generated, host, cmake, decisions_of, toolchain, data, tmp_path
):
    root = shutil.copytree(generated[0] / host, tmp_path / "moved")
    slot = [
        f"-DTENSORFLOW_AOT_PATH={root}/tensorflow",
        f"-DLLVM_OVERRIDE_MODEL_HEADER_INLINERSIZEMODEL={root / package.HEADER}",
        f"-DLLVM_OVERRIDE_MODEL_OBJECT_INLINERSIZEMODEL={root / package.OBJECT}",
        "-DLLVM_RAEVICT_MODEL_PATH=none",
    ]
    cmake(data / "embed", tmp_path / "b", *slot, f"-DLLVM_PREFIX={toolchain.prefix}")
    reference = Reference.load(root / package.REFERENCE)
    for words in [], ["-ml-inliner-model-selector=arm64-mixed"]:
        decided = decisions_of(tmp_path / "b/decide", reference.features, *words)
        assert np.array_equal(decided, reference.outputs[:, 0])
    with pytest.raises(subprocess.CalledProcessError) as failure:
        decisions_of(tmp_path / "b/decide", reference.features, "-lacks-last-feature")
    assert f"the feature {FEATURES[-1]}, which this LLVM lacks" in failure.value.stderr.decode()


@pytest.mark.parametrize(("major", "says"), [(18, "19 or later"), (24, "own slot"), (22, "")])
def test_llvms_configure_step_stops_at_a_release_without_a_port(
    generated, host, program, major, says
):
    script = generated[0] / host / "advisor/Join.cmake"
    argv = [program("cmake"), f"-DLLVM_VERSION_MAJOR={major}", "-P", script]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert bool(done.returncode) == bool(says) and says in " ".join(done.stderr.split())


def test_a_package_that_lacks_its_advisor_stops_cmake(generated, host, program, tmp_path):
    argv = [program("cmake"), "-P", shutil.copy(generated[0] / host / package.CMAKE, tmp_path)]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode and "Copy the whole package again" in " ".join(done.stderr.split())


def test_the_same_policy_gives_the_same_bytes(cli, generated, demo_policy, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    policy = shutil.copy(demo_policy, tmp_path / "elsewhere/renamed")
    cli("generate", "--policy", demo_policy, "--out", tmp_path / "a", "--rows=1024", "--jobs=1")
    again = ["--policy", policy, "--out", tmp_path / "b", "--rows=1024"]
    cli("generate", *again, env={"TMPDIR": str(tmp_path / "elsewhere")})
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    for name in platforms.PLATFORMS:
        first, second = (out / name / package.OBJECT for out in (generated[0], tmp_path / "a"))
        assert first.read_bytes() == second.read_bytes()


def test_intermediates_are_kept_and_the_mlir_compiles_again(cli, generated, host, tmp_path):
    kept = generated[0] / "intermediates"
    assert "scf.for" in (kept / "model.mlir").read_text()
    for name in ["model.ll", *(f"{p}.{kind}" for p in platforms.PLATFORMS for kind in ("ll", "s"))]:
        assert "mlinline_inliner_size_model" in (kept / name).read_text()
    source = ["--mlir", kept / "model.mlir", "--reference", generated[0] / host / package.REFERENCE]
    cli("generate", *source, "--out", tmp_path, "--platform", host)
    made, first = (out / host / package.OBJECT for out in (tmp_path, generated[0]))
    assert made.read_bytes() == first.read_bytes()


@pytest.mark.parametrize(
    ("widths", "shifts"), [((1, 1), (0,)), ((3000, 5, 1), (0, 62)), ((9, 300, 7, 1), (1, 16, 3))]
)
def test_policies_at_the_limits_of_the_format(widths, shifts, host, toolchain, tmp_path):
    rng = np.random.default_rng(1)

    def anything(dtype, *shape):
        limits = np.iinfo(dtype)
        return rng.choice(np.array([limits.min, limits.max, -3, 0, 1, 99], dtype), shape)

    layers = tuple(
        Layer(anything(np.int16, rows, columns), anything(np.int32, columns), shift)
        for rows, columns, shift in zip(widths, widths[1:], shifts, strict=False)
    )
    numbers = rng.integers(len(FEATURES), size=widths[0], dtype=np.int32)
    policy = Policy.of(Network(numbers, anything(np.int64, widths[0]), layers))
    model = sources.from_policy(policy, sources.Request(rows=1024), seed=0)
    # A frame over a page makes Windows' code call its stack probe.
    rows = generate.generate(
        model, tmp_path, platforms.select([host, "windows-amd64"]), toolchain, 2
    )
    assert [row.verified for row in rows] == ["run", "linked"]


def test_a_toolchain_without_mlir_gets_conda_forges(demo_policy, host, toolchain, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("clang", "clang++", "lld", "llvm-nm", "llvm-objdump"):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec "{toolchain.tool(name)}" "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    model = sources.load(sources.Request(policy=demo_policy), seed=0)
    bare = dataclasses.replace(toolchain, prefix=tmp_path)
    (row,) = generate.generate(model, tmp_path, platforms.select([host]), bare, jobs=1)
    assert row.verified == "run"
    assert package.read_provenance(tmp_path / host)["tools"]["mlir"] == "21.1.8"


def test_a_policy_with_no_bare_network_is_packaged_for_the_advisor(
    cli, demo_policy, host, tmp_path
):
    tuned = Policy.of(dataclasses.replace(Policy.load(demo_policy).bare, sites={7: 1}))
    tuned.save(tmp_path / "tuned")
    options = ["--policy", tmp_path / "tuned", "--out", tmp_path / "out"]
    assert "only the advisor" in cli.refusal("export", *options)
    assert not (tmp_path / "out").exists()
    rows = cli.json("generate", *options)["packages"]
    assert [row["verified"] for row in rows] == ["compiled"] * 6
    root = tmp_path / "out" / host
    assert package.followed(root).digest == tuned.digest and not (root / package.OBJECT).exists()
    assert package.read_provenance(root)["llvm_flags"] is None


def test_only_an_earlier_package_is_replaced(cli, generated, host, demo_policy, tmp_path):
    options = ["--policy", demo_policy, "--out", tmp_path, "--platform", host, "--rows=1024"]
    (tmp_path / host).mkdir()
    (tmp_path / host / "mine").touch()
    assert "is not a package" in cli.refusal("generate", *options)
    (tmp_path / host / "mine").rename(tmp_path / "mine")

    shutil.copytree(generated[0] / host, tmp_path / host, dirs_exist_ok=True)
    cli("generate", *options)
    assert len(Reference.load(tmp_path / host / package.REFERENCE).features) == 1024
    assert {path.name for path in tmp_path.iterdir()} == {host, "mine"}
