"""Gets a corpus out of whatever a command was given."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mlinline.builds import cmake, kinds, recording
from mlinline.builds.build import Build
from mlinline.corpus import Corpus, Skipped, extract, store
from mlinline.corpus.extract import Supply
from mlinline.flows import code_bases
from mlinline.gate import choice
from mlinline.gate.evaluate import CodeBase, Gate
from mlinline.profile import folder
from mlinline.support import MlinlineError, require_outside, require_replaceable
from mlinline.toolchain import Context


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
    link_flags: str | None = None,
    binaries: Sequence[str] = (),
    planner: choice.Planner = choice.default_plan,
) -> tuple[Corpus, Skipped, Context]:
    """Write a corpus to `out`. A build brings its own links, and its own LLVM."""
    require_replaceable(out, store.is_corpus, "a corpus")
    with contextlib.ExitStack() as stack:
        found: list[Path | CodeBase] = []
        for path in inputs:
            if code_bases.is_list(path):
                listed = [
                    e for e in code_bases.entries([path], (), Gate(binaries)) if not e.held_out
                ]
                require_outside(out, *(each.path for each in listed))
                found += stack.enter_context(code_bases.opened(listed, None, context, True))
            elif build := _build_at(path, link_flags, context, stack):
                require_outside(out, path)
                found.append(
                    CodeBase(build, Gate(binaries), name=str(len(found)) * bool(inputs[1:]))
                )
            else:
                found.append(path)
        bases, supplies = [each for each in found if isinstance(each, CodeBase)], []
        if bases:
            context, supplies = bases[0].build.context, choice.supplies(bases, planner(bases))
        given = [each if isinstance(each, Path) else supplies.pop(0) for each in found]
        if binaries and not any(isinstance(each, Supply) for each in given):
            raise MlinlineError(
                "only a recording or a CMake build folder has programs to choose from. "
                "Leave out --binary."
            )
        flags = cmake.link_flags if link_flags is None else lambda _: link_flags
        return *extract.extract(given, out, context, flags), context


@contextlib.contextmanager
def opened(
    path: Path, context: Context, start: choice.Start | None
) -> Iterator[tuple[Corpus, Context]]:
    """The corpus at `path`, or that of the recording there."""
    if not recording.is_recording(path):
        yield extract.load(path, context.toolchain), context
        return
    with tempfile.TemporaryDirectory(prefix="mlinline-") as scratch:
        planner = choice.best_for(start) if start else choice.default_plan
        corpus, _, context = extracted([path], Path(scratch, "corpus"), context, planner=planner)
        yield corpus, context
