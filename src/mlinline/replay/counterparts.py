"""Finds the user's own files of a build's programs, which a check must not run."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mlinline.record import recording
from mlinline.record.recording import Command, Recording

_ABSOLUTE_PATH = re.compile(rb"(?<![\w.])/[\w.+@-][^\0-\x1f\"':;]{0,1024}")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")


def of(stored: Recording) -> dict[str, set[Path]]:
    """By each name of a program or an image. Some of the files may be gone."""
    makers = [*stored.finals.values(), *(each for each in stored.steps if each.is_image)]
    # A recording names its programs from a folder that it does not store.
    tops = {
        place.removesuffix(each.name)
        for each in makers
        if (place := _place(each)).endswith(f"/{each.name}") and place != f"/{each.name}"
    }
    elsewhere = _named_elsewhere(stored)
    found: dict[str, set[Path]] = {}
    for maker in makers:
        names = [maker.name, *maker.copies]
        own = {Path(_place(maker)), *(Path(top, name) for top in tops for name in names)}
        own.update(_installed(stored, maker, elsewhere))
        found |= dict.fromkeys(names, own)
    return found


def _place(command: Command) -> str:
    return os.path.normpath(os.path.join(command.directory, command.output))


def _named_elsewhere(stored: Recording) -> set[str]:
    """The files and folders in which a program or a shell may look for another."""
    paths = {each for name in _SEARCH_PATHS for each in os.environ.get(name, "").split(os.pathsep)}
    for final in stored.finals.values():
        found = _ABSOLUTE_PATH.findall(stored.file(final.digest).read_bytes())
        paths.update(os.fsdecode(each).partition("%")[0] for each in found)
    return {path for path in paths if os.path.isabs(path) and os.path.exists(path)}


def _installed(stored: Recording, maker: Command, paths: set[str]) -> Iterator[Path]:
    """Copies that were made after the build, as by `make install`."""
    names, kept = (maker.name, *maker.aliases), stored.file(maker.digest)
    below = {os.path.join(path, os.path.basename(name)) for path in paths for name in names}

    def is_alike(file: Path) -> bool:
        """A recording holds no image, so only a name can suggest a copy of one."""
        if not kept.exists():
            return file.name in map(os.path.basename, names)
        return file.stat().st_size == kept.stat().st_size

    for file in map(Path, paths | below):
        is_suspect = os.path.isfile(file) and os.access(file, os.R_OK) and is_alike(file)
        if is_suspect and recording.digest_of(file.read_bytes()) == maker.digest:
            yield file
