"""The `diff` commands."""

from pathlib import Path
from typing import Annotated

import typer

from mlinline.cli.common import CorpusFolder, Out, Result, app, command
from mlinline.corpus import extract
from mlinline.support import files
from mlinline.support.outputs import require_outside
from mlinline.toolchain.context import Context

group = typer.Typer(
    help="Record the code generated for a corpus, and compare with the record.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(group, name="diff")

Followed = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Follow this policy. Default: plain Clang.")
]
Package = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Follow this package's compiled model.")
]
Clang = Annotated[
    str | None, typer.Option(metavar="PROGRAM", help="Compile with this Clang, without a plugin.")
]
ClangArguments = Annotated[
    list[str] | None, typer.Option(metavar="WORD", help="Add to `clang -cc1`. Repeatable.")
]


@command("baseline", group)
def record(
    context: Context,
    corpus: CorpusFolder,
    out: Out,
    policy: Followed = None,
    package: Package = None,
    clang: Clang = None,
    clang_arg: ClangArguments = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier baseline.")] = False,
) -> Result:
    """Record the code generated for a corpus."""
    from mlinline.diff import baseline
    from mlinline.flows import generators

    loaded = extract.load(corpus, context.toolchain)
    baseline.require_free(out, force)
    require_outside(out, corpus, policy, package)
    generator = generators.choose(
        context.toolchain, policy, package, clang, clang_arg or (), context.progress
    )
    made = baseline.record(loaded, generator, out, context.jobs, context.progress)
    failing = {name: code.failure for name, code in made.modules.items() if code.failure}
    count = len(made.modules) - len(failing)
    lines = [f"{name} does not compile: {why}" for name, why in failing.items()]
    data = {"baseline": str(made.root), "modules": count, "failing": failing, **made.description}
    return Result(data, "\n".join([*lines, f"Recorded {count} modules in {out}"]))


@command("check", group)
def check(
    context: Context,
    corpus: CorpusFolder,
    recorded: Annotated[
        Path, typer.Option("--baseline", metavar="DIR", help="What `diff baseline` wrote.")
    ],
    policy: Followed = None,
    package: Package = None,
    clang: Clang = None,
    clang_arg: ClangArguments = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the whole assembly diff here.")
    ] = None,
) -> Result:
    """Say which modules and functions differ from a baseline. Exits with 1 if any does."""
    from mlinline.diff import baseline, compare, report
    from mlinline.flows import generators

    loaded, old = extract.load(corpus, context.toolchain), baseline.Baseline.load(recorded)
    generator = generators.choose(
        context.toolchain, policy, package, clang, clang_arg or (), context.progress
    )
    found = compare.compare(loaded, generator, old, context.jobs, context.progress)
    if patch:
        files.write_bytes(patch, report.patch(found).encode(errors="backslashreplace"))
    sides = {"baseline": old.description, "current": generator.description}
    text = report.text(found, sides, context.toolchain)
    return Result(report.data(found) | sides, text, not found.differences)
