"""Commands that make a model ready for LLVM's own build, or put it into a Clang."""

import enum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mlinline.aot import platforms, reference
from mlinline.cli.common import Out, PolicyOrShipped, Result, command, policy_or_shipped
from mlinline.support.outputs import require_outside
from mlinline.toolchain.context import Context


class Route(enum.StrEnum):
    TENSORFLOW = "tensorflow"
    TOSA = "tosa"
    CPP = "cpp"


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
    policy: PolicyOrShipped = None,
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
    """Make packages that build a model and its advisor into LLVM, and verify each."""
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
        f"{row.platform:<15}{row.bytes:>9,} bytes  {row.verified:<10}{row.detail}"
        for row in packages
    ]
    lines.append(f"The packages are in {out}" if passed else "FAILED: no package was written")
    return Result({"passed": passed, "packages": packages}, "\n".join(lines), passed)


@command()
def embed(
    context: Context,
    llvm_source: Annotated[
        Path, typer.Option(metavar="DIR", help="The llvm-project of the LLVM's own release.")
    ],
    out: Out,
    policy: PolicyOrShipped = None,
    package: Annotated[
        Path | None, typer.Option(metavar="DIR", help="This machine's package, from `generate`.")
    ] = None,
) -> Result:
    """Make a Clang and an lld that have a model and the safety rules inside."""
    from mlinline.aot import embed as embedding

    made = embedding.embed(embedding.load(policy, package), llvm_source, out, context)
    return Result(made, f"Compile and link with {made.clang} {made.flags}")


@command()
def export(
    context: Context,
    out: Out,
    policy: PolicyOrShipped = None,
    trace: TraceFile = None,
    rows: Rows = None,
    python: Python = None,
    route: Annotated[
        Route, typer.Option("--format", help="tosa and cpp need no TensorFlow.")
    ] = Route.TENSORFLOW,
) -> Result:
    """Write a policy as a SavedModel and TFLite, or for LLVM_MLGO_MODELS, and verify it."""
    from mlinline.aot import export as exporting
    from mlinline.aot import tosa

    require_outside(out, policy, trace)
    is_tosa, rows = route is Route.TOSA, rows or reference.DEFAULT_ROWS
    write = {
        Route.TENSORFLOW: partial(exporting.as_tensorflow, python),
        Route.TOSA: partial(exporting.as_tosa, context),
        Route.CPP: partial(exporting.as_header, context),
    }[route]
    report = exporting.export(policy_or_shipped(policy), out, write, trace, rows, context.seed)
    lines = [
        f"{name}: {count} mismatches in {report.rows} rows"
        for name, count in report.mismatches.items()
    ]
    if is_tosa:
        lines.append(f"The check leaves out these passes of LLVM's: {', '.join(tosa.NOT_RUN)}")
    lines.append(f"The model is in {out}" if report.passed else "FAILED: nothing was written")
    return Result(report, "\n".join(lines), report.passed)
