"""Models that users bring: MLIR and PyTorch."""

import numpy as np
import pytest

from mlinline import FEATURES, MlinlineError
from mlinline.aot import generate, package, platforms, reference, sources
from mlinline.aot.reference import Reference

COST = FEATURES.index("cost_estimate")
ROWS = reference.inputs(1024, seed=0)
CHEAP = ROWS[:, COST] < 5

BY_HAND = f"""
func.func private @below(%a: i64, %b: i64) -> i64 {{
  %less = arith.cmpi slt, %a, %b : i64
  %wide = arith.extui %less : i1 to i64
  return %wide : i64
}}
func.func @main(%features: tensor<38xi64>) -> tensor<1xi64> {{
  %at = arith.constant {COST} : index
  %five = arith.constant 5 : i64
  %cost = tensor.extract %features[%at] : tensor<38xi64>
  %cheap = func.call @below(%cost, %five) : (i64, i64) -> i64
  %result = tensor.from_elements %cheap : tensor<1xi64>
  return %result : tensor<1xi64>
}}
"""
TOSA = """
func.func @"in tosa"(%x: tensor<1x38xi64> {ml_program.identifier = "x"})
    -> (tensor<1x1xi64> {ml_program.identifier = "y"}) {
  %top = tosa.reduce_max %x {axis = 1 : i32} : (tensor<1x38xi64>) -> tensor<1x1xi64>
  return %top : tensor<1x1xi64>
}
"""
STRIDED = """
func.func @odd(%x: tensor<38xi64>) -> tensor<19xi64> {
  %odd = tensor.extract_slice %x[1] [19] [2] : tensor<38xi64> to tensor<19xi64>
  return %odd : tensor<19xi64>
}
"""
HEAP = """
func.func @main(%x: tensor<38xi64>) -> tensor<1xi64> {
  %c0 = arith.constant 0 : index
  %n = tensor.extract %x[%c0] : tensor<38xi64>
  %size = arith.index_cast %n : i64 to index
  %room = tensor.empty(%size) : tensor<?xi64>
  %full = linalg.fill ins(%n : i64) outs(%room : tensor<?xi64>) -> tensor<?xi64>
  %first = tensor.extract_slice %full[0] [1] [1] : tensor<?xi64> to tensor<1xi64>
  return %first : tensor<1xi64>
}
"""
UNDEFINED = "func.func private @below(i64, i64) -> i64\n" + BY_HAND[BY_HAND.index("func.func @m") :]


@pytest.fixture
def source(tmp_path):
    def write(mlir, outputs):
        (tmp_path / "m.mlir").write_text(mlir)
        np.savez_compressed(tmp_path / "r.npz", features=ROWS, outputs=outputs)
        return tmp_path / "m.mlir", tmp_path / "r.npz"

    return write


@pytest.fixture
def compile_mlir(source, host, toolchain, tmp_path):
    def run(mlir, outputs, **options):
        path, expected = source(mlir, outputs)
        model = sources.load(sources.Request(mlir=path, reference=expected), seed=0)
        targets = platforms.select([host])
        return vars(generate.generate(model, tmp_path / "out", targets, toolchain, 1, **options)[0])

    return run


@pytest.mark.parametrize(
    ("mlir", "outputs"),
    [
        (BY_HAND, CHEAP),
        ("\ufeff" + BY_HAND.replace("\n", "\r\n"), CHEAP),
        (TOSA, ROWS.max(axis=1)),
        (STRIDED, ROWS[:, 1::2]),
    ],
    ids=["by hand", "saved on Windows", "tosa", "strided copy"],
)
def test_an_mlir_source_is_compiled_and_run(compile_mlir, mlir, outputs):
    assert compile_mlir(mlir, outputs)["detail"] == "0 mismatches in 1024 rows, natively"


def test_one_wrong_output_fails_and_no_package_is_written(cli, source, host, tmp_path):
    path, expected = source(BY_HAND, CHEAP ^ (np.arange(len(ROWS)) == 700))
    options = ["--mlir", path, "--reference", expected, "--out", tmp_path / "out"]
    report = cli.json("generate", *options, "--platform", host, "--platform=windows-arm64", code=1)
    assert [row["verified"] for row in report["packages"]] == ["failed", "linked"]
    assert "row 700" in report["packages"][0]["detail"]
    assert not (tmp_path / "out").exists()


def test_a_model_that_needs_more_than_the_c_library_fails(compile_mlir):
    row = compile_mlir(UNDEFINED, CHEAP)
    assert row["verified"] == "failed" and "needs below" in row["detail"]


@pytest.mark.parametrize(
    ("mlir", "message"),
    [
        ("func.func @main(", r"cannot compile .*m\.mlir(?s:.*)model.mlir:1:"),
        ("", "one public function.* It has: none"),
        (BY_HAND.replace("private ", ""), "It has: @below.*; @main"),
        (BY_HAND.replace("38x", "40x"), r"It has: @main\(%arg0: tensor<40xi64>"),
        (HEAP, "on the heap"),
        (STRIDED, "returns 19 values for a row, and its reference has 1"),
    ],
    ids=["syntax", "empty", "two functions", "signature", "heap", "another reference"],
)
def test_bad_mlir_is_refused_and_its_intermediates_are_kept(compile_mlir, mlir, message, tmp_path):
    with pytest.raises(MlinlineError, match=message):
        compile_mlir(mlir, CHEAP, keep_intermediates=True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["intermediates"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy=p", "--torch=m.py:f"], "--policy and --torch each name a model"),
        (["--policy=p", "--reference=r"], "--reference goes with --mlir, not with --policy"),
        (["--mlir=m", "--trace=t"], "--trace goes with --policy or --torch"),
        (["--mlir", __file__], "--mlir needs --reference"),
        (["--mlir=absent", "--reference=r"], "no MLIR file at absent"),
        (["--torch=m.py"], "names no loader"),
        (["--torch=absent.py:f"], "no Python file at absent.py"),
        ([f"--torch={__file__}:f", "--python=absent"], "tools/install_extras.py torch"),
        (["--policy=p", "--platform=amiga"], "no platform 'amiga'"),
    ],
)
def test_conflicting_or_incomplete_sources_are_refused(cli, options, message, tmp_path):
    assert message in cli.refusal("generate", *options, "--out", tmp_path / "out")


NETWORK = """
import torch

class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.last = torch.nn.Linear(76, 32), torch.nn.Linear(32, 1, bias=False)

    def score(self, features):
        x = features.float()
        return self.last(self.hidden(torch.cat([torch.log1p(x.abs()), x.sign()])).tanh())

    def forward(self, features):
        return self.score(features) > self.score(features.flip(0))

def load():
    torch.manual_seed(5)
    return Network()

def without_decision():
    return torch.nn.Sequential(torch.nn.Identity())

def broken():
    open("absent.pt")
"""


@pytest.mark.long
def test_a_pytorch_module_is_compiled_and_matches_pytorch(
    cli, python_with, host, demo_trace, tmp_path
):
    (tmp_path / "net.py").write_text(NETWORK)
    options = ["--torch", f"{tmp_path}/net.py:load", "--python", python_with("torch")]
    report = cli.json(
        "generate", *options, "--trace", demo_trace, "--rows=2048", "--out", tmp_path / "out"
    )
    rows = {row["platform"]: row for row in report["packages"]}
    assert rows.pop(host)["detail"] == "0 mismatches in 2048 rows, natively"
    assert {row["verified"] for row in rows.values()} == {"linked"}
    assert 0.05 < Reference.load(tmp_path / "out" / host / package.REFERENCE).outputs.mean() < 0.95
    assert {path.name for path in tmp_path.iterdir()} == {"net.py", "out"}


@pytest.mark.parametrize(
    ("function", "message"),
    [("without_decision", "returned torch.int64 [38]"), ("broken", "net.py:24: FileNotFoundError")],
)
@pytest.mark.long
def test_a_bad_loader_is_refused(cli, python_with, function, message, tmp_path):
    (tmp_path / "net.py").write_text(NETWORK)
    options = ["--torch", f"{tmp_path}/net.py:{function}", "--python", python_with("torch")]
    assert message in cli.refusal("generate", *options, "--out", tmp_path / "out")
