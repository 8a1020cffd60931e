"""Installs tools from conda-forge into the user's cache, without root."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mlinline.support import MlinlineError, Progress, files

_COMPLETE = ".mlinline-complete"


def prefix_for(name: str, specs: Sequence[str]) -> Path:
    key = hashlib.sha256("\n".join(specs).encode()).hexdigest()[:8]
    return files.cache_root() / "tools" / f"{name}-{key}"


def is_installed(prefix: Path) -> bool:
    """Whether all that was installed is still there. Programs may add files, such as bytecode."""
    try:
        rows = [row.rpartition(b" ") for row in (prefix / _COMPLETE).read_bytes().splitlines()]
        base = os.fsencode(prefix)
        sizes = (os.lstat(b"%s/%s" % (base, name)).st_size == int(size) for name, _, size in rows)
        return (prefix / "bin").is_dir() and all(sizes)
    except (OSError, ValueError):
        return False


def ensure(name: str, specs: Sequence[str], progress: Progress) -> Path:
    """Return the prefix that holds the packages `specs`, installing them on first use."""
    prefix = prefix_for(name, specs)
    if is_installed(prefix):
        return prefix
    with files.lock(prefix):
        if not is_installed(prefix):
            import asyncio  # Late: every command loads this file.

            progress.note(f"Installing {name} from conda-forge into {prefix}")
            # Packages record their prefix, so they cannot be staged elsewhere and renamed.
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_install(specs, prefix))
            except Exception as error:  # rattler's exceptions share no narrower base.
                shutil.rmtree(prefix, ignore_errors=True)
                raise MlinlineError(
                    f"cannot install {name} from conda-forge: {error}\n"
                    f"Check the network and the free space in {prefix.parent}, or install "
                    f"{name} yourself (see `mlinline doctor`)."
                ) from error
            files.write_bytes(prefix / _COMPLETE, files.inventory(prefix, without=(".a", ".pyc")))
    return prefix


async def _install(specs: Sequence[str], prefix: Path) -> None:
    import rattler

    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".download-") as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            list(specs),
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False
        )
