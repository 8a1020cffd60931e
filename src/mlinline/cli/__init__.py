"""The command line. Each command parses, calls the library and prints.

Commands import what they need when they run, so that `--help` and `flags` never load JAX.
"""

import gc
import importlib
import signal
import sys
from typing import Annotated

import typer
from typer import Option

import mlinline
from mlinline.cli.common import app

# Those that a build runs come first, since the rest is then never imported.
_MODULES = ("setup", "stages", "embedding", "inspecting", "comparing", "profiling")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"mlinline {mlinline.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def loaded(wanted: str = "") -> typer.Typer:
    """The program, with the command `wanted`, or if there is no such one with all of them."""
    for name in _MODULES:
        importlib.import_module(f"{__name__}.{name}")
        names = [each.callback.__name__ for each in app.registered_commands if each.callback]
        if wanted in ("--version", *names):
            break
    return app


def main() -> None:
    # Like Ctrl-C, so that workers and scratch folders are cleaned up on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    # The imports' objects stay, and sweeping them takes longer than many commands.
    gc.disable()
    program = loaded(sys.argv[1] if len(sys.argv) > 1 else "")
    gc.freeze()
    gc.enable()
    program(prog_name="mlinline")
