"""A package on disk: what LLVM's build takes, its test, and where it came from."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlinline.aot import assets, lowering
from mlinline.aot.needs import Needs
from mlinline.aot.platforms import Platform, host_name
from mlinline.model.features import FEATURES
from mlinline.support import files, limits
from mlinline.support.errors import MlinlineError
from mlinline.support.formats import Format

_FORMAT = Format("package", "Copy or generate it again.", "mlinline_package_format")
HEADER, OBJECT = "InlinerSizeModel.h", "InlinerSizeModel.o"
PROVENANCE, _CMAKE = "provenance.json", "InlinerSizeModel.cmake"
TEST, REFERENCE = "test/model_test.cpp", "test/reference.npz"
FILES = (HEADER, OBJECT, PROVENANCE, _CMAKE, "test/*", "tensorflow/*")


def complete(
    root: Path,
    platform: Platform,
    outputs: int,
    reference: bytes,
    origin: Mapping[str, Any],
    needs: Needs,
) -> None:
    """Write all else around the OBJECT in `root`."""
    fixed = assets.FOLDER / "package"
    header = assets.render(
        f"{HEADER}.jinja", entry=lowering.ENTRY, features=FEATURES, outputs=outputs
    )
    contents = {
        **{
            path.relative_to(fixed).as_posix(): path.read_bytes()
            for path in fixed.rglob("*")
            if path.is_file()
        },
        HEADER: header.encode(),
        OBJECT: (root / OBJECT).read_bytes(),
        REFERENCE: reference,
    }
    contents[_CMAKE] += needs.for_cmake().encode()
    for name, data in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        files.put(root / name, data)
    files.write_json(
        root / PROVENANCE,
        {
            **_FORMAT.stamp,
            "platform": platform.name,
            "triple": platform.triple,
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()},
            **needs.for_provenance(),
            **origin,
        },
    )


def bytes_without_reference(root: Path) -> int:
    parts = (path for path in root.rglob("*") if path.is_file() and path != root / REFERENCE)
    return sum(path.stat().st_size for path in parts)


def is_package(root: Path) -> bool:
    return (root / PROVENANCE).is_file() and (root / HEADER).is_file()


def read_provenance(root: Path) -> dict[str, Any]:
    """Raises MlinlineError unless `root` is a package whose model is the one it was made with."""
    if not is_package(root):
        raise MlinlineError(
            f"{root} is not a package: it lacks {PROVENANCE} or {HEADER}. Give one platform's "
            "folder of what `mlinline generate` wrote."
        )
    with _FORMAT.reading(root):
        provenance: dict[str, Any] = limits.read_json(limits.member(root, PROVENANCE))
        _FORMAT.check(provenance, root)
        if not isinstance(provenance["platform"], str):
            raise ValueError("it names no platform")
        for name in (HEADER, OBJECT):
            if (
                hashlib.sha256(limits.member(root, name).read_bytes()).hexdigest()
                != provenance["sha256"][name]
            ):
                raise ValueError(f"the checksum of {name} does not match")
    return provenance


def read_needs(root: Path) -> Needs:
    """How the package's model must be run. Raises MlinlineError as `read_provenance` does."""
    provenance = read_provenance(root)
    with _FORMAT.reading(root):
        return Needs.of_provenance(provenance)


def runnable_here(root: Path) -> dict[str, Any]:
    """The provenance of a sound package for this machine. Raises MlinlineError for any other."""
    provenance = read_provenance(root)
    if (platform := provenance["platform"]) != (host := host_name()):
        raise MlinlineError(
            f"{root} is for {platform}, so it cannot run here. Give the package for {host}."
        )
    return provenance
