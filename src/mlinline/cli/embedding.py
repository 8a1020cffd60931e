"""Commands that make a model ready for LLVM's own build."""

from pathlib import Path
from typing import Annotated

import typer

from mlinline.aot import platforms, reference
from mlinline.cli.common import Out, PolicyFile, Result, command
from mlinline.model.policy import Policy
from mlinline.support.outputs import require_outside
from mlinline.toolchain.context import Context


def _file(explanation: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="FILE", help=explanation)
    return option


TraceFile = Annotated[Path | None, _file("Test on this trace's real call sites too.")]
Rows = Annotated[
    int | None,
    typer.Option(
        min=reference.MIN_ROWS,
        max=reference.MAX_ROWS,
        metavar="N",
        help=f"Inputs to test on. Default: {reference.DEFAULT_ROWS}.",
    ),
]
Python = Annotated[
    str | None, typer.Option(metavar="PROGRAM", help="A Python that has the framework.")
]


@command()
def generate(
    context: Context,
    out: Out,
    policy: Annotated[Path | None, _file("Compile a policy.safetensors.")] = None,
    mlir: Annotated[Path | None, _file("Compile an MLIR function. Needs --reference.")] = None,
    torch: Annotated[
        str | None,
        typer.Option(metavar="FILE:FUNCTION", help="Compile the PyTorch module that it returns."),
    ] = None,
    expected: Annotated[
        Path | None,
        typer.Option("--reference", metavar="FILE", help="An .npz of features and outputs."),
    ] = None,
    platform: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"Repeatable. Default: {', '.join(platforms.PLATFORMS)}."
        ),
    ] = None,
    trace: TraceFile = None,
    rows: Rows = None,
    python: Python = None,
    keep_intermediates: Annotated[
        bool, typer.Option("--keep-intermediates", help="Keep MLIR, LLVM IR and assembly.")
    ] = False,
) -> Result:
    """Compile a model into packages that LLVM's build embeds, and verify each."""
    from mlinline.aot import generate as generating
    from mlinline.aot import sources

    targets = platforms.select(platform or ())
    for target in targets:
        require_outside(out / target.name, policy, trace)
    request = sources.Request(policy, mlir, torch, expected, trace, rows, python)
    model = sources.load(request, context.seed)
    packages = generating.generate(
        model, out, targets, context.toolchain, context.jobs, context.progress, keep_intermediates
    )
    passed = all(row.path for row in packages)
    lines = [
        f"{row.platform:<15}{row.bytes:>9,} bytes  {row.verified:<8}{row.detail}"
        for row in packages
    ]
    lines.append(f"The packages are in {out}" if passed else "FAILED: no package was written")
    return Result({"passed": passed, "packages": packages}, "\n".join(lines), passed)


@command()
def export(
    context: Context,
    policy: PolicyFile,
    out: Out,
    trace: TraceFile = None,
    rows: Rows = None,
    python: Python = None,
) -> Result:
    """Write a policy as a SavedModel and as TFLite, and verify both. Needs TensorFlow."""
    from mlinline.aot import export as exporting

    require_outside(out, policy, trace)
    report = exporting.export(Policy.load(policy), out, python, trace, rows, context.seed)
    lines = [
        f"{name}: {count} mismatches in {report.rows} rows"
        for name, count in report.mismatches.items()
    ]
    lines.append(f"The model is in {out}" if report.passed else "FAILED: nothing was written")
    return Result(report, "\n".join(lines), report.passed)
