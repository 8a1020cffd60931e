"""Runs a recorded step again, on programs that were made anew."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from mlinline.builds.mirror import Mirror
from mlinline.builds.recording import Command
from mlinline.support import MlinlineError, process

_TIMEOUT_S = 3600


def run(step: Command, contents: Mapping[str, Path], scratch: Path) -> Path:
    """Return its output. It runs as it was written, and finds `contents` under their old names."""
    mirror = Mirror(scratch, step, {})
    for name, content in contents.items():
        # A copy, since it may be edited in place. It may also be a script.
        mirror.write(name, content.read_bytes()).chmod(0o755)
    within, output = mirror.boundary.with_layer(), mirror.place(step.output)
    if not output.exists():  # Or a tool that finds the old one up to date would write nothing.
        within.as_layer().hide(mirror.original(str(output)))
    folder = step.directory if Path(step.directory).is_dir() else mirror.directory
    done = process.attempt(
        step.argv, cwd=Path(folder), env=step.env, timeout_s=_TIMEOUT_S, within=within
    )
    if done.returncode or not output.is_file():
        fault = f"exits with {done.returncode}" if done.returncode else "does not write it"
        raise MlinlineError(
            f"cannot make {step.name or step.output} again, so there is no verdict: the build's "
            f"step after the link {fault}. Check that its tools, files and variables are as when "
            f"it was recorded.\n  $ {shlex.join(step.argv)[:2000]}\n{process.tail(done.stdout)}"
        )
    return output
