"""Builds the native part for a toolchain."""

import contextlib
import hashlib
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from mlinline.model import Policy
from mlinline.model.network import NEVER
from mlinline.support import SILENT, MlinlineError, Progress, files, limits, process
from mlinline.toolchain.llvm import WITHOUT_PLUGIN, Toolchain

SOURCES = Path(__file__).parent.parent / "native"
LOADER, CORE, _SERVER = "mlinline.so", "core.so", "server.so"
_CORE_LAYERS, _SERVER_LAYERS = ("policy", "advisor", "plugin"), ("objects", "server")
_LOADER_SOURCE = SOURCES / "plugin/Loader.cpp"

# The libraries take LLVM's symbols from the compiler that loads them.
_LINK = ["-shared", *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else [])]


_SELF_TEST_S = 60
_ONE_CALL = "static int callee(int x) { return x + 1; }\nint caller(int x) { return callee(x); }\n"


class NoPluginError(MlinlineError):
    """The plugin does not build for a toolchain, or does not work in it."""

    def __init__(self, toolchain: Toolchain, fault: str, said: str) -> None:
        limits.require_space(said)
        errors = "\n".join([line for line in said.splitlines() if "error" in line][:5]) or said
        self.cause = f"the plugin {fault}"
        super().__init__(
            f"{toolchain.prefix}, LLVM {toolchain.version}: {self.cause}. Choose another LLVM "
            f"with --llvm. {WITHOUT_PLUGIN}.\n{process.tail(errors, 5)}".rstrip()
        )


_failures: dict[Path, NoPluginError] = {}  # So that one command compiles a failing plugin once.


def compile_flags(toolchain: Toolchain) -> list[str]:
    """Flags for C++ that uses the toolchain's LLVM headers."""
    include = toolchain.prefix / "include"
    # /usr/include must keep its place in the search order, after the C++ library's headers.
    search = [] if include == Path("/usr/include") else ["-isystem", str(include)]
    return ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-fPIC", f"-I{SOURCES}", *search]


def _sources(layers: Sequence[str]) -> list[Path]:
    return sorted(path for layer in layers for path in (SOURCES / layer).glob("*.[ch]*"))


def sources_key(layers: Sequence[str] = _CORE_LAYERS, start: str = "") -> str:
    content = b"".join([start.encode(), *map(Path.read_bytes, _sources(layers))])
    return hashlib.sha256(content).hexdigest()[:12]


def folder(toolchain: Toolchain) -> Path:
    """Where the libraries for `toolchain` are or will be."""
    compiler = toolchain.clang.resolve().stat()
    identity = f"{toolchain.prefix} {toolchain.banner} {compiler.st_size} {compiler.st_mtime_ns}"
    return files.cache_root() / "native" / f"{toolchain.version}-{sources_key(start=identity)}"


def _compile(toolchain: Toolchain, layers: Sequence[str], draft: Path, level: str) -> None:
    """As one translation unit, since most of the time goes into LLVM's headers."""
    parts = [path for path in _sources(layers) if path.suffix == ".cpp" and path != _LOADER_SOURCE]
    lines = (f'#include "{path.relative_to(SOURCES)}"\n' for path in parts)
    files.put(draft / "all.cpp", "".join(lines).encode())
    flags = [*compile_flags(toolchain), level, "-fvisibility-inlines-hidden"]
    flags.append("-fdelayed-template-parsing")  # We use few of the templates that those define.
    _clang(toolchain, draft, *flags, "-c", "all.cpp")


def _clang(toolchain: Toolchain, draft: Path, *arguments: str | Path) -> None:
    done = process.attempt([toolchain.clangxx, *arguments], cwd=draft)
    if done.returncode:
        raise NoPluginError(toolchain, "cannot be built with its clang++ and headers", done.stdout)


def pair(native: Path, policy: Policy, draft: Path) -> None:
    """The plugin reads the policy from its own folder."""
    for name in (LOADER, CORE):
        shutil.copy(native / name, draft)
    policy.save(draft / "policy.safetensors")


def _self_test(toolchain: Toolchain, native: Path) -> None:
    """Have Clang keep a call that its heuristic would inline."""
    with files.scratch() as scratch:
        pair(native, Policy.of(NEVER), scratch)
        files.put(scratch / "a.c", _ONE_CALL.encode())
        argv = [str(toolchain.clang), "-Oz", f"-fpass-plugin={scratch / LOADER}", "-S"]
        done = process.attempt(
            [*argv, "-emit-llvm", "a.c", "-o", "-"], cwd=scratch, timeout_s=_SELF_TEST_S, quiet=True
        )
    if done.returncode:
        raise NoPluginError(toolchain, "builds, but fails its self-test in that Clang", done.stdout)
    if "@callee" not in done.stdout:
        raise NoPluginError(toolchain, "builds, but that Clang does not ask it", "")


def ensure(toolchain: Toolchain, progress: Progress = SILENT) -> Path:
    """Return the folder with the libraries that a user's build loads, built on first use."""

    def build(draft: Path) -> None:
        progress.note(f"Building the plugin for LLVM {toolchain.version}, once: compiling")
        _compile(toolchain, _CORE_LAYERS, draft, "-O2")
        progress.note("Building the plugin: linking and testing")
        _clang(toolchain, draft, *_LINK, "-o", CORE, "all.o")
        flags = [*compile_flags(toolchain), "-O1", *_LINK]
        _clang(toolchain, draft, *flags, "-o", LOADER, _LOADER_SOURCE, "-ldl")
        _self_test(toolchain, draft)

    if (native := folder(toolchain)) in _failures:
        raise _failures[native]
    try:
        return files.cached_folder(native, build)
    except NoPluginError as error:
        _failures[native] = error
        raise


def try_once(toolchain: Toolchain, progress: Progress = SILENT) -> None:
    """As `ensure`, but a failure is remembered on disk, so that not every command repeats it."""
    failure = folder(toolchain).with_name(f"{folder(toolchain).name}.failed")
    if failure.is_file() and not folder(toolchain).is_dir():
        raise MlinlineError(
            f"{toolchain.prefix}: the plugin has failed with it. To see why, or to try again, "
            f"run `mlinline flags --llvm {toolchain.prefix}`"
        )
    try:
        ensure(toolchain, progress)
    except NoPluginError as error:
        progress.note(f"Passing over {error}")
        with contextlib.suppress(OSError):
            failure.touch()
        raise


def server(toolchain: Toolchain, progress: Progress = SILENT) -> Path:
    """Return the fork server's library, which only training needs."""
    native = ensure(toolchain, progress)

    def build(draft: Path) -> None:
        progress.note(f"Building the fork server for LLVM {toolchain.version}")
        _compile(toolchain, _SERVER_LAYERS, draft, "-O1")
        _clang(toolchain, draft, *_LINK, "-o", _SERVER, native / "all.o", "all.o")

    place = native.with_name(f"{native.name}-{sources_key(_SERVER_LAYERS)}")
    return files.cached_folder(place, build) / _SERVER
