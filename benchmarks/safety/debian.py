"""Fetches the upstream source of a Debian package, from this machine's own Debian mirror."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mlinline.support import files, process

_FAILURE = "cannot fetch a Debian source package. This needs Debian, after `apt-get update`."


def source(package: str, parts: Sequence[str]) -> Path:
    """The top folder of the source, in the cache, with these `parts` but not their tests."""

    def fill(draft: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            archive = _download(package, Path(scratch))
            chosen = ["--no-wildcards-match-slash", "--wildcards", "--exclude=*/*/test"]
            chosen += [f"*/{part}" for part in parts]
            process.run(
                ["tar", "-xf", archive, "--strip-components=1", *chosen], _FAILURE, cwd=draft
            )

    name = "+".join([package, *(Path(part).stem for part in parts)])
    return files.cached_folder(files.cache_root() / "debian" / name, fill)


def _download(package: str, scratch: Path) -> Path:
    """With lists of its own, so that the machine's settings stay as they are."""
    line = "deb-src $(REPO_URI) $(RELEASE) main"
    query = ["apt-get", "indextargets", "--format", line, "Origin: Debian", "Identifier: Packages"]
    (scratch / "sources.list").write_text(process.run(query, _FAILURE, quiet=True))
    (scratch / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": scratch / "lists/partial",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={path}" for name, path in settings.items())]
    process.run([*apt, "update"], _FAILURE)
    process.run([*apt, "source", "--download-only", package], _FAILURE, cwd=scratch)
    return next(scratch.glob("*.orig.tar.?z"))
