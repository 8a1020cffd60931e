"""The default code base, and pinned source distributions in general."""

import hashlib
import os
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mlinline.support import SILENT, MlinlineError, Progress, files, require_replaceable


@dataclass(frozen=True)
class Sdist:
    """A folder of a source distribution on PyPI."""

    name: str
    version: str
    sha256: str
    folder: str


SAMPLE = Sdist(
    "ninja",
    "1.13.2",
    "525bfa3fc88aa30a4467df270fd5be6f9fcae8061d54d4df74ea1dc5abd5a975",
    "ninja-upstream",
)
CMAKE_OPTIONS = ("-DBUILD_TESTING=OFF",)
BINARIES = ("ninja",)
CHECK_SCRIPT = Path(__file__).with_name("sample_check.py")

_STAMP = ".mlinline-source"


def unpack(sdist: Sdist, out: Path, progress: Progress = SILENT) -> Path:
    """Put the distribution's folder at `out`, unless an earlier call did."""
    stamp = out / _STAMP
    if stamp.is_file() and stamp.read_text() == sdist.sha256:
        return out.resolve()
    require_replaceable(out, lambda _: stamp.is_file(), "a source that mlinline fetched")
    with tarfile.open(_download(sdist, progress)) as archive, files.staged_folder(out) as draft:
        for member in archive:
            inner = PurePosixPath(*PurePosixPath(member.name).parts[1:])
            if inner.is_relative_to(sdist.folder) and member.isfile():
                # The archive is pinned by hash, so its member names are known to be harmless.
                member.name = str(inner.relative_to(sdist.folder))
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extract(member, draft)
        files.put(draft / _STAMP, sdist.sha256.encode())
    return out.resolve()


def _download(sdist: Sdist, progress: Progress) -> Path:
    import pypi_simple

    path = files.cache_root() / "downloads" / f"{sdist.sha256}.tar"
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sdist.sha256:
        return path
    progress.note(f"Downloading {sdist.name} {sdist.version}")
    index = os.environ.get("PIP_INDEX_URL", pypi_simple.PYPI_SIMPLE_ENDPOINT)
    try:
        with pypi_simple.PyPISimple(index) as client, tempfile.TemporaryDirectory() as scratch:
            for package in client.get_project_page(sdist.name, timeout=60).packages:
                if package.digests.get("sha256") == sdist.sha256:
                    client.download_package(package, Path(scratch, "sdist"), timeout=60)
                    files.restore(path, Path(scratch, "sdist").read_bytes())
                    return path
        fault = f"the index has no file with SHA-256 {sdist.sha256}"
    except (OSError, ValueError, pypi_simple.NoSuchProjectError) as error:
        fault = str(error)
    raise MlinlineError(
        f"cannot download {sdist.name} {sdist.version}: {fault}. "
        "Check the network, or set PIP_INDEX_URL to a mirror of PyPI."
    )
