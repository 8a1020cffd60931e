"""Fetches the source of a Debian package, from this machine's own Debian mirror."""

import atexit
import functools
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mlinline.support import files, process

_FAILURE = "cannot fetch a Debian source package. This needs Debian, after `apt-get update`."


def source(package: str, parts: Sequence[str]) -> Path:
    """The top folder of the source, in the cache, with these `parts` but not their tests."""

    def fill(draft: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            _download(package, Path(scratch))
            archive = next(Path(scratch).glob("*.orig.tar.?z"))
            chosen = ["--no-wildcards-match-slash", "--wildcards", "--exclude=*/*/test"]
            chosen += [f"*/{part}" for part in parts]
            process.run(
                ["tar", "-xf", archive, "--strip-components=1", *chosen], _FAILURE, cwd=draft
            )

    name = "+".join([package, *(Path(part).stem for part in parts)])
    return files.cached_folder(files.cache_root() / "debian" / name, fill)


def patched(package: str, version: str) -> Path:
    """The whole source with Debian's patches, in the cache."""

    def fill(draft: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            _download(f"{package}={version}", Path(scratch))
            described = next(Path(scratch).glob("*.dsc"))
            process.run(["dpkg-source", "--no-copy", "-x", described, draft / "source"], _FAILURE)

    name = f"{package}_{version.rpartition(':')[2]}"
    return files.cached_folder(files.cache_root() / "debian" / name, fill) / "source"


@functools.cache
def _apt() -> list[str]:
    """With lists of its own, so that the machine's settings stay as they are."""
    home = Path(tempfile.mkdtemp(prefix="mlinline-apt-"))
    atexit.register(shutil.rmtree, home)
    line = "deb-src $(REPO_URI) $(RELEASE) main"
    query = ["apt-get", "indextargets", "--format", line, "Origin: Debian", "Identifier: Packages"]
    (home / "sources.list").write_text(process.run(query, _FAILURE, quiet=True))
    (home / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": home / "sources.list",
        "Dir::Etc::SourceParts": home / "lists/partial",
        "Dir::State::Lists": home / "lists",
        "Dir::Cache": home,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={path}" for name, path in settings.items())]
    process.run([*apt, "update"], _FAILURE)
    return apt


def _download(package: str, folder: Path) -> None:
    process.run([*_apt(), "source", "--download-only", package], _FAILURE, cwd=folder)
