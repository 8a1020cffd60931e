"""What every command shares: options, progress, output and exit codes."""

import contextlib
import enum
import functools
import inspect
import json
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args

import typer

from mlinline.cli import outs
from mlinline.cli.overview import Overview
from mlinline.model import Policy, shipped
from mlinline.support import MlinlineError, Progress, files, plain, process, undertaker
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

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")]
OutFile = Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")]
PolicyOrShipped = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A policy file. Default: the shipped policy.")
]
CorpusFolder = Annotated[Path, typer.Argument(metavar="CORPUS", help="A corpus folder.")]
CmakeOptions = Annotated[
    list[str] | None, typer.Option(metavar="-DX=Y", help="An argument for CMake. Repeatable.")
]
Targets = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Build only this. Repeatable.")
]
Cutoff = Annotated[
    float, typer.Option(metavar="PERCENT", help="The share of a profile's counts that stays fast.")
]

_QUIET_S = 10
_T = TypeVar("_T")


class Lto(enum.StrEnum):
    FULL = "full"
    THIN = "thin"


class Pipeline(enum.StrEnum):
    OWN = "own"
    BEST = "best"


def policy_or_shipped(path: Path | None) -> Policy:
    return Policy.load(path) if path else shipped()


def chosen_policy(path: Path | None, lto: str | None, pipeline: Pipeline) -> Policy:
    """The policy that --policy and --pipeline name together. It must serve a build with `lto`."""
    policy = policy_or_shipped(path)
    if lto and lto not in policy.ltos:
        made_for = f"-flto={policy.ltos[0]}" if policy.ltos else "a build without LTO"
        raise MlinlineError(
            f"{path} was made for {made_for}, not for -flto={lto}. "
            "Train one on the build that has that flag, or leave out --policy."
        )
    for note in policy.notes:
        _TERMINAL.note(f"Note: {note}")
    return policy.without_plan() if pipeline is Pipeline.OWN else policy


def subcommands(name: str, purpose: str) -> typer.Typer:
    app.add_typer(
        group := typer.Typer(help=purpose, no_args_is_help=True, rich_markup_mode=None), name=name
    )
    return group


def split(line: str | None, option: str) -> list[str]:
    try:
        return shlex.split(line or "")
    except ValueError as error:
        raise MlinlineError(f"cannot split {option}: {error}. Quote it as for a shell.") from error


class _Terminal(Progress):
    """Progress on standard error: a live line on a terminal, an occasional one in a log."""

    def __init__(self) -> None:
        self.as_json = False  # Standard output is then one document, at the end.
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
        if not self.as_json:
            self.clear()
            print(text, flush=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()


_TERMINAL = _Terminal()


@dataclass(frozen=True)
class Result:
    data: object  # Printed with --json.
    text: str  # Printed without.
    ok: bool = True  # False exits with 1: a failed gate or a difference.


def _context(
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Cores to use. Default: all.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Seeds every random choice.")] = 0,
    llvm: Annotated[
        Path | None, typer.Option(metavar="PREFIX", help="The LLVM to use (or MLINLINE_LLVM).")
    ] = None,
) -> Context:
    return Context(jobs or process.default_jobs(), seed, llvm, _TERMINAL)


_JSON = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print the result as JSON.")],
)


def _maker(parameter: inspect.Parameter) -> Callable[..., object] | None:
    """A parameter of the type Annotated[T, f] stands for f's options, and gets f's result."""
    if parameter.annotation is Context:
        return _context
    return next(filter(inspect.isfunction, get_args(parameter.annotation)[1:]), None)


def _options(function: Callable[..., object]) -> Iterator[inspect.Parameter]:
    for each in inspect.signature(function).parameters.values():
        maker = _maker(each)
        yield from _options(maker) if maker else [each.replace(kind=each.KEYWORD_ONLY)]


def _call(function: Callable[..., _T], given: Mapping[str, object]) -> _T:
    own = inspect.signature(function).parameters.items()
    return function(**{n: _call(f, given) if (f := _maker(p)) else given[n] for n, p in own})


def command(
    name: str | None = None, group: typer.Typer = app, **settings: bool
) -> Callable[[Callable[..., Result]], None]:
    """Register a function that takes a Context and its own options, and returns a Result."""

    def register(function: Callable[..., Result]) -> None:
        @functools.wraps(function)
        def invoke(as_json: bool, **given: Any) -> None:
            undertaker.hire()
            _TERMINAL.as_json = as_json
            try:
                outs.require_harmless(function.__module__, function.__name__, given)
                with files.claimed(given["out"]) if given.get("out") else contextlib.nullcontext():
                    result = _call(function, given)
            except (MlinlineError, OSError) as error:
                message = str(error)
                if isinstance(error, OSError):
                    message += ". Check the path, its permissions and the free space."
                _TERMINAL.note(f"error: {message}")
                if as_json:
                    print(json.dumps({"error": message}))
                raise typer.Exit(2) from error
            except KeyboardInterrupt:
                _TERMINAL.note("Interrupted.")
                raise typer.Exit(130) from None
            _TERMINAL.clear()
            print(json.dumps(result.data, indent=2, default=plain) if as_json else result.text)
            raise typer.Exit(0 if result.ok else 1)

        parameters = [*{each.name: each for each in _options(function)}.values(), _JSON]
        invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {each.name: each.annotation for each in parameters}
        group.command(name, context_settings=settings)(invoke)

    return register
