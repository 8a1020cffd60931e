"""Builds the native part for a toolchain, and pairs it with policies."""

import hashlib
import shutil
import sys
from functools import partial
from pathlib import Path

from mlinline.model import Policy
from mlinline.support import SILENT, Progress, files, process
from mlinline.toolchain.llvm import Toolchain

SOURCES = Path(__file__).parent.parent / "native"
LOADER, CORE, _SERVER = "mlinline.so", "core.so", "server.so"

# The libraries take LLVM's symbols from the compiler that loads them.
_LINK = ["-shared", *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else [])]


def compile_flags(toolchain: Toolchain) -> list[str]:
    """Flags for C++ that uses the toolchain's LLVM headers."""
    include = toolchain.prefix / "include"
    # /usr/include must keep its place in the search order, after the C++ library's headers.
    search = [] if include == Path("/usr/include") else ["-isystem", str(include)]
    return ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-fPIC", f"-I{SOURCES}", *search]


def folder(toolchain: Toolchain) -> Path:
    """Where the libraries for `toolchain` are or will be."""
    compiler = toolchain.clang.resolve().stat()
    key = hashlib.sha256(
        f"{toolchain.prefix} {toolchain.banner} {compiler.st_size} {compiler.st_mtime_ns}".encode()
    )
    for source in sorted(SOURCES.glob("*/*.[ch]*")):
        key.update(source.read_bytes())
    return files.cache_root() / "native" / f"{toolchain.version}-{key.hexdigest()[:12]}"


def _compile(toolchain: Toolchain, floors: list[str], draft: Path) -> None:
    flags = [*compile_flags(toolchain), "-O2", "-fvisibility-inlines-hidden", "-c"]
    sources = [source for floor in floors for source in (SOURCES / floor).glob("*.cpp")]
    work = partial(_clang, toolchain, draft, *flags)
    list(process.in_parallel(work, sorted(sources), process.default_jobs()))


def _clang(toolchain: Toolchain, draft: Path, *arguments: str | Path) -> None:
    failure = (
        f"cannot build the plugin with {toolchain.clangxx}. Check that it can compile and link "
        "C++ for this machine, or choose another LLVM with --llvm."
    )
    process.run([toolchain.clangxx, *arguments], failure, cwd=draft)


def _objects(folder: Path, *without: str) -> list[Path]:
    return sorted(path for path in folder.glob("*.o") if path.stem not in without)


def ensure(toolchain: Toolchain, progress: Progress = SILENT) -> Path:
    """Return the folder with the libraries that a user's build loads, built on first use."""

    def build(draft: Path) -> None:
        progress.note(f"Building the plugin for LLVM {toolchain.version}")
        _compile(toolchain, ["policy", "advisor"], draft)
        _clang(toolchain, draft, *_LINK, "-o", LOADER, "Loader.o", "-ldl")
        _clang(toolchain, draft, *_LINK, "-o", CORE, *_objects(draft, "Loader"))

    return files.cached_folder(folder(toolchain), build)


def server(toolchain: Toolchain, progress: Progress = SILENT) -> Path:
    """Return the fork server's library, which only training needs."""
    shared = _objects(native := ensure(toolchain, progress), "Loader", "Follow")

    def build(draft: Path) -> None:
        progress.note(f"Building the fork server for LLVM {toolchain.version}")
        _compile(toolchain, ["objects", "server"], draft)
        _clang(toolchain, draft, *_LINK, "-o", _SERVER, *shared, *_objects(draft))

    return files.cached_folder(native.with_name(f"{native.name}-server"), build) / _SERVER


def loader(toolchain: Toolchain, policy: Policy, progress: Progress = SILENT) -> Path:
    """The plugin reads the policy from its own folder, which is named after both.

    So one flag is enough, and it changes with the policy: no build system or ccache reuses a
    stale object.
    """
    native = ensure(toolchain, progress)
    paired = files.cache_root() / "plugins" / f"{native.name}-{policy.digest[:16]}"

    def fill(draft: Path) -> None:
        for name in (LOADER, CORE):
            shutil.copy(native / name, draft)
        policy.save(draft / "policy.safetensors")

    return files.cached_folder(paired, fill) / LOADER
