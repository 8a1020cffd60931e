"""A package on disk: what LLVM's build takes, its test, and where it came from."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlinline.aot import advisor, assets, header, lowering
from mlinline.aot.advisor import Followed
from mlinline.aot.platforms import Platform, host_name
from mlinline.compile import routes
from mlinline.compile.routes import SWITCH, TRAINED_GROWTH_LIMIT
from mlinline.errors import MlinlineError
from mlinline.model import FEATURES, POLICY_FILE, Objective, Policy, migration
from mlinline.support import files, limits
from mlinline.support.formats import Format

_FORMAT = Format("package", "Copy or generate it again.", "mlinline_package_format", version=2)
HEADER, OBJECT = "InlinerSizeModel.h", "InlinerSizeModel.o"
PROVENANCE, CMAKE = "provenance.json", "InlinerSizeModel.cmake"
TEST, REFERENCE = "test/model_test.cpp", "test/reference.npz"
FILES = (
    *(PROVENANCE, CMAKE, POLICY_FILE, f"{advisor.FOLDER}/*"),
    *(HEADER, OBJECT, header.FILE, "test/*", "tensorflow/*"),
)
_BUILDS = {"": "without LTO", "thin": "with -flto=thin", "full": "with -flto"}


def _fixed(name: str) -> dict[str, bytes]:
    paths = filter(Path.is_file, sorted((assets.FOLDER / name).rglob("*")))
    return {path.relative_to(assets.FOLDER / name).as_posix(): path.read_bytes() for path in paths}


def for_advisor(followed: Followed) -> dict[str, bytes]:
    """The files that build the advisor into LLVM. They are the same for every platform."""
    contents = _fixed("package") | advisor.sources(followed)
    policy = followed.policy
    builds = [_BUILDS[lto] for lto in ("", *policy.ltos) if policy.places_in(lto)]
    how = f"compile at -Oz or -Os, {' or '.join(builds)}, and add -mllvm {SWITCH}"
    contents[CMAKE] += f'\nmessage(STATUS "To use the inlining model, {how}")\n'.encode()
    return contents | ({} if followed.is_compiled else {POLICY_FILE: policy.to_bytes()})


def for_slot(outputs: int, reference: bytes) -> dict[str, bytes]:
    """The files around the OBJECT, for LLVM's own slot for a model."""
    values = {"entry": lowering.ENTRY, "features": FEATURES, "outputs": outputs}
    text = assets.render(f"{HEADER}.jinja", **values).encode()
    return _fixed("slot") | {HEADER: text, REFERENCE: reference}


def write(
    root: Path,
    platform: Platform,
    contents: Mapping[str, bytes],
    followed: Followed,
    origin: Mapping[str, Any],
) -> None:
    for name, data in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        files.put(root / name, data)
    flags = routes.for_slot(followed.policy) if OBJECT in contents else None
    files.write_json(
        root / PROVENANCE,
        {
            **_FORMAT.stamp,
            "platform": platform.name,
            "triple": platform.triple,
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()},
            "stage": followed.stage,
            "growth_limit": TRAINED_GROWTH_LIMIT,
            "llvm_flags": flags and {"compile": flags.compile, "link": flags.link},
            **origin,
        },
    )


def bytes_without_reference(root: Path) -> int:
    parts = (path for path in root.rglob("*") if path.is_file() and path != root / REFERENCE)
    return sum(path.stat().st_size for path in parts)


def is_package(root: Path) -> bool:
    return (root / PROVENANCE).is_file() and (root / CMAKE).is_file()


def read_provenance(root: Path) -> dict[str, Any]:
    """Raises MlinlineError unless `root` is a package whose model is the one it was made with."""
    if not is_package(root):
        raise MlinlineError(
            f"{root} is not a package: it lacks {PROVENANCE} or {CMAKE}. Give one platform's "
            "folder of what `mlinline generate` wrote."
        )
    with _FORMAT.reading(root):
        provenance: dict[str, Any] = limits.read_json(limits.member(root, PROVENANCE))
        _FORMAT.check(provenance, root)
        if not isinstance(provenance["platform"], str):
            raise ValueError("it names no platform")
        sums = provenance["sha256"]
        model = [POLICY_FILE] if POLICY_FILE in sums else []
        for name in [*model, HEADER, OBJECT] if OBJECT in sums or not model else model:
            if hashlib.sha256(limits.member(root, name).read_bytes()).hexdigest() != sums[name]:
                raise ValueError(f"the checksum of {name} does not match")
    return provenance


def _objective(provenance: Mapping[str, Any]) -> Objective:
    if "stage" in provenance:
        return migration.nearest(provenance["stage"])
    # The first packages have only the training's record.
    return migration.nearest(migration.name_of_fields(provenance["model"].get("training", {})))


def followed(root: Path) -> Followed:
    """What an advisor follows of the package. Raises MlinlineError as `read_provenance` does."""
    provenance = read_provenance(root)
    if POLICY_FILE in provenance["sha256"]:
        return Followed.of(Policy.load(root / POLICY_FILE))
    with _FORMAT.reading(root):
        if not re.fullmatch("[0-9a-f]+", digest := provenance["model"]["digest"]):
            raise ValueError("its model's digest is not hexadecimal")
        return Followed.compiled(_objective(provenance), digest)


def runnable_here(root: Path) -> dict[str, Any]:
    """The provenance of a sound package for this machine. Raises MlinlineError for any other."""
    provenance = read_provenance(root)
    if (platform := provenance["platform"]) != (host := host_name()):
        raise MlinlineError(
            f"{root} is for {platform}, so it cannot run here. Give the package for {host}."
        )
    return provenance
