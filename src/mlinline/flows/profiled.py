"""The stages for a project whose hot code must stay fast. It is a Build with a profile's flags."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from mlinline.builds import kinds
from mlinline.builds.build import Build, Needs
from mlinline.compile import Flags
from mlinline.flows import code_bases, judging
from mlinline.flows import run as running
from mlinline.flows.code_bases import Entry
from mlinline.flows.reporting import Outcome
from mlinline.flows.training import Settings
from mlinline.gate.code_base import CodeBase
from mlinline.gate.trial import Gate
from mlinline.profile import collection
from mlinline.profile.collection import Prepared, Request
from mlinline.profile.folder import Folder, Source, Workload
from mlinline.profile.race import Limits, Race
from mlinline.support import files, require_outside
from mlinline.toolchain import Context


@contextlib.contextmanager
def _opened(
    folder: Folder, out: Path | None, context: Context, binaries: Sequence[str] = ()
) -> Iterator[Build]:
    """The folder's build for speed."""
    with kinds.opened(folder.build_for_speed(context), out, context, Needs(binaries)) as build:
        build.host.require_route()
        yield build


def _started(source: Source, request: Request, root: Path, context: Context) -> Folder:
    require_outside(root := root.resolve(), request.profile)
    return Folder.made(root, source, request.workloads, request.cutoff_percent, context)


def _unmeasured(workloads: Sequence[Workload]) -> list[str]:
    return [] if workloads else ["speed was not measured, since there is no workload"]


def _prepare(for_speed: Build, folder: Folder, request: Request) -> tuple[Prepared, Build]:
    made = collection.prepare(for_speed, folder, request)
    programs = (with_profile := folder.with_profile(for_speed)).remake(Flags()).folder
    with files.staged_folder(folder.guided) as draft:
        shutil.copytree(programs, draft, symlinks=True, dirs_exist_ok=True)
    return made, with_profile


def build(source: Source, request: Request, root: Path, context: Context) -> Prepared:
    with _opened(folder := _started(source, request, root, context), None, context) as for_speed:
        return _prepare(for_speed, folder, request)[0]


def evaluate(
    root: Path,
    contest: judging.Contest,
    corpus: Path | None,
    gate: Gate,
    limits: Limits,
    out: Path,
    context: Context,
) -> Outcome:
    folder = Folder(root.resolve())
    notes, entry = _unmeasured(folder.record()[0]), Entry(root, gate, limits=limits)
    contest.require_sound()
    with code_bases.raced(folder, entry, out, context) as base:
        return judging.evaluate_on([base], contest, corpus, out, notes)


def run(
    source: Source,
    request: Request,
    settings: Settings,
    gate: Gate,
    limits: Limits,
    out: Path,
    context: Context,
) -> Outcome:
    folder = _started(source, request, out / "builds", context)
    with _opened(folder, out, context, gate.binaries) as for_speed:
        made, with_profile = _prepare(for_speed, folder, request)
        for line in made.lines:
            context.progress.note(line)
        race = Race(for_speed, folder, request.workloads, limits)
        notes = _unmeasured(request.workloads)
        return running.run_on(
            [CodeBase(with_profile, gate, race)], settings, out, False, warnings=notes
        )
