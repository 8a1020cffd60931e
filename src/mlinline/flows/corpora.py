"""Gets a corpus out of whatever a command was given."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mlinline.builds import cmake, kinds
from mlinline.builds.build import Build
from mlinline.corpus import Corpus, Skipped, extract, store
from mlinline.corpus.extract import Supply
from mlinline.flows import code_bases, training
from mlinline.flows.code_bases import Entry
from mlinline.gate import choice
from mlinline.gate.code_base import CodeBase
from mlinline.gate.trial import Gate
from mlinline.model import POLICY_FILE, Objective, Policy, shipped
from mlinline.profile import folder
from mlinline.record import recording
from mlinline.support import MlinlineError, files, require_outside, require_replaceable
from mlinline.toolchain import Context
from mlinline.train.summary import Summary

Chooser = Callable[[Sequence[CodeBase]], Objective]


def chooser(plan: str | None, after: Path | None, best: bool) -> Chooser:
    """What the options of `corpus` ask for."""
    if plan and after:
        raise MlinlineError("--after and --plan each choose a plan. Leave out --plan.")
    if plan:
        return lambda bases: choice.named(bases, plan)
    if after:
        compiles = Policy.load(after)
        return lambda bases: choice.second_step(bases, compiles)
    return lambda bases: choice.best(bases, shipped()) if best else choice.allowed(bases)[0]


def _build_at(
    path: Path, link_flags: str | None, context: Context, stack: contextlib.ExitStack
) -> Build | None:
    if recording.is_recording(path) or folder.Folder.around(path):
        return stack.enter_context(folder.opened(path, None, context))
    if link_flags is not None or not cmake.is_cmake_build(path):
        return None
    try:
        return stack.enter_context(kinds.opened(path, None, context))
    except MlinlineError as error:
        # Another compiler's build cannot be judged, but our Clang can still learn from its code.
        context.progress.note(f"Reading only the compilation database of {path}: {error}")
        return None


def extracted(
    inputs: Sequence[Path],
    out: Path,
    context: Context,
    link_flags: str | None,
    binaries: Sequence[str],
    choose: Chooser,
) -> tuple[Corpus, Skipped]:
    """Write a corpus to `out`. A build brings its own links, and its own LLVM."""
    require_replaceable(out, store.is_corpus, "a corpus")
    with contextlib.ExitStack() as stack:
        found: list[Path | CodeBase] = []
        for path in inputs:
            if code_bases.is_list(path):
                entries = code_bases.entries([path], (), Gate(binaries))
                listed = [each for each in entries if not each.held_out]
                require_outside(out, *(each.path for each in listed))
                found += stack.enter_context(code_bases.opened(listed, None, context, True))
            elif build := _build_at(path, link_flags, context, stack):
                require_outside(out, path)
                name = str(len(found)) if len(inputs) > 1 else ""
                found.append(CodeBase(build, Gate(binaries), name=name))
            else:
                found.append(path)
        bases, supplies = [each for each in found if isinstance(each, CodeBase)], []
        if bases:
            context, supplies = bases[0].build.context, choice.supplies(bases, choose(bases))
        given = [each if isinstance(each, Path) else supplies.pop(0) for each in found]
        if binaries and not any(isinstance(each, Supply) for each in given):
            raise MlinlineError(
                "only a recording or a CMake build folder has programs to choose from. "
                "Leave out --binary."
            )
        flags = cmake.link_flags if link_flags is None else lambda _: link_flags
        return extract.extract(given, out, context, flags)


def train(
    path: Path,
    builds: Sequence[Entry],
    gate: Gate,
    out: Path,
    settings: training.Settings,
    context: Context,
    start: Policy | None,
) -> Summary:
    """Train on the corpus or the recording at `path`, into the folder `out`.

    A recording, or a corpus with its `builds`, gets real links, and both of ThinLTO's steps.
    """
    choose = partial(choice.best, start=start or shipped())
    if gate.max_stack_growth_bytes is not None and not (builds or recording.is_recording(path)):
        raise MlinlineError(
            "frames are measured in a real link, and a corpus alone cannot be linked. "
            "Give --build, or leave out --max-stack-growth."
        )
    with _opened(path, builds, gate, context, choose) as (corpus, bases, context, scratch):
        if bases and training.has_two_steps(corpus.objective):
            paths = out / POLICY_FILE, out / "compiles", scratch / "link"
            return training.train_two_steps(corpus, bases, *paths, settings, start)[0]
        if not bases:
            return training.train(corpus, out / POLICY_FILE, settings, context, start)
        is_bare = any(not each.build.host.route.has_advisor for each in bases)
        settings = replace(settings, bare=is_bare)
        return training.train_and_refine(corpus, bases, out / POLICY_FILE, settings, start)


def tune(
    path: Path, out: Path, settings: training.Settings, context: Context, policy: Policy
) -> Summary:
    """Tune on the corpus or the recording at `path`, into the file `out`."""

    def choose(bases: Sequence[CodeBase]) -> Objective:
        is_for_thin_link = choice.allowed(bases)[0].lto == "thin" and "thin" in policy.ltos
        return policy.objective_in("thin") if is_for_thin_link else choice.best(bases, policy)

    with _opened(path, (), Gate(), context, choose) as (corpus, _, context, _):
        return training.tune(corpus, out, settings, context, policy)


@contextlib.contextmanager
def _opened(
    path: Path, builds: Sequence[Entry], gate: Gate, context: Context, choose: Chooser
) -> Iterator[tuple[Corpus, list[CodeBase], Context, Path]]:
    """The corpus at `path` or that of the recording there, its builds, and a scratch folder."""
    is_recording = recording.is_recording(path)
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(files.scratch())
        teaching = [each for each in builds if not each.held_out]
        bases = stack.enter_context(code_bases.opened(teaching, None, context)) if teaching else []
        if is_recording:
            bases = [CodeBase(stack.enter_context(folder.opened(path, None, context)), gate)]
        context = bases[0].build.context if bases else context
        if is_recording:
            modules = choice.supplies(bases, choose(bases))
            yield extract.extract(modules, scratch / "corpus", context)[0], bases, context, scratch
        else:
            yield extract.load(path, context.toolchain), bases, context, scratch
