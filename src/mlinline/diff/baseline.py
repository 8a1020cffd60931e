"""A baseline on disk: `baseline.json`, and each module's assembly under its checksum."""

import gzip
import hashlib
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mlinline.corpus.store import Corpus
from mlinline.diff.codegen import Code, Generator
from mlinline.support import (
    SILENT,
    Format,
    MlinlineError,
    Progress,
    files,
    limits,
    require_replaceable,
)

INDEX = "baseline.json"
_FORMAT = Format(
    "baseline",
    "Restore it, or record it again with `mlinline diff baseline --force`.",
    "mlinline_baseline_format",
)


def _is_baseline(root: Path) -> bool:
    return (root / INDEX).is_file() and _FORMAT.key.encode() in (root / INDEX).read_bytes()


def require_free(out: Path, replace: bool) -> None:
    """Raises MlinlineError if recording to `out` would lose something unasked."""
    require_replaceable(out, _is_baseline, "a baseline")
    if _is_baseline(out) and not replace:
        raise MlinlineError(f"{out} already holds a baseline. To replace it, add --force.")


def record(
    corpus: Corpus, generator: Generator, out: Path, jobs: int, progress: Progress = SILENT
) -> "Baseline":
    modules = {}
    with files.staged_folder(out) as draft:
        for module, code in generator.each(corpus, jobs, progress):
            data = code.assembly.encode()
            digest = hashlib.sha256(data).hexdigest()
            files.put(draft / f"{digest}.s.gz", gzip.compress(data, 3, mtime=0))
            modules[module.name] = asdict(replace(code, assembly=digest))
        index = {**_FORMAT.stamp, **generator.description, "modules": modules}
        files.write_json(draft / INDEX, index)
    return Baseline.load(out)


@dataclass(frozen=True)
class Baseline:
    root: Path
    description: dict[str, str]
    modules: dict[str, Code]  # Their `assembly` is only its checksum. `code` reads it.

    @staticmethod
    def load(root: Path) -> "Baseline":
        """Raises MlinlineError if there is none, or it is damaged."""
        if not (root / INDEX).is_file():
            raise MlinlineError(
                f"{root} is not a baseline: it has no {INDEX}. Record one with "
                "`mlinline diff baseline`."
            )
        with _FORMAT.reading(root):
            _FORMAT.check(index := limits.read_json(limits.member(root, INDEX)), root)
            modules = {name: _entry(entry) for name, entry in dict(index["modules"]).items()}
            description = {key: str(index[key]) for key in ("compiler", "inliner")}
        return Baseline(root.absolute(), description, modules)

    def code(self, name: str) -> Code:
        entry = self.modules[name]
        with _FORMAT.reading(self.root):
            with gzip.open(limits.member(self.root, f"{entry.assembly}.s.gz")) as stream:
                data = stream.read(limits.MAX_FILE_BYTES)
            if hashlib.sha256(data).hexdigest() != entry.assembly:
                raise ValueError(f"the checksum of {name} does not match")
        return replace(entry, assembly=data.decode())


def _entry(stored: Any) -> Code:
    if not re.fullmatch("[0-9a-f]{64}", stored["assembly"]):
        raise ValueError("a module has no checksum")
    functions = tuple((str(name), int(size)) for name, size in stored["function_bytes"])
    return Code(stored["assembly"], int(stored["text_bytes"]), functions, str(stored["failure"]))
