"""Builds the native part for a toolchain, and pairs it with policies."""

import hashlib
import shutil
import sys
from pathlib import Path

from mlinline import files, process
from mlinline.policy import Policy
from mlinline.progress import SILENT, Progress
from mlinline.toolchain.llvm import Toolchain

SOURCES = Path(__file__).parent.parent / "native"
LOADER, CORE = "mlinline.so", "core.so"

# The libraries take LLVM's symbols from the compiler that loads them.
_LINK = ["-shared", *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else [])]


def compile_flags(toolchain: Toolchain) -> list[str]:
    """Flags for C++ that uses the toolchain's LLVM headers."""
    include = toolchain.prefix / "include"
    # /usr/include must keep its place in the search order, after the C++ library's headers.
    search = [] if include == Path("/usr/include") else ["-isystem", str(include)]
    return ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-fPIC", *search]


def folder(toolchain: Toolchain) -> Path:
    """Where the libraries for `toolchain` are or will be."""
    compiler = toolchain.clang.resolve().stat()
    key = hashlib.sha256(
        f"{toolchain.prefix} {toolchain.banner} {compiler.st_size} {compiler.st_mtime_ns}".encode()
    )
    for source in sorted(SOURCES.glob("*.[ch]*")):
        key.update(source.read_bytes())
    return files.cache_root() / "native" / f"{toolchain.version}-{key.hexdigest()[:12]}"


def ensure(toolchain: Toolchain, progress: Progress = SILENT) -> Path:
    """Return the folder with the libraries for `toolchain`, building them on first use."""
    failure = (
        f"cannot build the plugin with {toolchain.clangxx}. Check that it can compile and link "
        "C++ for this machine, or choose another LLVM with --llvm."
    )

    def build(draft: Path) -> None:
        def clang(*arguments: str | Path) -> None:
            process.run([toolchain.clangxx, *arguments], failure, cwd=draft)

        def compile_one(source: Path) -> str:
            clang(*compile_flags(toolchain), "-O2", "-fvisibility-inlines-hidden", "-c", source)
            return f"{source.stem}.o"

        progress.note(f"Building the plugin for LLVM {toolchain.version}")
        sources = sorted(SOURCES.glob("*.cpp"))
        objects = list(process.in_parallel(compile_one, sources, process.default_jobs()))
        clang(*_LINK, "-o", LOADER, "Loader.o", "-ldl")
        clang(*_LINK, "-o", CORE, *(name for name in objects if name != "Loader.o"))
        for name in objects:
            (draft / name).unlink()

    return files.cached_folder(folder(toolchain), build)


def _loader(toolchain: Toolchain, policy: Policy, progress: Progress = SILENT) -> Path:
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


def quietly(words: list[str]) -> list[str]:
    """The flags, in a form that draws no warning from a step that has no use for them."""
    return ["--start-no-unused-arguments", *words, "--end-no-unused-arguments"]


def link_flags(toolchain: Toolchain, policy: Policy) -> list[str]:
    """What a link needs: nothing, unless the policy is for ThinLTO's link-time stage."""
    if not policy.provenance.get("thin_lto"):
        return []
    # The key of lld's ThinLTO cache ignores plugins, but holds LLVM's options.
    salt = f"-Wl,-mllvm,-rng-seed={int(policy.digest[:15], 16)}"
    return ["-fuse-ld=lld", "-Xlinker", f"--load-pass-plugin={_loader(toolchain, policy)}", salt]


def flags(toolchain: Toolchain, policy: Policy, progress: Progress = SILENT) -> list[str]:
    """The flags that make the toolchain's Clang follow `policy`, in compiles and links alike."""
    if not policy.provenance.get("thin_lto"):
        return [f"-fpass-plugin={_loader(toolchain, policy, progress)}"]
    before = (
        flags(toolchain, Policy.shipped(), progress)
        if policy.provenance.get("after_shipped")
        else []
    )
    return [*before, *quietly(link_flags(toolchain, policy))]
