"""Keeps the recording of a CMake folder's copy, so that the next command need not build one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mlinline.record import in_place, recording
from mlinline.record.recording import Command, Recording
from mlinline.replay.cache import Cache, key_of
from mlinline.support import files

# Logs, the programs with which CMake tries a compiler, and our own files.
_INCIDENTAL = re.compile(
    r"\.cmake/|\.mlinline(/tmp/|-replay)|\.ninja_|CMakeFiles/([\d.]+/(?!\w+\.cmake$)|[^/]+\.(log|yaml))"
)
# What a build writes beside its programs, and no check needs.
_INTERMEDIATE = re.compile(r".*\.(o|obj|a|d|pch)|.*/compiler_depend\.\w+")
_SHELLS_OWN = ("_", "OLDPWD", "PWD", "SHLVL")


class KeptRecording:
    """Is made after the copy has been configured, and before it is built.

    Only a build that leaves nothing but objects, archives and programs is kept, since what other
    commands read is unknown. It is found again if CMake has generated the same files, the
    environment and the user's own programs are the same, and no source has changed.
    """

    def __init__(self, copy: Path, folder: str, choices: object, programs: Sequence[Path]) -> None:
        """`folder` is the user's, and `choices` is what else selects the build, such as targets."""
        self._copy, self._folder, self._cache = copy, folder, Cache()
        self._configured = self._files_of_copy()
        env = {name: value for name, value in os.environ.items() if name not in _SHELLS_OWN}
        own = [in_place.digest_at(str(each)) for each in programs]
        self._key = key_of(recording.FORMAT.version, folder, choices, self._configured, env, own)

    def _files_of_copy(self) -> dict[str, str]:
        """A digest of each, which does not depend on where the copy is."""
        copy, found = os.fsencode(self._copy), {}
        for path in self._copy.rglob("*"):
            name = str(path.relative_to(self._copy))
            if _INCIDENTAL.match(name) or not (path.is_symlink() or path.is_file()):
                continue
            content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
            found[name] = recording.digest_of(content.replace(copy, b""))
        return found

    def keep(self, stored: Recording) -> None:
        """`stored` has been moved to the user's folder."""
        programs = {
            os.path.join(os.path.dirname(name), each)
            for name, final in stored.finals.items()
            for each in (os.path.basename(name), *final.aliases)
        }
        written = {name for name, _ in self._files_of_copy().items() - self._configured.items()}
        if (
            stored.steps
            or stored.ended
            or not all(map(_INTERMEDIATE.fullmatch, written - programs))
        ):
            return
        stored.save()
        digests = sorted(stored.digests)
        for digest in digests:
            if self._cache.get(digest) is None:
                self._cache.put(digest, stored.file(digest).read_bytes())
        index = (stored.root / recording.INDEX).read_bytes()
        self._cache.put(self._key, " ".join(digests).encode() + b"\n" + index)

    def restored(self, root: Path) -> Recording | None:
        """The recording in the new folder `root`, if it still describes the build."""
        if (entry := self._cache.get(self._key)) is None:
            return None
        digests, _, index = entry.partition(b"\n")
        (root / "files").mkdir(parents=True)
        for digest in digests.decode().split():
            if (content := self._cache.get(digest)) is None:
                return None
            files.put(root / "files" / digest, content, files.PRIVATE)
        files.put(root / recording.INDEX, index, files.PRIVATE)
        stored = recording.load(root)
        return stored if self._has_same_sources(stored) else None

    def _has_same_sources(self, stored: Recording) -> bool:
        for command in stored.commands:
            for name, digest in command.inputs.items():
                path = os.path.join(command.directory, name)
                # The key covers what CMake generates, and a replay makes objects and archives anew.
                is_generated = (
                    os.path.relpath(path, self._folder) in self._configured
                    or stored.maker(name, digest, command)
                    or _is_own_archive(stored, command, name)
                )
                if not is_generated and in_place.digest_at(path) != digest:
                    return False
        return True


def _is_own_archive(stored: Recording, link: Command, name: str) -> bool:
    members = [part for part in stored.parts(link) if part.archive == name]
    return bool(members) and all(stored.maker(m.name, m.digest, link) for m in members)
