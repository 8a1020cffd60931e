"""The `diff` commands."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mlinline.cli import options, outs
from mlinline.cli.common import Command, Invocation, Result, subcommands
from mlinline.corpus import extract
from mlinline.diff import baseline, compare, report
from mlinline.flows import generators
from mlinline.support import files, require_outside

group = subcommands("diff", "Record the code generated for a corpus, and compare with the record.")

Followed = Annotated[
    Path | None, Option(metavar="FILE", help="Follow this policy. Default: plain Clang.")
]
Package = Annotated[
    Path | None, Option(metavar="DIR", help="Follow this package's compiled model.")
]
Clang = Annotated[
    str | None, Option(metavar="PROGRAM", help="Compile with this Clang, without a plugin.")
]
ClangArguments = Annotated[
    list[str] | None, Option(metavar="WORD", help="An argument for `clang -cc1`. Repeatable.")
]


@group.command("baseline", cls=Command)
def record(
    ctx: Invocation,
    corpus: options.Corpus,
    out: options.Out,
    policy: Followed = None,
    package: Package = None,
    clang: Clang = None,
    clang_arg: ClangArguments = None,
    force: Annotated[bool, Option("--force", help="Replace an earlier baseline.")] = False,
) -> Result:
    """Record the code generated for a corpus."""
    outs.declare(out, outs.BASELINE, corpus, policy, package, ctx.obj.llvm)
    generator = generators.choose(ctx.obj, policy, package, clang, clang_arg or ())
    loaded = extract.load(corpus, ctx.obj.toolchain)
    baseline.require_free(out, force)
    require_outside(out, corpus, policy, package)
    made = baseline.record(loaded, generator, out, ctx.obj.jobs, ctx.obj.progress)
    failing = {name: code.failure for name, code in made.modules.items() if code.failure}
    count = len(made.modules) - len(failing)
    lines = [f"{name} does not compile: {why}" for name, why in failing.items()]
    data = {"baseline": str(made.root), "modules": count, "failing": failing, **made.description}
    return Result(data, "\n".join([*lines, f"Recorded {count} modules in {out}"]))


@group.command("check", cls=Command)
def check(
    ctx: Invocation,
    corpus: options.Corpus,
    recorded: Annotated[
        Path, Option("--baseline", metavar="DIR", help="A folder from `diff baseline`.")
    ],
    policy: Followed = None,
    package: Package = None,
    clang: Clang = None,
    clang_arg: ClangArguments = None,
    patch: Annotated[
        Path | None, Option(metavar="FILE", help="Write the whole assembly diff here.")
    ] = None,
) -> Result:
    """Say which modules and functions differ from a baseline. Exits with 1 if any does."""
    generator = generators.choose(ctx.obj, policy, package, clang, clang_arg or ())
    loaded, old = extract.load(corpus, ctx.obj.toolchain), baseline.Baseline.load(recorded)
    found = compare.compare(loaded, generator, old, ctx.obj.jobs, ctx.obj.progress)
    if patch:
        files.write_bytes(patch, report.patch(found).encode(errors="backslashreplace"))
    sides = {"baseline": old.description, "current": generator.description}
    text = report.text(found, sides, ctx.obj.toolchain)
    return Result(report.data(found) | sides, text, not found.differences)
