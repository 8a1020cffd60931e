"""A module on its way into a corpus."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from mlinline.corpus.skips import Skip, first_error
from mlinline.sandbox import Boundary
from mlinline.support import Limits, process


@dataclass(frozen=True)
class Unit:
    bitcode: bytes
    arguments: Sequence[str]  # -cc1's, for the backend.
    directory: Path  # What their paths are relative to.
    lto: str = ""  # The kind of link that it awaits: "thin", "full" or none.
    dropped: Sequence[str] = ()  # Flags that this Clang does not know.
    at_link: bool = False  # Its level of optimisation is the linker's.


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Each path below the folder that holds them all, numbered if it repeats."""
    normal = [os.path.normpath(path) for path in paths]
    top = os.path.commonpath(list({os.path.dirname(path) for path in normal}) or ["/"])
    seen: Counter[str] = Counter()
    names = []
    for path in normal:
        seen[path] += 1
        names.append(numbered(path[len(top) :].lstrip("/"), seen[path]))
    return names


def numbered(name: str, occurrence: int) -> str:
    return f"{name}~{occurrence}" if occurrence > 1 else name


def run_clang(
    argv: Sequence[str | Path],
    directory: Path | None = None,
    env: Mapping[str, str] | None = None,
    within: Boundary | None = None,
) -> None:
    """Run within the limits. Raises Skip, with a command that repeats a crash or a stall.

    By default it can write only in the folder of its output, which must be one of ours.
    """
    within = within or Boundary(Path(dict(pairwise(argv))["-o"]).parent)
    limits, env = Limits.chosen(), {**(env or {}), "LLVM_DISABLE_SYMBOLIZATION": "1"}
    done = process.attempt(argv, cwd=directory, limits=limits, env=env, within=within)
    if not done.returncode:
        return
    fault = limits.exhausted(done.stdout)
    if done.returncode == process.TIMED_OUT:
        fault = limits.too_slow
    elif not fault and done.returncode < 0:
        fault = "crashed"
    if fault:
        again = process.command_line([*argv, "-o", "/dev/null"], directory)
        raise Skip(f"Clang {fault}", f"$ {again}")
    raise Skip("does not compile", first_error(done.stdout))
