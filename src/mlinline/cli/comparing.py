"""The `diff` commands."""

from pathlib import Path
from typing import Annotated

import typer

from mlinline.cli.common import CorpusFolder, Out, Result, command, subcommands
from mlinline.corpus import extract
from mlinline.diff import baseline, compare, report
from mlinline.diff.codegen import Generator
from mlinline.flows import generators
from mlinline.support import files, require_outside
from mlinline.toolchain import Context

group = subcommands("diff", "Record the code generated for a corpus, and compare with the record.")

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


def _generator(
    context: Context,
    policy: Followed = None,
    package: Package = None,
    clang: Clang = None,
    clang_arg: ClangArguments = None,
) -> Generator:
    arguments = policy, package, clang, clang_arg or ()
    return generators.choose(context.toolchain, *arguments, context.progress)


@command("baseline", group)
def record(
    context: Context,
    corpus: CorpusFolder,
    out: Out,
    generator: Annotated[Generator, _generator],
    policy: Followed = None,
    package: Package = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier baseline.")] = False,
) -> Result:
    """Record the code generated for a corpus."""
    loaded = extract.load(corpus, context.toolchain)
    baseline.require_free(out, force)
    require_outside(out, corpus, policy, package)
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
    generator: Annotated[Generator, _generator],
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the whole assembly diff here.")
    ] = None,
) -> Result:
    """Say which modules and functions differ from a baseline. Exits with 1 if any does."""
    loaded, old = extract.load(corpus, context.toolchain), baseline.Baseline.load(recorded)
    found = compare.compare(loaded, generator, old, context.jobs, context.progress)
    if patch:
        files.write_bytes(patch, report.patch(found).encode(errors="backslashreplace"))
    sides = {"baseline": old.description, "current": generator.description}
    text = report.text(found, sides, context.toolchain)
    return Result(report.data(found) | sides, text, not found.differences)
