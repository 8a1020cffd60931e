"""Keeps the recording of a CMake folder's copy, so that the next command need not build one."""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlinline.builds import cmake
from mlinline.record import in_place, recording
from mlinline.record.recording import Command, Recording
from mlinline.replay.cache import Cache, key_of
from mlinline.support import files, watchdog

# Logs, the programs with which CMake tries a compiler, and our own files.
_INCIDENTAL = re.compile(
    r"\.cmake/|\.mlinline(/tmp/|-replay)|\.ninja_"
    r"|CMakeFiles/([\d.]+/(?!\w+\.cmake$)|_CMakeLTOTest|[^/]+\.(log|yaml))"
)
# What a build writes beside its programs, and no check needs.
_INTERMEDIATE = re.compile(r".*\.(o|obj|a|d|pch)|.*/compiler_depend\.\w+")
_SHELLS_OWN = ("_", "OLDPWD", "PWD", "SHLVL")


class KeptRecording:
    """Is made after the copy has been configured, and before it is built.

    A recording is found again if CMake has generated the same files, the environment and the
    user's own programs are the same, and no source has changed. What a custom command reads is
    unknown, so a build in which one writes a file is kept only if `mlinline build` made the folder.
    """

    def __init__(self, copy: Path, folder: str, choices: object, programs: Sequence[Path]) -> None:
        """`folder` is the user's, and `choices` is what else selects the build, such as targets."""
        self._copy, self._folder, self._cache = copy, folder, Cache()
        self._configured = self._files_of_copy()
        given = watchdog.unmarked_environment()
        env = {name: value for name, value in given.items() if name not in _SHELLS_OWN}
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
        generated = {
            name: in_place.digest_at(str(self._copy / name))
            for name in written - programs
            if not _INTERMEDIATE.fullmatch(name)
        }
        if stored.steps or stored.ended or not self._folder_has(generated):
            return
        stored.save()
        digests = sorted(stored.digests)
        for digest in digests:
            if self._cache.get(digest) is None:
                self._cache.put(digest, stored.file(digest).read_bytes())
        index = (stored.root / recording.INDEX).read_text()
        self._cache.put(self._key, json.dumps([index, digests, generated]).encode())

    def restored(self, root: Path) -> Recording | None:
        """The recording in the new folder `root`, if it still describes the build."""
        if (entry := self._cache.get(self._key)) is None:
            return None
        index, digests, generated = json.loads(entry)
        (root / "files").mkdir(parents=True)
        for digest in digests:
            if (content := self._cache.get(digest)) is None:
                return None
            files.put(root / "files" / digest, content, files.PRIVATE)
        files.put(root / recording.INDEX, index.encode(), files.PRIVATE)
        stored = recording.load(root)
        if not self._has_same_sources(stored) or not self._folder_has(generated):
            return None
        for name in generated:  # A check may need them.
            (self._copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(self._folder, name), self._copy / name)
        return stored

    def _folder_has(self, generated: Mapping[str, str]) -> bool:
        """Only a folder of ours has just been built, and so shows what a new copy would get."""
        if generated and not cmake.is_ours(Path(self._folder)):
            return False
        return all(
            digest and digest == in_place.digest_at(os.path.join(self._folder, name))
            for name, digest in generated.items()
        )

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
