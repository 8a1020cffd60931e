"""What the benchmarks share with each other, with the long checks and with the training set."""

import argparse
import json
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mlinline.support import Progress, files
from mlinline.toolchain import Context

MLINLINE = (sys.executable, "-m", "mlinline")


class _Log(Progress):
    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


LOG = _Log()
CONTEXT = Context(progress=LOG)


def parser_for(doc: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)


def mlinline(*words: str | Path) -> Any:
    """What the command prints with --json. A failed gate is a result, and any other error exits."""
    done = subprocess.run([*MLINLINE, *words, "--json"], stdout=subprocess.PIPE)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"`mlinline {words[0]}` failed: see above.")
    return json.loads(done.stdout)


def record(command: list[str | Path], folder: Path, out: Path) -> None:
    """Run a build's command in `folder`, and write its recording to `out`."""
    argv: list[str | Path] = [*MLINLINE, "record", "--out", out, "--", *command]
    if subprocess.call(argv, cwd=folder, stdout=sys.stderr):
        sys.exit(f"The build in {folder} failed: see above.")


def kept(file: Path, measure: Callable[[], object]) -> Any:
    """The result that an earlier run left in `file`, or else a new one."""
    if not file.exists():
        files.write_json(file, measure())
    return json.loads(file.read_text())


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
