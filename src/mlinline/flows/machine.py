"""`doctor`: finds the tools that mlinline uses on this machine, and can install missing ones."""

from functools import partial
from pathlib import Path

from mlinline.support import files
from mlinline.toolchain import Context, Toolchain, build_tools, companions, llvm, plugin


def inspect(context: Context, install: bool) -> tuple[Toolchain, dict[str, Path | None]]:
    """The toolchain, and each part's path, if the part is there. Raises NoToolchainError."""
    progress = context.progress
    trial = partial(plugin.try_once, progress=progress)
    toolchain = llvm.find(context.llvm, install=install, progress=progress, trial=trial)
    if install:
        plugin.server(toolchain, progress)
        companions.lld(toolchain, progress)
        companions.mlir_folder(toolchain, progress)
    find_tool = partial(build_tools.ensure, progress=progress) if install else build_tools.locate
    native = plugin.folder(toolchain)
    return toolchain, {
        "cmake": find_tool("cmake"),
        "ninja": find_tool("ninja"),
        "prefix": toolchain.prefix,
        "clang": toolchain.clang,
        "clangxx": toolchain.clangxx,
        "plugin": native if native.is_dir() else None,
        "cache": files.cache_root(),
    }
