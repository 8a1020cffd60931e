"""Links a Clang and an lld from an installed LLVM's libraries, with the advisor in them."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from mlinline.aot import advisor
from mlinline.support import MlinlineError, files, process
from mlinline.toolchain import Context, Toolchain, plugin

_VERSION = "cmake/Modules/LLVMVersion.cmake"
_CLANG_DRIVER, _LLD_DRIVER = "clang/tools/driver/driver.cpp", "lld/tools/lld/lld.cpp"
# These two call each of LLVM's static plugins, so they are compiled again with a longer list.
_CLANG_PIPELINE, _LTO_PIPELINE = "clang/lib/CodeGen/BackendUtil.cpp", "llvm/lib/LTO/LTOBackend.cpp"
_PLUGINS = "llvm/Support/Extension.def"
SOURCE_PARTS = (
    *(_VERSION, "clang/tools/driver", "lld/tools/lld"),
    *("clang/lib/CodeGen", _LTO_PIPELINE),
)
"""All that is read of llvm-project."""

INSTALLED = (
    *("bin/llvm-config", "lib/libLLVMPasses.a"),
    *("include/clang/Driver/Driver.h", "lib/libclangDriver.a"),
    *("include/lld/Common/Driver.h", "lib/liblldELF.a"),
)


def _packages(toolchain: Toolchain) -> str:
    names = ("llvm", "libclang", "liblld", "libpolly")
    return " ".join([*(f"{name}-{toolchain.major}-dev" for name in names), "libzstd-dev"])


def require_parts(toolchain: Toolchain, source: Path) -> None:
    """Raises MlinlineError unless the installed LLVM and the source are whole, and match."""
    if sys.platform != "linux":
        raise MlinlineError(
            "`embed` links with options that only Linux has. Use `mlinline generate`, and build "
            "LLVM with its package."
        )
    for part in (_VERSION, _CLANG_DRIVER, _LLD_DRIVER, _CLANG_PIPELINE, _LTO_PIPELINE):
        if not (source / part).is_file():
            raise MlinlineError(
                f"{source} has no {part}. Give --llvm-source the top folder of llvm-project "
                f"{toolchain.version}."
            )
    text = (source / _VERSION).read_text(errors="replace")
    release = ".".join(re.findall(r"set\(LLVM_VERSION_(?:MAJOR|MINOR) (\d+)\)", text))
    if not toolchain.version.startswith(f"{release}."):
        raise MlinlineError(
            f"{source} is the source of LLVM {release or 'of no known release'}, and "
            f"{toolchain.prefix} is LLVM {toolchain.version}. Give --llvm-source and --llvm of "
            "one release."
        )
    if missing := [part for part in INSTALLED if not (toolchain.prefix / part).exists()]:
        raise MlinlineError(
            f"{toolchain.prefix} lacks {', '.join(missing)}. Install the headers and static "
            f"libraries of LLVM, Clang and lld (on Debian: {_packages(toolchain)})."
        )


def build(
    source: Path,
    model: Sequence[Path],
    driver_flags: Sequence[str],
    scratch: Path,
    out: Path,
    context: Context,
) -> None:
    """Write `out`/bin and `out`/lib. `model` holds the advisor's C++ and objects, in `scratch`.

    Clang's driver puts `driver_flags` in the place of the switch.
    """
    toolchain, native = context.toolchain, plugin.SOURCES
    failure = (
        f"cannot make a Clang from the libraries in {toolchain.prefix}. Check that all of them "
        f"are installed (on Debian: {_packages(toolchain)}), and that the source is theirs."
    )
    listed = f'HANDLE_EXTENSION({advisor.EXTENSION})\n#include_next "{_PLUGINS}"\n'
    files.write_bytes(scratch / "include" / _PLUGINS, listed.encode())
    ours = [f"-I{scratch / 'include'}", f"-I{scratch / advisor.INCLUDE}", "-DNDEBUG"]
    ours.append(f"-DMLINLINE_DRIVER_FLAGS={','.join(map(json.dumps, driver_flags))}")
    shared = [*model, source / _LTO_PIPELINE]
    drivers = sorted((source / _CLANG_DRIVER).parent.glob("*.cpp"))
    programs = {
        "clang": [*drivers, source / _CLANG_PIPELINE, native / "embedded/ClangMain.cpp"],
        "lld": [source / _LLD_DRIVER, native / "embedded/LldMain.cpp"],
    }
    inputs = [*shared, *programs["clang"], *programs["lld"]]
    objects = {path: scratch / f"{number}.o" for number, path in enumerate(inputs)}

    def compile_one(path: Path) -> None:
        if path.suffix == ".o":
            shutil.copy(path, objects[path])
            return
        # LLVM's parts run once for a file, and the advisor once for a call.
        level = "-O2" if path in model else "-O1"
        argv = [str(toolchain.clangxx), *ours, *plugin.compile_flags(toolchain), level]
        process.run([*argv, "-c", path, "-o", objects[path]], failure)

    for done, _ in enumerate(process.in_parallel(compile_one, inputs, context.jobs), 1):
        context.progress.status(f"Compiling: {done} of {len(inputs)}")

    query = ["--link-static", "--ldflags", "--libs", "--system-libs"]
    libraries = shlex.split(process.run([toolchain.tool("llvm-config"), *query], failure))
    options = ["-Wl,--gc-sections", "-Wl,--as-needed", "-s", "-pthread"]
    if toolchain.tool("ld.lld").exists():
        options.append("-fuse-ld=lld")
    (out / "bin").mkdir()
    for name, own in programs.items():
        context.progress.status(f"Linking {name}")
        archives = sorted(toolchain.prefix.glob(f"lib/lib{name}[A-Z]*.a"))
        parts = [objects[path] for path in (*own, *shared)]
        group: list[str | Path] = ["-Wl,--start-group", *archives, *libraries, "-Wl,--end-group"]
        process.run(
            [toolchain.clangxx, *options, *parts, *group, "-o", out / "bin" / name], failure
        )
    (out / "bin/clang++").symlink_to("clang")
    (out / "bin/ld.lld").symlink_to("lld")
    _copy_resources(toolchain, out, failure)


def _copy_resources(toolchain: Toolchain, out: Path, failure: str) -> None:
    """Clang looks for its own headers and runtime libraries relative to itself."""
    theirs, ours = (
        Path(process.run([clang, "-print-resource-dir"], failure).strip()).resolve()
        for clang in (toolchain.clang, out / "bin/clang")
    )
    if ours.is_relative_to(out.resolve()):
        shutil.copytree(theirs, ours, ignore_dangling_symlinks=True)
