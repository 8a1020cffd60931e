"""The command line. Each command parses, calls the library and prints.

Commands import what they need when they run, so that `--help` and `flags` never load JAX.
"""

import gc
import signal

from mlinline.cli import comparing, embedding, inspecting, profiling, setup, stages
from mlinline.cli.common import app

__all__ = ["comparing", "embedding", "inspecting", "main", "profiling", "setup", "stages"]


def main() -> None:
    # Like Ctrl-C, so that workers and scratch folders are cleaned up on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    gc.freeze()  # The imports' objects stay, and sweeping them takes longer than many commands.
    app(prog_name="mlinline")
