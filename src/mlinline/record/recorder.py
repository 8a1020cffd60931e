"""Runs a user's build, and keeps its compiles and links as they happen."""

import contextlib
import os
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from mlinline.record import recording, selection
from mlinline.record.observed import Files
from mlinline.record.recording import Command, Recording
from mlinline.record.watcher import Watcher
from mlinline.sandbox import Boundary, seal, tracer
from mlinline.sandbox.leftovers import Leftovers
from mlinline.sandbox.seal import Seal
from mlinline.support import MlinlineError, files, outputs, process
from mlinline.toolchain import llvm


def _nothing_seen(watcher: Watcher) -> str:
    programs, other = watcher.programs, watcher.other_compiler
    if os.path.basename(other) in ("cc1", "cc1plus"):
        cure = "It compiles with GCC: choose Clang, as with CC=clang CXX=clang++, and clean it."
    elif programs & {"sccache", "distcc", "icecc", "bazel", "bazel-real", "docker", "podman"}:
        cure = (
            "A server, a container or another machine may have done the work: turn off sccache "
            "and distcc, give Bazel --batch, or record from inside the container. Then clean it."
        )
    elif watcher.compiles:
        cure = "Clang ran, but the build left no object or program. Record one that keeps them."
    elif os.path.basename(other) == "ccache":
        cure = "ccache answered in Clang's place: turn it off, and clean the build."
    elif other:
        cure = (
            f"It compiles with {other}, and mlinline can follow only a program that is named "
            "clang, even if another one has Clang inside. Choose Clang itself, as with "
            "CC=clang CXX=clang++, and clean the build."
        )
    else:
        cure = (
            "If it is up to date, clean it first, as with `make clean`. If a server or a sandbox "
            "did the work, turn that off."
        )
    return f"the build compiled nothing with Clang that could be kept. {cure}"


def record(
    argv: Sequence[str | Path],
    out: Path,
    top: Path | None,
    output: IO[bytes] | None = None,
    within: Boundary | None = None,
) -> Recording:
    """Run the build, whose messages go to `output` or else to standard error.

    Programs are named from the folder `top`, by default the current one or that which has them
    all. Raises BuildFailed, or another MlinlineError.
    """
    outputs.require_replaceable(out, recording.is_recording, "a recording", recording.FILES)
    outputs.require_outside(out, Path.cwd())
    # A cache would answer in Clang's place, and __TIME__ must be the same in a replay.
    env = {"SOURCE_DATE_EPOCH": str(int(time.time())), **os.environ, "CCACHE_DISABLE": "1"}
    env |= within.env if within else {}
    layer = within.as_layer() if within else None
    sealed = Seal(layer) if layer and within and not within.may_reach_out else None
    log = (output or sys.stderr).fileno()

    def say_waiting(jobs: list[str]) -> None:
        os.write(log, os.fsencode(f"Waiting for what the build left running: {'; '.join(jobs)}\n"))

    leftovers = Leftovers(say_waiting)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
    with files.staged_folder(out) as draft, contextlib.ExitStack() as handles:
        draft.chmod(files.PRIVATE_FOLDER)
        empty = Recording(draft, "", [], [], [])
        watcher = Watcher(seen := Files(empty, (top or Path()).resolve(), layer, bool(sealed)))
        handles.callback(watcher.products.close)
        code = tracer.run(argv, env, log, watcher, layer, sealed, leftovers)
        if sealed:
            os.write(log, os.fsencode(seal.notes(sealed.refused)))
        ended = "".join(f"\nAlso, {each}." for each in _were_ended(leftovers.ended))
        if code:
            raise BuildFailed(
                f"the build exited with {code}, so nothing was recorded. Mend it, clean it, and "
                f"record it again.\n  $ {process.command_line(argv)}{ended}"
            )
        made = selection.selected(empty, watcher, seen, may_move_top=not top)
        if not made.compiles:
            raise MlinlineError(f"{_nothing_seen(watcher)}{ended}")
        made = replace(made, compiler=llvm.banner_of(Path(made.compiles[-1].argv[0])))
        made.save()
    return replace(made, root=out.resolve(), ended=leftovers.ended)


def confined(argv: Sequence[str | Path], out: Path) -> Recording:
    """The same, but what the build writes outside the current folder lasts only while it runs."""
    with files.scratch() as scratch:
        within = Boundary(scratch, (Path.cwd(),), may_reach_out=True)
        return record(argv, out, None, within=within)


class BuildFailed(MlinlineError):
    """The user's command itself failed."""


def no_verdict(program: Command) -> str:
    return (
        f"{program.name} can get no verdict: {program.fault}. Make that step a command of its own "
        "that reads the linked file and writes its result to a file, and record the build again"
    )


def _were_ended(jobs: Sequence[str]) -> list[str]:
    return [
        f"the build left `{job}` running, which did not end and was killed, since it cannot run "
        "on without `record`. If you need it, start it outside the recorded command"
        for job in jobs
    ]


def gaps(made: Recording) -> list[str]:
    """What a recording lacks, with the cure."""
    found = [no_verdict(each) for each in made.finals.values() if each.fault]
    found += _were_ended(made.ended)
    if gone := [path for each in made.steps for path in each.in_place if not os.path.exists(path)]:
        found.append(
            f"a step reads {gone[0]}, which is gone, and a recording holds no copy of such a file. "
            "Put it back, or have the build leave it there"
        )
    if made.unseen:
        found.append(
            f"{len(made.unseen)} linked objects by Clang, such as {made.unseen[0]}, were not "
            "compiled while recording, so no policy reaches them. If they are this build's own, "
            "it was partly up to date, a cache or a server made them, or so did a compiler that "
            "is not named clang, such as `zig cc`: clean it, change that, and record it again"
        )
    if made.rewritten:
        found.append(
            "the build runs wasm-opt after the link, and these sizes are from before that. Record "
            "it again, and that step is repeated too"
        )
    if not made.links:
        found.append(
            "the build linked no program or shared library from what it compiled, so there is no "
            "linked size to compare. Record a command that also links"
        )
    return found
