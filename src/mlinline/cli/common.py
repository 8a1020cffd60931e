"""What every command does: the shared options, progress, output and exit codes."""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

from mlinline.cli.overview import Overview
from mlinline.support import MlinlineError, Progress, files, plain, process, watchdog
from mlinline.toolchain import Context

if TYPE_CHECKING:
    from rich.live import Live

app = typer.Typer(
    cls=Overview,
    help="Train an inlining-for-size model for a stock Clang, and prove it on the linked program.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_QUIET_S = 10


def subcommands(name: str, purpose: str) -> typer.Typer:
    group = typer.Typer(help=purpose, no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name=name)
    return group


class _Terminal(Progress):
    """Progress on standard error: a live line on a terminal, an occasional one in a log."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json  # Standard output is then one document, at the end.
        self._live: Live | None = None
        self._printed_at = time.monotonic()

    def note(self, text: str) -> None:
        self.clear()
        print(text, file=sys.stderr, flush=True)
        self._printed_at = time.monotonic()

    def status(self, text: str) -> None:
        if sys.stderr.isatty():
            from rich import console, live  # Late: a build's log never needs them.

            self._live = self._live or live.Live(
                console=console.Console(stderr=True, markup=False, highlight=False),
                transient=True,
                redirect_stdout=False,
            )
            self._live.update(text)
            self._live.start()
        elif time.monotonic() - self._printed_at > _QUIET_S:
            self.note(text)

    def result(self, text: str) -> None:
        if not self._as_json:
            self.clear()
            print(text, flush=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()


@dataclass(frozen=True)
class Result:
    data: object  # Printed with --json.
    text: str  # Printed without.
    ok: bool = True  # False exits with 1: a failed gate or a difference.


class Invocation(typer.Context):
    obj: Context  # Made from --jobs, --seed and --llvm.


_shared = typer.Typer(add_completion=False)


@_shared.command()
def _shared_options(
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="How many cores to use. Default: all.")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of every random choice.")] = 0,
    llvm: Annotated[
        Path | None, Option(metavar="PREFIX", help="The LLVM to use. Default: $MLINLINE_LLVM.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Declares the options that `Command` adds."""


SHARED_OPTIONS = typer.main.get_command(_shared).params


class Command(TyperCommand):
    """A command that also takes the shared options, and whose function returns a Result.

    It holds --out against other runs, calls the function with a Context in `ctx.obj`, and prints
    the Result. Bad input becomes one message and the exit code 2.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params += SHARED_OPTIONS

    def invoke(self, ctx: Any) -> None:
        jobs, seed, llvm, as_json = map(ctx.params.pop, ("jobs", "seed", "llvm", "as_json"))
        terminal = _Terminal(as_json)
        prefix = None if llvm is None else Path(llvm)
        ctx.obj = Context(jobs or process.default_jobs(), seed, prefix, terminal)
        watchdog.start()
        try:
            if (out := ctx.params.get("out")) is not None:
                ctx.with_resource(files.claimed(Path(out)))
            result = super().invoke(ctx)
        except (MlinlineError, OSError) as error:
            message = str(error)
            if isinstance(error, OSError):
                message += ". Check the path, its permissions and the free space."
            terminal.note(f"error: {message}")
            if as_json:
                print(json.dumps({"error": message}))
            raise typer.Exit(2) from error
        except KeyboardInterrupt:
            terminal.note("Interrupted.")
            raise typer.Exit(130) from None
        terminal.clear()
        print(json.dumps(result.data, indent=2, default=plain) if as_json else result.text)
        raise typer.Exit(0 if result.ok else 1)
