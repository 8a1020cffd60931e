"""Chooses the kind of a build."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mlinline.builds import cmake
from mlinline.builds.build import Build, Needs
from mlinline.builds.cmake_folder import CMakeFolder
from mlinline.builds.sides import Side, Sides
from mlinline.corpus import objects
from mlinline.record import recording
from mlinline.support import files, require_outside
from mlinline.toolchain import Context


def folder_of(path: Path) -> Path | None:
    """The build that `path` is, or whose compilation database it is."""
    folder = (
        path.resolve().parent if path.is_file() and path.suffix not in objects.SUFFIXES else path
    )
    return folder if recording.is_recording(folder) or cmake.is_cmake_build(folder) else None


@contextlib.contextmanager
def opened(
    folder: Path, out: Path | None, context: Context, needs: Needs | None = None
) -> Iterator[Build]:
    """Its programs are made again below `out`, or else in a scratch folder.

    A build that cannot meet `needs` is refused, if possible before anything is compiled.
    """
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(files.scratch()).resolve()
        cmake.require_apart(out := out or scratch / "out", folder)
        sides = Sides(Side((out / "before").resolve()), Side((out / "policy").resolve()))
        for side in sides:
            require_outside(side.folder, folder)
            stack.callback(side.close)
        if recording.is_recording(folder):
            stored = recording.load(folder)
            if needs:
                needs.require(stored.programs, [each.argv for each in stored.compiles])
            yield Build(stored, sides, scratch, context)
        else:
            yield CMakeFolder(folder, sides, scratch, context, needs)
