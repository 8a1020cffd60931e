"""Commands that make a model ready for LLVM's own build, or put it into a Clang."""

import enum
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from mlinline.aot import platforms, reference
from mlinline.cli import options
from mlinline.cli.common import Command, Invocation, Result, app
from mlinline.flows import policies
from mlinline.support.outputs import require_outside


class Form(enum.StrEnum):
    TENSORFLOW = "tensorflow"
    TOSA = "tosa"
    CPP = "cpp"


TraceFile = Annotated[
    Path | None, Option(metavar="FILE", help="Test on this trace's real call sites too.")
]
Rows = Annotated[
    int | None,
    Option(
        min=reference.MIN_ROWS,
        max=reference.MAX_ROWS,
        metavar="N",
        help=f"How many inputs to test on. Default: {reference.DEFAULT_ROWS}.",
    ),
]
Python = Annotated[
    str | None, Option(metavar="PROGRAM", help="A Python that has PyTorch or TensorFlow.")
]


@app.command(cls=Command)
def generate(
    ctx: Invocation,
    out: options.Out,
    policy: options.Policy = None,
    mlir: Annotated[
        Path | None, Option(metavar="FILE", help="Compile an MLIR function. Needs --reference.")
    ] = None,
    torch: Annotated[
        str | None,
        Option(metavar="FILE:FUNCTION", help="Compile the PyTorch module that this returns."),
    ] = None,
    expected: Annotated[
        Path | None,
        Option("--reference", metavar="FILE", help="An .npz of `features` and `outputs`."),
    ] = None,
    platform: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"One of {', '.join(platforms.PLATFORMS)}. Default: all."),
    ] = None,
    trace: TraceFile = None,
    rows: Rows = None,
    python: Python = None,
    keep_intermediates: Annotated[
        bool, Option("--keep-intermediates", help="Keep MLIR, LLVM IR and assembly.")
    ] = False,
) -> Result:
    """Make packages that build a model and its advisor into LLVM, and verify each."""
    from mlinline.aot import generate as generating
    from mlinline.aot import sources

    targets = platforms.select(platform or ())
    for target in targets:
        require_outside(out / target.name, policy, trace)
    request = sources.Request(policy, mlir, torch, expected, trace, rows, python)
    model = sources.load(request, ctx.obj.seed)
    packages = generating.generate(
        model, out, targets, ctx.obj.toolchain, ctx.obj.jobs, ctx.obj.progress, keep_intermediates
    )
    passed = all(row.path for row in packages)
    lines = [
        f"{row.platform:<15}{row.bytes:>9,} bytes  {row.verified:<10}{row.detail}"
        for row in packages
    ]
    lines.append(f"The packages are in {out}" if passed else "FAILED: no package was written")
    return Result({"passed": passed, "packages": packages}, "\n".join(lines), passed)


@app.command(cls=Command)
def embed(
    ctx: Invocation,
    llvm_source: Annotated[
        Path, Option(metavar="DIR", help="An llvm-project checkout of your LLVM's release.")
    ],
    out: options.Out,
    policy: options.Policy = None,
    package: Annotated[
        Path | None, Option(metavar="DIR", help="This machine's package, from `generate`.")
    ] = None,
) -> Result:
    """Make a Clang and an lld that have a model and the safety rules inside."""
    from mlinline.aot import embed as embedding

    made = embedding.embed(embedding.load(policy, package), llvm_source, out, ctx.obj)
    return Result(made, f"Compile and link with {made.clang} {made.flags}")


@app.command(cls=Command)
def export(
    ctx: Invocation,
    out: options.Out,
    policy: options.Policy = None,
    trace: TraceFile = None,
    rows: Rows = None,
    python: Python = None,
    form: Annotated[
        Form, Option("--format", help="What to write. `tosa` and `cpp` need no TensorFlow.")
    ] = Form.TENSORFLOW,
) -> Result:
    """Write a policy as a SavedModel and TFLite, or for LLVM_MLGO_MODELS, and verify it."""
    from mlinline.aot import export as exporting
    from mlinline.aot import tosa

    require_outside(out, policy, trace)
    is_tosa, rows = form is Form.TOSA, rows or reference.DEFAULT_ROWS
    write = {
        Form.TENSORFLOW: partial(exporting.as_tensorflow, python),
        Form.TOSA: partial(exporting.as_tosa, ctx.obj),
        Form.CPP: partial(exporting.as_header, ctx.obj),
    }[form]
    report = exporting.export(policies.load(policy), out, write, trace, rows, ctx.obj.seed)
    lines = [
        f"{name}: {count} mismatches in {report.rows} rows"
        for name, count in report.mismatches.items()
    ]
    if is_tosa:
        lines.append(f"The check leaves out these passes of LLVM's: {', '.join(tosa.NOT_RUN)}")
    lines.append(f"The model is in {out}" if report.passed else "FAILED: nothing was written")
    return Result(report, "\n".join(lines), report.passed)
