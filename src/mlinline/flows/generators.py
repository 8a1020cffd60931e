"""Chooses how `diff` compiles: the Clang, and who decides its inlining."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from mlinline.aot.loaded import LoadedPackage
from mlinline.compile import channel
from mlinline.diff.codegen import Generator
from mlinline.model import Policy, objectives
from mlinline.support import MlinlineError
from mlinline.toolchain import Context, llvm, loading


def choose(
    context: Context,
    policy: Path | None = None,
    package: Path | None = None,
    clang: str | None = None,
    arguments: Sequence[str] = (),
) -> Generator:
    """A policy goes through the plugin, unless `clang` is given. All else uses the channel."""
    if policy and package:
        raise MlinlineError("--policy and --package each name a model. Give one of them.")
    toolchain = context.toolchain
    program, banner = _identify(clang) if clang else (toolchain.clang, toolchain.banner)
    agent: channel.Agent | None = None
    flags, inliner = [], "Clang's own"
    if package:
        loaded = LoadedPackage(package, toolchain)
        agent, inliner = loaded.bind, f"package {loaded.digest[:16]}"
    elif policy:
        followed = Policy.load(policy)
        inliner = f"policy {followed.digest[:16]}"
        if clang:
            agent = channel.Follower(followed)
        else:
            # Like a package, it decides in any module, a link's too, and adds no passes.
            everywhere = Policy.of(followed.network_for(objectives.COMPILE))
            flags = [loading.of(toolchain, everywhere, context.progress).for_frontend]
    description = {"compiler": " ".join([banner, *arguments]), "inliner": inliner}
    return Generator(toolchain, program, (*arguments, *flags), agent, description)


def _identify(clang: str) -> tuple[Path, str]:
    program = Path(shutil.which(clang) or clang).absolute()
    if not (banner := llvm.banner_of(program)):
        raise MlinlineError(f"--clang {clang} is not a Clang that runs. Give the program's path.")
    return program, banner
