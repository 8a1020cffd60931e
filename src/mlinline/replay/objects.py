"""Reuses the object of a compile for as long as nothing that decides its bytes has changed."""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mlinline.corpus import Skip, command
from mlinline.record import in_place, recording
from mlinline.replay.cache import Cache, key_of
from mlinline.replay.recompile import Compiled, Job
from mlinline.support import files, process
from mlinline.toolchain import loading, plugin

_ACTIONS = {"-emit-obj", "-emit-llvm-bc"}
_LANGUAGES = {"c", "c++"}
# With these Clang reads files that the preprocessor does not name, or runs a stranger's code.
_UNTRACKED = re.compile(
    r"-fmodule.*|-fprebuilt-module.*|-include-pch|-ivfsoverlay|-vfsoverlay|-load"
    rf"|-fpass-plugin=(?!{loading.FOLDER}/{plugin.LOADER}$).*"
)
_READ_BY_ASSEMBLER = re.compile(rb'\.(?i:incbin|include)[\s\\"]')
_ENTERED_FILE = re.compile(rb'\n# 1 "(.+)" 1')
# These define no macro, so compiles that differ only in them share one run of the preprocessor.
_ONLY_FOR_CODE = re.compile(
    r"-f(function|data)-sections|-flto.*|-f(visibility|pass-plugin)=.*|-mframe-pointer=.*"
)
# The time reaches an object only through macros, which the preprocessed text has expanded.
_TIME_OPTION, _TIME_VARIABLE = "-source-date-epoch", "SOURCE_DATE_EPOCH"

_Stamp = tuple[int, ...]


class _Preprocessed(NamedTuple):
    digest: str  # Of the text, and of each header that the recording does not hold.
    headers: Mapping[str, _Stamp]


def _stamp(path: str) -> _Stamp:
    try:
        facts = os.stat(path)
    except OSError:
        return ()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


def _without(option: str, arguments: Sequence[str]) -> list[str]:
    """The arguments, less an option and the value that follows it."""
    return [word for before, word in pairwise(["", *arguments]) if option not in (before, word)]


def _is_tracked(job: Job) -> bool:
    """Whether the key can cover all that this compile reads."""
    return (
        not job.assembler
        and not _ACTIONS.isdisjoint(job.arguments)
        and job.arguments[-2] in _LANGUAGES
        and not any(map(_UNTRACKED.fullmatch, job.arguments))
    )


class Objects:
    """Stands in front of `Job.make`. All replays of one build share one.

    A key covers the compiler with its libraries, the arguments and each file that they name, the
    variables, the recorded inputs, and the preprocessed source with its system headers. The policy
    is in the path of the plugin. The preprocessor runs anew in each command, so a header that has
    changed, or that now comes earlier in the search, gives another key.
    """

    def __init__(self) -> None:
        self._cache = Cache()
        self._digests: dict[tuple[str, _Stamp], str] = {}
        self._compilers: dict[str, list[_Stamp]] = {}
        self._preprocessed: dict[str, _Preprocessed | None] = {}

    def make(self, job: Job, out: Path, env: Mapping[str, str]) -> Compiled:
        """Write the object. Raises Skip."""
        source = self._source(job, out.with_suffix(".i")) if _is_tracked(job) else None
        if not source:
            return job.make(out, env)
        key = self._key(job, env, source)
        if entry := self._cache.get(key):
            facts, _, content = entry.partition(b"\n")
            files.put(out, content)
            frames, audit = json.loads(facts)
            return Compiled(Counter(frames), audit)
        compiled = job.make(out, env)
        is_unchanged = all(_stamp(path) == stamp for path, stamp in source.headers.items())
        if is_unchanged and key == self._key(job, env, source):
            self._cache.put(key, json.dumps(compiled).encode() + b"\n" + out.read_bytes())
        return compiled

    def _key(self, job: Job, env: Mapping[str, str], source: _Preprocessed) -> str:
        arguments = _without(_TIME_OPTION, job.arguments)
        variables = {**job.recorded.env, **env, _TIME_VARIABLE: ""}
        # Such as a profile, or a sanitizer's list of exceptions.
        names = (name for word in arguments for name in (word, *word.split("=")))
        paths = (os.path.join(job.mirror.directory, name) for name in names)
        named = [self._digest(path) for path in paths if os.path.isfile(path)]
        return key_of(
            self._compiler(job), arguments, named, variables, self._inputs(job), source.digest
        )

    def _digest(self, path: str) -> str:
        if (version := (path, _stamp(path))) not in self._digests:
            self._digests[version] = in_place.digest_at(path)
        return self._digests[version]

    def _inputs(self, job: Job) -> tuple[str, dict[str, str]]:
        digests = {name: self._digest(str(file)) for name, file in job.mirror.contents.items()}
        return job.recorded.directory, digests

    def _compiler(self, job: Job) -> list[_Stamp]:
        """Most of Clang is in shared libraries, which the dynamic loader lists on request."""
        clang, env = job.recorded.argv[0], {**job.recorded.env, "LD_TRACE_LOADED_OBJECTS": "1"}
        if (key := key_of(clang, env)) not in self._compilers:
            said = process.attempt([clang, "--version"], env=env).stdout
            libraries = re.findall(r"(/.*) \(0x", said)
            self._compilers[key] = [_stamp(path) for path in (clang, *libraries)]
        return self._compilers[key]

    def _source(self, job: Job, scratch: Path) -> _Preprocessed | None:
        """None if the preprocessor cannot tell what the compile reads."""
        arguments = _without("-mllvm", command.without_outputs(job.arguments))
        arguments = [word for word in arguments if not _ONLY_FOR_CODE.fullmatch(word)]
        key = key_of(job.recorded.argv[0], arguments, job.recorded.env, self._inputs(job))
        if key not in self._preprocessed:
            self._preprocessed[key] = self._preprocess(job, arguments, scratch)
        return self._preprocessed[key]

    def _preprocess(self, job: Job, arguments: Sequence[str], out: Path) -> _Preprocessed | None:
        try:
            job.run([*arguments, "-E", "-o", str(out)])
        except Skip:
            return None
        text = out.read_bytes()
        out.unlink()
        if _READ_BY_ASSEMBLER.search(text):
            return None
        entered = set(_ENTERED_FILE.findall(text))
        names = {os.fsdecode(codecs.escape_decode(name)[0]) for name in entered}
        # A relative name leads into the mirror, which has only recorded files.
        paths = sorted(filter(os.path.isabs, names - job.mirror.contents.keys()))
        headers = {path: _stamp(path) for path in paths}
        digest = key_of(recording.digest_of(text), list(map(self._digest, paths)))
        return _Preprocessed(digest, headers)
